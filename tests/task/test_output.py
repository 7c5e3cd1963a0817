"""Answers in the form of a pydantic model."""

import json
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, Field, RootModel, field_validator
from scripted import finish, in_turn, say

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")


class Line(BaseModel):
    sku: str = Field(alias="SKU")
    qty: int = 1
    parts: list["Line"] = []


class Invoice(BaseModel):
    due: date
    tags: set[Literal["new", "paid"]] = set()
    lines: list[Line]

    @field_validator("lines")
    @classmethod
    def not_empty(cls, lines):
        assert lines, "an invoice has lines"
        return lines


def invoice(part=None, **more):
    lines = [{"SKU": "A", "parts": [{"SKU": "B", "qty": 2} | (part or {})]}]
    return {"due": "2024-01-31", "tags": ["new", "paid"], "lines": lines} | more


def reply(answer):
    return say(json.dumps({"answer": answer}))


def measure(server, *replies, expected=None, output=Invoice, **task):
    cases = [{"input": "Read it.", "expected": expected or invoice()}]
    made = hs.Task("Extract.", cases, output=output, **task)
    result = hs.evaluate(made, model=server.model("small", in_turn(*replies)), split="all")
    return result.measurements["harness"]


@pytest.mark.parametrize("expected", [invoice(), json.dumps(invoice()), Invoice(**invoice())])
def test_defaults_and_the_order_of_a_set_do_not_count(server, expected):
    answer = invoice({"parts": []}, tags=["paid", "new"])
    assert measure(server, reply(answer), expected=expected).accuracy.value == 1


@pytest.mark.parametrize(
    ("answer", "check"),
    [
        (invoice({"qty": 3}), "lines.0.parts.0.qty"),
        (invoice({"parts": [{"SKU": "C"}]}), "lines.0.parts.0.parts"),
        (invoice(tags=["new"]), "tags"),
        (invoice(due="2024-02-01"), "due"),
        (invoice(due="soon"), "valid output"),
        (invoice(lines=[]), "valid output"),
    ],
)
def test_a_wrong_value_fails_at_any_depth(server, answer, check):
    assert measure(server, reply(answer)).failures == {f"check: {check}": 1}


def test_an_answer_that_breaks_the_schema_deep_down_is_asked_for_again(server):
    def look() -> str:
        """Look."""

    replies = finish(invoice({"qty": "two"})), finish(invoice())
    assert measure(server, *replies, tools=[look]).accuracy.value == 1
    assert "lines.0.parts.0.qty" in server.requests[1]["messages"][-1]["content"]


def test_every_harness_and_the_baseline_get_the_schema_and_solve_returns_text(server):
    def grade(case, outcome):
        return outcome.output.lines[0].parts[0].qty == 2

    task = hs.Task("Extract.", [{"input": "Read it."}], grade=grade, output=Invoice)
    small, large = (server.model(name, in_turn(reply(invoice()))) for name in ("small", "large"))
    harness = hs.Harness(decoding={"answer_choices": ["a"]})
    result = hs.evaluate(task, harness=harness, model=small, baseline=large, split="all")
    assert result.accuracy == result.baseline.accuracy.value == 1
    assert json.loads(hs.solve(task, None, "Read it.", model=small)) == invoice()
    schemas = [request["response_format"]["json_schema"]["schema"] for request in server.requests]
    assert len(schemas) == 3 and all("SKU" in s["$defs"]["Line"]["properties"] for s in schemas)


@pytest.mark.parametrize(("kind", "value"), [(list[int], [1, 2]), (Literal["a", "b"], "a")])
def test_the_model_may_be_a_list_or_a_label(server, kind, value):
    measured = measure(server, reply(value), expected=value, output=RootModel[kind])
    assert measured.accuracy.value == 1


def test_a_label_that_does_not_fit_is_never_a_wrong_answer(server):
    with pytest.raises(hs.BadInput, match="`expected` is no valid Invoice"):
        measure(server, reply(invoice()), expected={"due": "2024-01-31"})


@pytest.mark.parametrize(
    "given", [{"output": dict}, {"output": Line(SKU="A")}, {"output": Line, "user": print}]
)
def test_an_output_that_cannot_hold_is_refused(given):
    with pytest.raises(hs.BadInput, match="output"):
        hs.Task("Extract.", [], **given)
