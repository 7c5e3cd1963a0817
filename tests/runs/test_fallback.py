import json
import math
import re
from dataclasses import replace

import pytest
from scripted import Raw, call, error, finish, in_turn, last, say

import harness_search as hs
from harness_search.runs.solver import Solver
from harness_search.task.case import Case

CASES = [
    {"input": f"Say {n}.", "expected": str(n), "split": "val" if n < 20 else "test"}
    for n in range(40)
]
TASK = hs.Task("Say the number.", CASES)


def number(request):
    return int(re.search(r"\d+", last(request))[0])


def with_chance(chance, message):
    """A reply whose least likely token has this probability, as llama.cpp reports it."""
    tokens = [{"token": "x", "logprob": math.log(chance)}, {"token": "", "logprob": -12}]
    calls = [{"id": "c1"} | one for one in message.get("tool_calls", ())]
    choice = {"message": message | {"tool_calls": calls}, "logprobs": {"content": tokens}}
    return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 2}})


def small(request):
    """Wrong about four in twenty, and less sure of those than of any other."""
    rank = number(request) % 20
    return with_chance((rank + 1) / 21, say("no" if rank < 4 else str(number(request))))


def large(request):
    return say(str(number(request)), usage={"prompt_tokens": 100, "completion_tokens": 2})


@pytest.fixture
def models(server):
    return {
        "model": server.model("small", small, price=(1, 0)),
        "fallback": server.model("large", large, price=(10, 0)),
    }


def test_eval_fits_the_threshold_on_validation_and_draws_the_curve(server, models, in_tmp):
    hs.Harness().save("h")
    result = hs.evaluate(TASK, "h", **models, target_accuracy=0.95, run_dir="r")
    accuracies = {name: one.accuracy.value for name, one in result.measurements.items()}
    assert accuracies == {"harness": 0.8, "with fallback": 0.95, "fallback alone": 1}
    assert result.accuracy == 0.95 and 3 / 21 < result.fallback.threshold < 4 / 21
    curve = json.loads((in_tmp / "r/result.json").read_text())["fallback"]["curve"]
    assert [point["share"] for point in curve] == [n / 20 for n in range(21)]
    assert [point["accuracy"] for point in curve] == [min(16 + n, 20) / 20 for n in range(21)]
    assert curve[3]["usd_per_case"] == pytest.approx((100 + 0.15 * 1000) / 1e6)
    assert curve[3]["random_accuracy"] == pytest.approx(0.8 + 0.2 * 150 / 900)
    assert len(server.sent_to("small")) == len(server.sent_to("large")) == 40
    assert result.spent_by_role == pytest.approx({"model": 0.004, "fallback": 0.04})

    again = hs.evaluate(TASK, "h", **models, target_accuracy=1, run_dir="r")
    assert again.accuracy == 1 and len(server.requests) == 80
    assert [hs.solve(TASK, "h", f"Say {n}.", **models) for n in (43, 44)] == ["43", "44"]
    assert [number(request) for request in server.sent_to("large")[40:]] == [43]

    with pytest.raises(hs.BadInput, match="fitted for a different model"):
        hs.solve(TASK, "h", "Say 1.", **models | {"model": server.model("other", small)})
    hs.Harness(rules=("Be brief.",)).save("h")
    with pytest.raises(hs.BadInput, match="fitted for a different harness"):
        hs.solve(TASK, "h", "Say 1.", **models)


def test_the_test_cases_have_no_say_in_the_threshold(server, models, in_tmp):
    server.scripts["large"] = lambda request: say("no") if number(request) < 20 else large(request)
    result = hs.evaluate(TASK, **models, target_accuracy=1, limit=8)
    assert result.fallback.threshold == 0 and result.fallback.val_accuracy < 1
    assert result.fallback.curve[-1].accuracy == 1


