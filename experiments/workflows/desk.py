"""Carry out a customer's request. Each template calls for its own sequence of the same tools."""

import random
from typing import Any

import harness_search as hs

from .orders import OPENINGS, SPLITS, order_ids, order_in

INSTRUCTIONS = "Do what the customer asks, with one tool call for each thing, in their order."
TEMPLATES = {
    "Please cancel order {} and refund it.": ["cancel", "refund"],
    "Send me the invoice for {}.": ["send_invoice"],
    "Resend {} and tell me where the parcel is.": ["resend", "track"],
    "Where is my parcel for order {}?": ["track"],
    "Refund {}, then send the invoice.": ["refund", "send_invoice"],
    "I no longer want {}, so cancel it.": ["cancel"],
}


def cancel(order_id: str) -> str:
    """Cancel an order."""
    return "Cancelled."


def refund(order_id: str) -> str:
    """Pay an order back."""
    return "Refunded."


def resend(order_id: str) -> str:
    """Ship an order again."""
    return "Shipped."


def track(order_id: str) -> str:
    """Tell the customer where a parcel is."""
    return "Told."


def send_invoice(order_id: str) -> str:
    """Email an invoice."""
    return "Sent."


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    calls = [call for call in outcome.calls if not call.error]
    checks = {
        "right steps": [call.name for call in calls] == case.expected,
        "right order": all(call.arguments["order_id"] == order_in(case.input) for call in calls),
    }
    return hs.Score(all(checks.values()), checks)


def solve(request: str, call: hs.CallTool) -> str:
    order_id = order_in(request)
    template = next(text for text in TEMPLATES if request.endswith(text.format(order_id)))
    for tool in TEMPLATES[template]:
        call(tool, order_id=order_id)
    return "Done."


def task(templates: int = 3, held_out: bool = False) -> hs.Task:
    """Use the first `templates` templates. With `held_out`, test on the others alone."""
    most = len(TEMPLATES) - bool(held_out)
    if type(templates) is not int or not 1 <= templates <= most:
        raise hs.BadInput(f"with held_out={held_out}, set templates to between 1 and {most}")
    seen, unseen = list(TEMPLATES)[:templates], list(TEMPLATES)[templates:]

    def cases(seed: int) -> list[dict[str, Any]]:
        rng, rows = random.Random(seed), []
        for index, (split, order_id) in enumerate(zip(SPLITS, order_ids(seed), strict=True)):
            texts = unseen if held_out and split == "test" else seen
            text = texts[index % len(texts)]
            request = rng.choice(OPENINGS) + text.format(order_id)
            rows.append({"input": request, "expected": TEMPLATES[text], "split": split})
        return rows

    pretend = [cancel, refund, resend, send_invoice, track]
    tools = [hs.tool(function, side_effects=False) for function in pretend]
    return hs.Task(INSTRUCTIONS, cases, tools, grade, reference=solve, max_steps=3)
