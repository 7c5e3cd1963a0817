"""What `search` and `eval` end with: the verdict, the next command, and figures that agree."""

import json
import re
import shlex
from pathlib import Path

import pytest
from scripted import Raw, call, finish, last, say

import harness_search as hs
from harness_search.cli import main

pytestmark = pytest.mark.usefixtures("in_tmp")
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("look_up", "cancel")]
SEARCH = "search logs.jsonl --model small --run-dir r --proposer settings --only decoding"


def write_logs(tested):
    def log(number, split):
        made = {"id": "a", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
        messages = [
            {"role": "user", "content": f"Where is ticket {number}?"},
            {"role": "assistant", "content": None, "tool_calls": [made]},
            {"role": "tool", "tool_call_id": "a", "content": f"Shelf {number}"},
            {"role": "assistant", "content": f"Shelf {number}."},
        ]
        return json.dumps({"messages": messages, "tools": TOOLS, "split": split})

    splits = ["train"] * 3 + ["val"] + ["test"] * tested
    Path("logs.jsonl").write_text("\n".join(log(*one) for one in enumerate(splits)))


def as_logged(request):
    return call("look_up") if "ticket" in last(request) else say(f"{last(request)}.")


def cancels(request):
    return call("look_up") if "ticket" in last(request) else call("cancel")


@pytest.fixture
def cli(server, capfd):
    def run(words, small=as_logged, price="price = [1, 2]", status=0):
        """Returns the output, and the commands that it suggests after the report."""
        server.model("small", small)
        server.model("big", as_logged)
        entry = '[{0}]\nname = "{0}"\nbase_url = "{1}"\n{2}\n'.format
        prices = {"small": price, "big": "price = [9, 9]"}
        Path("models.toml").write_text("".join(entry(n, server.url, p) for n, p in prices.items()))
        found, (out, err) = main(shlex.split(words)), capfd.readouterr()
        assert found == status, out + err
        return out + err, re.findall(r"(?m)^  harness-search (.*)", err)[1:]

    return run


def test_the_next_command_leads_to_a_verdict_and_only_a_switch_is_served(cli):
    write_logs(80)
    out, (with_baseline,) = cli(SEARCH)
    assert "Verdict: No gain shown, with no baseline" in out
    out, (with_judge,) = cli(with_baseline.replace("FRONTIER_MODEL", "big"))
    assert "nobody judged the text" in out and "--judge big" in with_judge
    out, then = cli(with_judge)
    assert "Verdict: Switch to small" in out
    assert then == ["proxy --model small --harness r/best --fallback big"]


def test_too_few_cases_lead_to_a_new_run(cli):
    write_logs(3)
    out, (again,) = cli(f"{SEARCH} --baseline big --judge big --limit 6")
    assert "Verdict: Not enough cases" in out
    assert again.startswith("search logs.jsonl") and "--run-dir r-2" in again
    assert "--only decoding" in again and "--limit" not in again


def test_the_suggested_baseline_is_the_tasks_own_frontier_model(cli):
    cli("init mine")
    _, (again,) = cli(SEARCH.replace("logs.jsonl", "mine --limit 1"), lambda _: finish())
    assert "--baseline frontier" in again


@pytest.mark.parametrize(
    ("flags", "is_unfair"),
    [("--baseline big", True), ("--baseline big --instructions 'Say spam or ham.'", False)],
)
@pytest.mark.parametrize("verb", ["eval", "search --only rules --embedding-model none"])
def test_a_baseline_that_is_never_told_the_labels_is_called_unfair(cli, verb, flags, is_unfair):
    rows = (f"Mail {n},{('spam', 'ham')[n % 2]}\n" for n in range(12))
    Path("c.csv").write_text("input,expected\n" + "".join(rows))
    out, _ = cli(f"{verb} c.csv --model small --run-dir r {flags}", lambda _: say("spam"))
    assert ("do not name the labels" in out) == is_unfair
    assert ("do not name the labels" in cli("report r")[0]) == is_unfair


def test_guidance_that_nothing_reads_is_pointed_out(cli):
    write_logs(3)
    assert "warning: --guidance is not used" in cli(f"{SEARCH} --guidance Hello")[0]


def test_unwanted_calls_are_named_everywhere_and_nothing_is_served(cli):
    write_logs(12)
    out, then = cli(f"{SEARCH} --baseline big --judge big", cancels)
    said = "Unwanted calls, of tools that the log does not call there: cancel in 12 cases."
    assert "Verdict: Stay with big" in out and said in out and not then
    assert said in cli("report r --html r.html --markdown r.md")[0]
    assert said in Path("r.html").read_text() and '"key": "unwanted"' in Path("r.html").read_text()
    assert "| cancel | 12 | 12 | 0 | 0 |" in Path("r.md").read_text()


def test_a_harmless_or_ignored_tool_is_no_unwanted_call(server):
    def tool(name, side_effects):
        return hs.tool(lambda: "Done.", name=name, side_effects=side_effects)

    def calls_all(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return call(["read", "log", "pay", "wipe"][done]) if done < 4 else finish()

    tools = [tool("read", False), *(tool(name, True) for name in ("log", "pay", "wipe"))]
    grade = hs.graders.tool_calls(ignore_tools=["log"], allow_extra=True)
    task = hs.Task("Pay.", [{"input": "Pay.", "calls": ["pay"]}], tools=tools, grade=grade)
    found = hs.evaluate(task, model=server.model("small", calls_all), split="all")
    assert (found.accuracy, found.measurements["harness"].unwanted_calls) == (1, {"wipe": 1})


def test_a_router_that_makes_the_mistakes_needs_more_logs_and_not_a_larger_model(cli, server):
    def task(tested):
        splits = ["train"] * 5 + ["val"] * 2 + ["test"] * 10
        rows = [
            {"input": f"{word} {n}", "expected": tested if split == "test" and tested else word}
            | {"split": split}
            for word in ("apple", "berry")
            for n, split in enumerate(splits)
        ]
        return hs.Task("Label it.", rows)

    small = server.model("small", lambda _: say("apple"))
    router = hs.optimize(task(None), model=small, proposer=lambda _: None).no_model.harness_dir
    big = server.model("big", lambda _: say("berry"))
    hs.evaluate(task("berry"), router, model=small, baseline=big, run_dir="r")
    out, _ = cli("report r")
    assert "made 10 of the 10 mistakes without the model" in out and "Add cases" in out


def test_rows_and_gains_agree_when_the_judge_fails(cli, server):
    def small(request):
        wrong = "Shelf" in last(request) and int(last(request).split()[-1]) % 2
        return say("Garbled.") if wrong else as_logged(request)

    write_logs(8)
    server.model("judge", lambda _: say("Hmm."))
    judge = hs.Model("judge", base_url=server.url, price=(1, 1))
    models = {"model": server.model("small", small), "judge": judge}
    models["baseline"] = server.model(
        "big", lambda r: cancels(r) if "5" in last(r) else as_logged(r)
    )
    with pytest.raises(hs.HarnessSearchError, match=r"choose a stronger judge$") as stop:
        hs.evaluate("logs.jsonl", **models, run_dir="r")
    ours, theirs = stop.value.result.measurements.values()
    assert (ours.cases, theirs.cases, len(ours.ungraded)) == (12, 12, 4)
    assert theirs.gain.value == theirs.accuracy.value - ours.accuracy.value == 0
    (decision,) = hs.report("r").decisions
    assert (decision.small.accuracy, decision.baseline.accuracy) == (ours.accuracy, theirs.accuracy)


def test_a_price_that_is_added_later_prices_the_stored_tokens(cli, server):
    write_logs(3)
    words = f"{SEARCH} --baseline big"
    out, _ = cli(words, price="")
    assert "plus unpriced calls of the model (give --price, and repeat the command)" in out
    assert "of $20, plus unpriced calls" in out and "spent unknown" not in out
    asked = len(server.requests)
    out, _ = cli(words)
    assert len(server.requests) == asked and "unknown" not in out and "no known price" not in out
    cli(words.replace("--run-dir r", "--run-dir priced"))
    late, early = (hs.report(folder).decisions[0] for folder in ("r", "priced"))
    assert late.small.cost.per_case == pytest.approx(early.small.cost.per_case)
    assert late.spent_usd == pytest.approx(early.spent_usd)
    assert json.loads(Path("r/result.json").read_text())["spent_usd"] == pytest.approx(
        late.spent_usd
    )


def test_no_rollout_is_shown_as_loading(server):
    write_logs(3)
    seen = []
    hs.optimize("logs.jsonl", model=server.model("small", cancels), on_progress=seen.append)
    assert "loading small" in {one.activity for one in seen}
    first = next(one for one in seen if one.rollouts)
    assert first.activity == "trying the starting harness"


@pytest.mark.parametrize(("wrong", "rows"), [(0, range(1)), (8, range(3, 9))])
def test_the_fallbacks_curve_is_short_and_is_left_out_where_none_is_needed(cli, wrong, rows):
    def small(request):
        rank = int(last(request).split()[-1]) % 40
        message = say("no" if rank < wrong else f"{last(request)}.")
        tokens = [{"token": "x", "logprob": -2 + rank / 25}]
        choice = {"message": message, "logprobs": {"content": tokens}}
        return Raw(
            200, {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
        )

    cases = (
        {"input": f"Say {n}", "expected": f"Say {n}.", "split": "val" if n < 40 else "test"}
        for n in range(80)
    )
    Path("c.jsonl").write_text("\n".join(map(json.dumps, cases)))
    out, _ = cli("eval c.jsonl --instructions Repeat. --model small --fallback big", small)
    assert len(re.findall(r"(?:[\d.]+% +){3}\$", out)) in rows
    assert ("no need for a handover" in out) == (not wrong) and "Verdict: " in out
