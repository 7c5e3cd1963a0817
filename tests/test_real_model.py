"""A real model on this CPU. Scores differ a little between machines, so none is exact here."""

from typing import Literal

import pytest
from pydantic import BaseModel

import harness_search as hs
from harness_search.models.local_files import find_gguf

pytestmark = [pytest.mark.real_model, pytest.mark.usefixtures("in_tmp")]


def test_a_short_search_improves_a_real_model():
    model = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
    run = hs.optimize("support", model=model, limit=12, max_rollouts=64)
    assert run.after >= run.before + 0.25
    assert run.spent_usd == 0


class Line(BaseModel):
    sku: Literal["tea"]
    count: Literal[1, 2]


def test_a_gguf_file_makes_calls_that_fit_a_nested_schema():
    def order(line: Line, size: Literal["S", "L"], gift: bool = False) -> str:
        """Place an order."""
        return f"{line.sku} {size}"

    harness = hs.Harness(
        tools={"stages": [{"tools": ["order"]}]},
        hooks={"done": {"kind": "stop_after", "tools": ["order"]}},
    )
    file = find_gguf("HuggingFaceTB/SmolLM2-135M-Instruct")
    answer = hs.solve(
        hs.Task("Order.", [], [order]), harness, "A large tea.", model=f"local/{file}"
    )
    assert answer in ("tea S", "tea L")
