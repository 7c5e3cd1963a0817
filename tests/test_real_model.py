"""A real model on this CPU. Scores differ a little between machines, so none is exact here."""

import sqlite3
from contextlib import closing
from functools import partial
from typing import Literal

import pytest
from pydantic import BaseModel

import harness_search as hs
from harness_search.harness.step.current_model import LOGPROBS
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Request
from harness_search.models.ledger import Ledger
from harness_search.models.local.files import find_gguf
from harness_search.runs.journal import FILE, Journal

pytestmark = [pytest.mark.real_model, pytest.mark.usefixtures("in_tmp")]

TINY = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_short_search_improves_a_real_model():
    model = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
    run = hs.optimize("support", model=model, limit=20, max_rollouts=70)
    assert run.best.router and run.best.bank.embedding_model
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


def test_a_call_skips_and_reorders_optional_parameters_as_its_examples_do():
    def play(genre: str = "any", artist: str = "anyone", volume: int = 5) -> str:
        """Play music."""
        return f"{genre}, {artist}, {volume}"

    examples = [
        {
            "input": f"{who} at {n}",
            "calls": [{"name": "play", "arguments": {"volume": n, "artist": who}}],
        }
        for who, n in (("Queen", 3), ("Adele", 7), ("Prince", 2), ("Blur", 8))
    ]
    harness = hs.Harness(
        examples=examples, hooks={"done": {"kind": "stop_after", "tools": ["play"]}}
    )
    model = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
    answer = hs.solve(hs.Task("Play music.", [], [play]), harness, "Oasis at 9", model=model)
    assert answer == "any, Oasis, 9"


@pytest.mark.parametrize(("temperature", "calls"), [(0, 2), (0.7, 5)])
def test_cases_share_a_warm_greedy_reply_and_are_graded_apart(temperature, calls):
    rows = [{"id": f"c{n}", "input": "Say hi.", "worth": n / 4, "split": "test"} for n in range(5)]
    task = hs.Task("Answer.", rows, grade=lambda case, outcome: case.data["worth"])
    harness = hs.Harness(decoding={"temperature": temperature, "answer_choices": ["hi", "ho"]})
    run = hs.evaluate(task, harness, model=TINY)
    assert run.measurements["harness"].scores == {row["id"]: row["worth"] for row in rows}
    with closing(sqlite3.connect(run.run_dir / FILE)) as journal:
        assert journal.execute("SELECT count(*) FROM calls").fetchall() == [(calls,)]


def test_copied_text_has_true_probabilities_after_calls_that_were_drafted(monkeypatch):
    monkeypatch.setattr("harness_search.models.local.server._loaded", {})
    said = "The parcel for Ines Okafor left the depot in Leeds on a wet Tuesday, with nine boxes."
    turn = [{"role": "user", "content": "Again."}, {"role": "assistant", "content": said}]
    asked = [*turn, *turn, turn[0]]
    with Journal(None) as journal:
        ask = partial(ModelClient(Ledger(journal)).ask, hs.Model(TINY), role="model", scope=None)
        drafted, weighed = ask(Request(asked)), ask(Request(asked, settings=LOGPROBS))
    assert drafted.text == weighed.text == said
    assert all(logprob < 0 for logprob in weighed.logprobs)
