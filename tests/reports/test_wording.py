"""A report says what it counts, and claims no more than its figures show."""

from dataclasses import replace
from pathlib import Path

import pytest
from made_up_runs import right, write_run
from scripted import say

import harness_search as hs
from harness_search.harness.edit import ChangeRules, Edit, SetPrompt, SetRouter
from harness_search.reports import words
from harness_search.reports.advice import advise
from harness_search.runs import entries
from harness_search.runs.journal import Journal

pytestmark = pytest.mark.usefixtures("in_tmp")


def markdown(*runs):
    hs.report(*runs, markdown="r.md")
    return Path("r.md").read_text().replace("\\", "")


def test_a_harness_that_scored_less_is_said_to_and_is_not_to_be_served(tmp_path):
    scores = {"start": right(99, 100), "best": right(97, 100), "baseline": right(90, 100)}
    (decision,) = hs.report(write_run(tmp_path / "run", **scores)).decisions
    assert decision.verdict == "switch" and advise(decision)[0] != "serve"
    assert "scored less than the starting one: 97.0% against 99.0%" in markdown("run")


@pytest.mark.parametrize("cases", [20, 300])
def test_matching_a_baseline_that_fails_everything_is_no_way_to_a_switch(tmp_path, cases):
    write_run(tmp_path / "run", harness=right(0, cases), baseline=right(0, cases))
    text = markdown("run")
    assert "**Stay.**" in text and "Both fail nearly every case" in text and "settle" not in text


def test_several_verdicts_are_not_counted_like_cases_and_every_bill_is_added(tmp_path):
    def write(task, best):
        scores = {"start": right(0, 20), "best": right(best, 20), "baseline": right(20, 20)}
        write_run(tmp_path / "runs" / task, task=task, **scores)

    write("a", 20), write("b", 20)
    assert words.headline(hs.report("runs")) == "Not enough cases for both tasks"
    write("c", 2)
    assert words.headline(hs.report("runs")) == "Stay for 1 task; not enough cases for 2 tasks"
    with Journal(write_run(tmp_path / "runs/eval", task="a", harness=right(9, 20))) as journal:
        journal.close_call(journal.open_call("key", "model", 2.0), 2.0, None)
    assert "| Total | $5.75 |" in markdown("runs").partition("## Spent in all")[2]


def test_a_rollout_counts_under_every_check_that_it_fails(server):
    def grade(case, outcome):
        return {"first": False, "second": case.input == "a"}

    task = hs.Task("Answer.", [{"input": text} for text in "abcd"], grade=grade)
    hs.evaluate(task, model=server.model("small", lambda _: say("x")), split="all", run_dir="run")
    assert "| check: first | 100.0% |\n| check: second | 75.0% |" in markdown("run")


def titles_of_kept(edits, start):
    with Journal(write_run(Path("run"), start=[0.0], best=[1.0])) as journal:
        journal.add_harness(start)
        journal.record(entries.Tried((), start.hash))
        for number, (summary, operations) in enumerate(edits):
            edit = Edit(
                summary=summary, failure_class="tool_use", prediction="x", operations=operations
            )
            journal.record(entries.Proposed(number, (), edit, ""))
        journal.record(replace(journal.entries(entries.Search)[0], best=tuple(range(len(edits)))))
    return [words.edit_title(one) for one in hs.report("run").decisions[0].edits]


def test_an_edit_that_a_later_one_replaces_or_that_is_tried_again_says_so():
    router, other = SetRouter(router={"decide_above": 0}), SetRouter(router={"decide_above": 0.9})
    edits = [
        ("always route", [router]),
        ("route and tell", [other, SetPrompt(text="Be brief.")]),
        ("always route", [router]),
        ("add a rule", [ChangeRules(add=["Look first."])]),
    ]
    assert titles_of_kept(edits, hs.Harness()) == [
        "always route (replaced by edit 2)",
        "route and tell (edit 3 replaces its router)",
        "always route (edit 1, tried again)",
        "add a rule",
    ]


def test_what_an_edit_removes_from_the_starting_harness_counts_as_its_work():
    edits = [
        ("swap a rule", [ChangeRules(add=["Look first."], remove=["Guess."])]),
        ("drop the new rule", [ChangeRules(remove=["Look first."])]),
        ("drop the prompt", [SetPrompt(text=None)]),
        ("write a prompt", [SetPrompt(text="Be brief.")]),
    ]
    assert titles_of_kept(edits, hs.Harness(prompt="Be long.", rules=["Guess."])) == [
        "swap a rule",
        "drop the new rule",
        "drop the prompt (replaced by edit 4)",
        "write a prompt",
    ]


def test_a_diff_shows_the_version_that_the_file_has():
    routed = hs.Harness(router={})
    assert f"+{routed.files()['harness.yaml'].splitlines()[0]}" in routed.diff(hs.Harness())
