"""The shop's working tools."""

from typing import Annotated, Any

from pydantic import Field

import harness_search as hs

from .world import REPORT_CUTOFF, Product, World


@hs.tool(side_effects=False)
def shop_products_list(
    state: World,
    page: Annotated[int, Field(ge=1)] = 1,
    per_page: Annotated[int, Field(ge=1, le=100)] = 10,
    search: str = "",
) -> list[dict[str, Any]]:
    """List the shop's products.

    Args:
        search: Keep products whose name or SKU contains this text.
    """
    found = [p for p in state.products if search.casefold() in f"{p.name} {p.sku}".casefold()]
    return [_record(product) for product in found[(page - 1) * per_page : page * per_page]]


@hs.tool(side_effects=False)
def shop_products_get(state: World, product_id: int) -> dict[str, Any]:
    """Get one product."""
    for product in state.products:
        if product.id == product_id:
            return _record(product)
    raise hs.ToolError(f"No product has the ID {product_id}.")


@hs.tool(side_effects=False)
def shop_reports_low_stock(state: World) -> dict[str, Any]:
    """Report the products that are low on stock."""
    low = [product for product in state.products if product.stock < REPORT_CUTOFF]
    return {
        "low_stock_amount": REPORT_CUTOFF,
        "products": [
            {"id": p.id, "name": p.name, "sku": p.sku, "stock_quantity": p.stock} for p in low
        ],
    }


def _record(product: Product) -> dict[str, Any]:
    slug = product.name.lower().replace(" ", "-")
    metadata = {
        "warehouse_aisle": str(product.id % 24 + 1),
        "stock_threshold": str(product.threshold),
        "supplier_name": product.supplier.name,
    }
    return {
        "id": product.id,
        "name": product.name,
        "slug": slug,
        "permalink": f"https://shop.example.com/product/{slug}",
        "type": "simple",
        "status": "publish",
        "description": f"<p>The {product.name}, from our {product.category} range.</p>",
        "sku": product.sku,
        "price": f"{product.price:.2f}",
        "regular_price": f"{product.price:.2f}",
        "on_sale": False,
        "tax_status": "taxable",
        "manage_stock": True,
        "stock_quantity": product.stock,
        "stock_status": "instock" if product.stock else "outofstock",
        "backorders": "no",
        "categories": [{"name": product.category, "slug": product.category.lower()}],
        "tags": [],
        "images": [],
        "meta_data": [{"key": key, "value": value} for key, value in metadata.items()],
    }


TOOLS = (shop_products_list, shop_products_get, shop_reports_low_stock)
