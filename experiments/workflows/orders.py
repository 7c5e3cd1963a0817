"""The orders that the small workflows are about."""

import random
import re

SPLITS = ["train"] * 12 + ["val"] * 6 + ["test"] * 6
OPENINGS = ["", "Hello. ", "Good morning. ", "Hi there. "]


def order_ids(seed: int) -> list[str]:
    """One for each of `SPLITS`."""
    return [f"A{number}" for number in random.Random(seed).sample(range(100, 1000), len(SPLITS))]


def order_in(request: str) -> str:
    return str(re.findall(r"A\d{3}", request)[0])