def test_only_the_small_model_of_a_fallback_is_asked_for_logprobs(server, models):
    hs.solve(TASK, None, "Say 1.", model=models["model"])
    hs.solve(TASK, None, "Say 1.", **models, threshold=1)
    plain, watched, handed = server.requests
    assert watched == plain | {"logprobs": True, "top_logprobs": 2}
    assert handed == plain | {"model": "large"}


def test_a_server_that_refuses_logprobs_still_serves(server, models):
    refusal = error(400, "logprobs is not supported")
    server.scripts["small"] = lambda request: refusal if "logprobs" in request else say("1")
    assert hs.solve(TASK, None, "Say 1.", **models, threshold=0.5) == "1"
    assert not server.sent_to("large")


@pytest.mark.parametrize(
    "wrong",
    [{"target_accuracy": 95}, {"fallback": None, "target_accuracy": 1}, {"executor": "ray"}],
)
def test_bad_settings_are_refused(models, wrong):
    with pytest.raises(hs.BadInput, match="--fallback"):
        hs.evaluate(TASK, **models | wrong)


@pytest.fixture
def relay(server):
    """Runs a case for real on two scripts. Gives the trajectory, and the refunds that were made."""

    def run(first, second, harness=None, *, marked=True, threshold=0.5):
        made = []

        def refund(order: str) -> str:
            """Refund an order."""
            made.append(order)
            return "Refunded."

        task = replace(TASK, tools=[hs.tool(refund, side_effects=marked)], max_steps=5)
        models = {"model": server.model("small", first), "fallback": server.model("large", second)}
        done = Solver(task, **models).solve(harness or hs.Harness(), Case("a", "Hi."), threshold)
        return done, made

    return run


@pytest.mark.parametrize("marked", [True, False])
def test_an_unsure_call_is_never_made(relay, marked):
    unsure = in_turn(with_chance(0.1, call("refund", order="wrong")))
    done, made = relay(unsure, in_turn(call("refund", order="A"), finish("ok")), marked=marked)
    assert (made, done.answer, done.handover, done.usage.calls) == (["A"], "ok", "unsure", 3)


@pytest.mark.parametrize(
    ("marked", "repeats", "times"), [(True, 2, 1), (False, 1, 1), (False, 2, 2)]
)
def test_the_large_model_gets_the_history_and_repeats_nothing(
    relay, server, marked, repeats, times
):
    refund = call("refund", order="A")
    first = in_turn(refund, with_chance(0.1, finish("hm")))
    done, made = relay(first, in_turn(*[refund] * repeats, finish("ok")), marked=marked)
    assert (made, done.answer) == (["A"] * times, "ok")
    assert last(server.sent_to("large")[0]) == "Refunded."


STOP_CHECK = hs.Harness(hooks={"h": {"kind": "stop_check", "pattern": "ok"}})


@pytest.mark.parametrize(
    ("replies", "harness", "reason"),
    [
        ([finish("no")], STOP_CHECK, "stop_refused"),
        ([say("")], None, "no_reply"),
        ([say("and", finish_reason="length")], None, "no whole reply"),
        ([error(400, "maximum context length is 10 tokens")], None, "no whole reply"),
        ([call("refund", order="A")], None, "stuck"),
        ([call("refund", order=str(n)) for n in range(5)], None, "step_limit"),
    ],
)
def test_giving_up_hands_over_at_any_threshold(relay, replies, harness, reason):
    second = in_turn(call("refund", order="B"), finish("ok"))
    done, _ = relay(in_turn(*replies), second, harness, threshold=0)
    assert (done.handover, done.answer, done.confidence[-1]) == (reason, "ok", 0)


def test_failed_calls_lower_the_confidence_and_the_large_model_can_fail_too(relay):
    done, _ = relay(in_turn(call("nothing"), finish("no")), in_turn(say("")), threshold=0.6)
    assert done.confidence == pytest.approx((0.98, 0.49), abs=0.001)
    assert (done.handover, done.ending) == ("unsure", "no_reply")
