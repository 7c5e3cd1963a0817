def order_status(order_id: str) -> str:
    """Find an order's status."""
    return call_tool("find_order", order_id=order_id)["status"]
