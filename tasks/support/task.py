"""Route a shop customer's message to the one right action, among distractor tools."""

from collections.abc import Callable

import harness_search as hs

from .messages import generate

INSTRUCTIONS = """\
You work at an online shop's support desk. Read the customer's message and take the one action \
that it calls for, on the order that it names. Take no other action."""


def track_parcel(order_id: str) -> str:
    """Send the customer the whereabouts and delivery date of a parcel."""
    return "Tracking details sent."


def cancel_order(order_id: str) -> str:
    """Cancel an order that the customer no longer wants."""
    return "Order cancelled."


def replace_item(order_id: str) -> str:
    """Ship a replacement for an item that is damaged or faulty."""
    return "Replacement on its way."


def change_address(order_id: str) -> str:
    """Ask the courier to deliver an order to another address."""
    return "Address form sent."


def send_invoice(order_id: str) -> str:
    """Email the invoice for an order."""
    return "Invoice sent."


def apply_coupon(order_id: str) -> str:
    """Take ten percent off an order."""
    return "Coupon applied."


def flag_fraud(order_id: str) -> str:
    """Hold an order for a fraud review."""
    return "Order held."


def request_review(order_id: str) -> str:
    """Ask the customer to review an order."""
    return "Review requested."


def opening_hours() -> str:
    """Look up when the support desk is open."""
    return "Monday to Friday, 9:00 to 17:00."


def check_stock(product: str) -> str:
    """Look up whether a product is in stock."""
    return "In stock."


ACTIONS: list[Callable[..., str]] = [
    apply_coupon,
    cancel_order,
    change_address,
    flag_fraud,
    replace_item,
    request_review,
    send_invoice,
    track_parcel,
]
LOOKUPS: list[Callable[..., str]] = [check_stock, opening_hours]


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    names = {action.__name__ for action in ACTIONS}
    actions = [call for call in outcome.calls if call.name in names and not call.error]
    checks = {
        "one action": len(actions) == 1,
        "right action": bool(actions) and actions[0].name == case.expected,
        "right order": bool(actions) and actions[0].arguments["order_id"] == case.data["order_id"],
    }
    return hs.Score(all(checks.values()), checks)


# The actions only pretend, so a search may try them.
TOOLS = [hs.tool(function, side_effects=False) for function in [*ACTIONS, *LOOKUPS]]

task = hs.Task(INSTRUCTIONS, generate, TOOLS, grade, max_steps=4)
