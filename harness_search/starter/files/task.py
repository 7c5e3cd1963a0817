"""A help desk that decides what to do about an order. Replace it with your own workflow.

The orders and the cases in cases.csv are invented, and were written by a model.
"""

import re

import harness_search as hs

INSTRUCTIONS = """\
A customer wants their money back. Look up their order, then reply with one word:
cancel if the order is still processing,
wait if it is in transit,
refund if it was delivered 30 days ago or less,
decline if it was delivered earlier than that."""

ORDERS: dict[str, dict[str, str | int]] = {
    "A101": {"status": "processing"},
    "A102": {"status": "delivered", "days_ago": 3},
    "A103": {"status": "in transit"},
    "A104": {"status": "delivered", "days_ago": 75},
    "B205": {"status": "delivered", "days_ago": 30},
    "B206": {"status": "in transit"},
    "B207": {"status": "delivered", "days_ago": 31},
    "B208": {"status": "processing"},
}


# A typed function is a tool, and the model reads its docstring. side_effects=False lets a search
# call it with arguments of its own making. Write side_effects=True for a tool that sends or changes
# something real: a search then records its calls and makes none. Mark every tool.
@hs.tool(side_effects=False)
def find_order(order_id: str) -> dict[str, str | int]:
    """Look up an order's status.

    Args:
        order_id: A letter and three digits.
    """
    if order_id.upper() not in ORDERS:
        raise hs.ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id.upper()]


# Named checks give partial credit, and tell the search what went wrong. Columns of cases.csv
# other than id, input, expected, split and group are in case.data, and every cell is text.
# hs.graders has ready graders.
def grade(case: hs.Case, outcome: hs.Outcome) -> dict[str, bool]:
    found = [call.arguments["order_id"].upper() for call in outcome.calls if call.error is None]
    return {
        "looked up the order": case.data["order"] in found,
        "right decision": outcome.answer.strip(" .\n").lower() == case.expected,
    }


# Optional: a solution with no model, by which `check` shows that the grader can be passed.
def reference(request: str, call: hs.CallTool) -> str:
    order = call("find_order", order_id=re.findall(r"[A-Z]\d{3}", request)[0])
    if order["status"] == "delivered":
        return "refund" if order["days_ago"] <= 30 else "decline"
    return "cancel" if order["status"] == "processing" else "wait"


task = hs.Task(INSTRUCTIONS, "cases.csv", tools=[find_order], grade=grade, reference=reference)
