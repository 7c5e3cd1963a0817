"""What is measured is what deployment gives, and a larger model gets requests that it accepts."""

from datetime import datetime

import pytest
from scripted import Raw, call, error, finish, in_turn, say, tool_names

import harness_search as hs

CASES = [
    {"input": f"Refund A{n}.", "expected": "done", "calls": ["refund"], "split": split}
    for n, split in enumerate(["train", "val", "test", "test"])
]


@hs.tool(side_effects=True)
def refund(order_id: str) -> None:
    """Refund an order."""


@hs.tool(side_effects=False)
def find_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} is lost"


CRASHING = {"code": {"hooks": {"h": "def after_call(name, arguments, result, calls): 1 / 0"}}}
NEVER_DONE = {"hooks": {"h": {"kind": "stop_check", "pattern": "never"}}}


@pytest.mark.parametrize(
    ("harness", "then", "score"),
    [(CRASHING, finish(), 0), (NEVER_DONE, finish(), 0.5), ({}, say(""), 0.5), ({}, finish(), 1)],
)
def test_only_what_solve_answers_gets_full_marks(server, in_tmp, harness, then, score):
    def script(request):
        return then if len(request["messages"]) > 2 else call("refund", order_id="A1")

    task = hs.Task("Help.", CASES, [refund], hs.graders.tool_calls())
    harness, model = hs.Harness(**harness), server.model("small", script)
    assert hs.evaluate(task, harness, model=model).accuracy == score
    if score < 1:
        with pytest.raises(hs.HarnessSearchError, match="no answer"):
            hs.solve(task, harness, "Refund A1.", model=model)


TUNED = hs.Harness(
    tools={"stages": [{"tools": ["find_order"], "until": ["find_order"]}]},
    decoding={"temperature": 0.3, "top_p": 0.5, "max_tokens": 64, "require_tool_call": True},
)


def frontier(request):
    chosen = request.get("temperature"), request.get("top_p"), request["max_tokens"]
    if "tool_choice" in request or {0.3, 0.5, 64} & set(chosen):
        return error(400, "This model does not support that parameter.")
    return say("done") if "finish" in tool_names(request) else call("find_order", order_id="A1")


def test_a_fallback_and_a_baseline_do_not_inherit_the_small_models_decoding(server, in_tmp):
    task = hs.Task("Help.", CASES, [find_order])
    small, large = server.model("small", lambda _: say("")), server.model("large", frontier)
    assert hs.solve(task, TUNED, "Refund A1.", model=small, fallback=large, threshold=0) == "done"
    assert server.sent_to("small")[0]["max_tokens"] == 64
    measured = hs.evaluate(task, TUNED, model=small, fallback=large).measurements
    assert (
        measured["with fallback"].accuracy.value == measured["fallback alone"].accuracy.value == 1
    )
    run = hs.optimize(task, model=small, baseline=large, harness=TUNED, proposer="settings")
    assert run.baseline.accuracy.value == 1


def thinking(message):
    block = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    return message | {"thinking_blocks": [block], "reasoning_content": "Hm."}


def signed(request):
    return sum("thinking_blocks" in message for message in request["messages"])


@pytest.mark.parametrize(
    "harness",
    [
        {"condenser": {"kind": "window", "max_steps": 2, "keep_steps": 1}},
        {"tools": {"stages": [{"tools": ["find_order", "refund"], "until": ["refund"]}]}},
    ],
)
def test_signed_reasoning_is_sent_back_only_while_all_before_it_stands(server, harness):
    steps = [call("find_order", order_id=n) for n in "12"] + [call("refund", order_id="3")]
    model = server.model("claude", in_turn(*map(thinking, steps), finish()))
    task = hs.Task("Help.", CASES, [find_order, refund])
    hs.solve(task, hs.Harness(**harness), "Refund.", model=model)
    assert list(map(signed, server.requests)) == [0, 1, 2, 0]


def test_a_fallback_is_not_sent_the_small_models_reasoning(server):
    first = in_turn(thinking(call("find_order", order_id="1")), Raw(400, "context length"))
    models = {"model": server.model("a", first), "fallback": server.model("b", in_turn(finish()))}
    hs.solve(hs.Task("Help.", CASES, [find_order]), None, "Refund.", **models, threshold=0)
    assert signed(server.sent_to("a")[1]) == 1
    assert set(server.sent_to("b")[0]["messages"][2]) == {"role", "tool_calls"}


@pytest.mark.parametrize(
    ("again", "times"),
    [
        ({"amount": 30, "at": "2027-01-08T10:00:00Z", "currency": "USD"}, 1),
        ({"amount": "30", "at": "2027-01-08T10:00:00Z"}, 1),
        ({"amount": 30.0, "at": "2027-01-08T10:00:00+00:00"}, 1),
        ({"amount": 30, "at": "2027-01-08T10:00:00Z", "currency": "EUR"}, 2),
        ({"amount": 31, "at": "2027-01-08T10:00:00Z"}, 2),
    ],
)
def test_a_fallback_does_not_repeat_a_write_that_it_spells_another_way(server, again, times):
    paid = []

    @hs.tool(side_effects=True)
    def pay(amount: float, at: datetime, currency: str = "USD") -> None:
        """Pay."""
        paid.append(amount)

    small = server.model("a", in_turn(call("pay", amount=30, at="2027-01-08T10:00:00Z"), say("")))
    large = server.model("b", in_turn(call("pay", **again), finish()))
    hs.solve(hs.Task("Help.", CASES, [pay]), None, "Pay.", model=small, fallback=large, threshold=0)
    assert len(paid) == times
