"""Look an order up and answer with its status. Every case takes the same single call."""

import random
from typing import Any

import harness_search as hs

from .orders import OPENINGS, SPLITS, order_ids, order_in

STATUSES = ["shipped", "packed", "delayed", "returned"]
QUESTIONS = ["Where is order {}?", "Any news on {}?", "What happened to my order {}?"]


@hs.tool(side_effects=False)
def find_order(order_id: str) -> dict[str, str]:
    """Look up an order."""
    return {"status": random.Random(order_id).choice(STATUSES)}


@hs.tool(side_effects=False)
def opening_hours() -> str:
    """Look up when the shop is open."""
    return "Monday to Friday."


def cases(seed: int) -> list[dict[str, Any]]:
    rng = random.Random(seed)
    return [
        {
            "input": rng.choice(OPENINGS) + rng.choice(QUESTIONS).format(order_id),
            "expected": find_order(order_id)["status"],
            "split": split,
        }
        for split, order_id in zip(SPLITS, order_ids(seed), strict=True)
    ]


def solve(request: str, call: hs.CallTool) -> str:
    return str(call("find_order", order_id=order_in(request))["status"])


task = hs.Task(
    "Look the customer's order up. Answer with its status alone, in one word.",
    cases,
    [find_order, opening_hours],
    reference=solve,
    max_steps=3,
)
