"""`--teacher` answers the cases that have no `expected`."""

import json

import pytest
from agents.test_program import support
from pydantic import BaseModel
from scripted import call, last, say, text_of, together

import harness_search as hs
from harness_search.cli import main

SPLITS = ("train", "val", "test")


def parity(request):
    return say("odd" if int(last(request).split()[-1]) % 2 else "even")


def unlabelled(count=12):
    return [{"id": f"c{n}", "input": f"number {n}", "split": SPLITS[n % 3]} for n in range(count)]


@pytest.fixture
def keywords(server, tmp_path):
    return {
        "model": server.model("small", lambda _: say("odd")),
        "teacher": server.model("frontier", parity),
        "run_dir": tmp_path / "run",
    }


def test_a_file_without_answers_is_measured_against_the_teacher(server, in_tmp, capsys):
    server.model("small", lambda _: say("odd"))
    server.model("frontier", parity)
    entries = (f'[{n}]\nname="{n}"\nbase_url="{server.url}"\nprice=[1,2]\n' for n in server.scripts)
    (in_tmp / "models.toml").write_text("".join(entries))
    (in_tmp / "cases.jsonl").write_text("\n".join(map(json.dumps, unlabelled())))
    command = ["eval", "cases.jsonl", "--model", "small", "--teacher", "frontier", "--run-dir", "r"]
    assert main(command) == 0
    shown = capsys.readouterr().out
    assert "agreement" in shown
    assert "accuracy" not in shown
    assert len(server.requests) == 8  # the test split alone

    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["accuracy"], len(server.requests)) == (0.5, 8)
    assert result["spent_usd"] == pytest.approx(server.billed_usd)
    assert result["spent_by_role"]["teacher"] > 0


def test_given_answers_stay(server, keywords):
    cases = unlabelled()
    cases[2]["expected"] = "odd"
    assert hs.evaluate(hs.Task("Odd or even?", cases), **keywords).accuracy == 0.75
    assert len(server.sent_to("frontier")) == 3


def test_a_case_that_the_teacher_fails_is_left_out_and_counted(server, keywords):
    server.scripts["frontier"] = lambda r: say("") if "number 2" in text_of(r) else parity(r)
    result = hs.evaluate(hs.Task("Odd or even?", unlabelled()), **keywords)
    assert result.cases == 3
    assert "failed to answer 1 of 4 cases" in result.warnings[0]
    assert hs.report(result.run_dir).decisions[0].warnings == result.warnings


def test_an_answer_that_does_not_fit_the_output_is_left_out(server, keywords):
    class Answer(BaseModel):
        count: int

    server.scripts["small"] = lambda _: say('{"count":1}')
    server.scripts["frontier"] = lambda request: say(
        '{"count": "some"}' if "number 2" in text_of(request) else '{"count": 1}'
    )
    result = hs.evaluate(hs.Task("Count.", unlabelled(), output=Answer), **keywords)
    assert (result.cases, result.accuracy) == (3, 1)
    assert "failed to answer 1 of 4 cases" in result.warnings[0]


def test_only_traces_of_train_cases_reach_the_proposer(server, keywords):
    briefs = []
    task = hs.Task("Odd or even?", unlabelled())
    first = hs.optimize(task, proposer=briefs.append, **keywords)
    taught = {case: trace.answer for case, trace in briefs[0].teacher.items()}
    assert taught == {"c0": "even", "c3": "odd", "c6": "even", "c9": "odd"}
    assert {case.id: case.expected for case in briefs[0].task.cases} == taught

    sent = len(server.requests)
    again = hs.optimize(task, proposer=briefs.append, **keywords)
    assert (again.after, again.spent_usd) == (first.after, pytest.approx(first.spent_usd))
    assert len(server.requests) == sent


def test_answers_to_other_cases_reach_the_proposer_as_no_label(server, keywords):
    server.scripts["frontier"] = lambda r: (
        say(f"{last(r)} is held out") if last(r) in ("number 1", "number 2") else parity(r)
    )
    briefs, task = [], hs.Task("Odd or even?", unlabelled(15))
    with pytest.raises(hs.BadInput, match="leave out `final_split`"):
        hs.optimize(task, final_split="val", **keywords)
    assert not server.requests
    hs.optimize(task, proposer=briefs.append, **keywords)
    assert {label.value for label in briefs[0].labels} == {"odd", "even"}


def test_a_baseline_that_is_the_teacher_is_said_to_be_favoured(keywords, tmp_path):
    task = hs.Task("Odd or even?", unlabelled())
    result = hs.evaluate(task, baseline=keywords["teacher"], **keywords)
    assert "also the teacher, which favours the baseline" in result.warnings[0]
    hs.report(result.run_dir, markdown=tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text()
    assert "favours the baseline" in text
    assert "accuracy" not in text.lower()


def test_the_limits_hold_for_the_teacher(server, keywords):
    task = hs.Task("Odd or even?", unlabelled(60))
    with pytest.raises(hs.BudgetExhausted, match="--max-rollouts"):
        hs.evaluate(task, max_rollouts=19, **keywords)
    assert not server.requests

    usage = {"prompt_tokens": 50, "completion_tokens": 100}
    keywords["teacher"] = server.model(
        "frontier", lambda request: parity(request) | {"usage": usage}, settings={"max_tokens": 100}
    )
    with pytest.raises(hs.BudgetExhausted, match=r"teacher had answered \d+ of 20"):
        hs.evaluate(task, budget_usd=0.004, **keywords)
    assert 0 < server.billed_usd <= 0.004
    assert hs.evaluate(task, **keywords).cases == 20
    assert len(server.sent_to("frontier")) == 20


def test_the_teachers_answers_follow_what_the_tools_return(server, keywords):
    stock = {"level": "low"}

    @hs.tool(side_effects=False)
    def look_up() -> str:
        """The level of stock."""
        return stock["level"]

    server.scripts["small"] = lambda _: say("low")
    server.scripts["frontier"] = lambda request: (
        say(last(request)) if request["messages"][-1]["role"] == "tool" else call("look_up")
    )
    task = hs.Task("Give the level.", unlabelled(3), [look_up])
    assert hs.evaluate(task, **keywords).accuracy == 1
    stock["level"] = "high"
    assert hs.evaluate(task, **keywords).accuracy == 0


def refunding(made):
    return lambda request: say("Done.") if request["messages"][-1]["role"] == "tool" else made


def refund_task(count, side_effects=True):
    @hs.tool(side_effects=side_effects)
    def refund(order: str, amount: int = 5) -> str:
        """Refund an order."""
        return "ok"

    return hs.Task("Refund.", unlabelled(count), [refund])


@pytest.mark.parametrize("side_effects", [True, None])
@pytest.mark.parametrize(
    ("made", "agreement"),
    [
        (call("refund", order="A1", amount=5), 1),
        (call("refund", order="A1", amount=500), 0),
        (together(call("refund", order="A1"), call("refund", order="A1")), 0),
        (say("Done."), 0),
    ],
)
def test_writes_must_agree_with_the_teachers(server, keywords, side_effects, made, agreement):
    server.scripts |= {"small": refunding(made), "frontier": refunding(call("refund", order="A1"))}
    assert hs.evaluate(refund_task(3, side_effects), **keywords).accuracy == agreement


def test_a_search_with_the_right_words_and_wrong_writes_does_not_switch(server, keywords):
    server.scripts["small"] = refunding(call("refund", order="B2"))
    server.scripts["frontier"] = refunding(call("refund", order="A1"))
    more = {"baseline": keywords["teacher"], "proposer": lambda _: None}
    result = hs.optimize(refund_task(24), **more, **keywords)
    assert hs.report(result.run_dir).decisions[0].verdict == "stay"


@pytest.mark.parametrize(("order", "agreement"), [("A1", 1), ("A2", 0)])
def test_a_programs_calls_must_agree_with_the_teachers(server, keywords, in_tmp, order, agreement):
    server.scripts["small"] = refunding(call("find", id=order))
    server.scripts["frontier"] = refunding(call("find", id="A1"))
    task = hs.Task("Help.", unlabelled(3), agent=support, folder=in_tmp)
    assert hs.evaluate(task, **keywords).accuracy == agreement


def test_a_grader_of_ones_own_may_allow_a_read_that_the_teacher_did_not_make(
    server, keywords, in_tmp
):
    server.scripts |= {
        "small": refunding(call("find", id="A1")),
        "frontier": refunding(say("Done.")),
    }

    def grade(case, outcome):
        return outcome.answer == case.expected

    task = hs.Task("Help.", unlabelled(3), agent=support, grade=grade, folder=in_tmp)
    assert hs.evaluate(task, **keywords).accuracy == 1
