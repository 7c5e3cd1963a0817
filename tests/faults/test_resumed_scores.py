"""A repeated command gives the scores of the task as it now is, and pays for no reply twice."""

import itertools
import sqlite3
import sys
import time
import uuid
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
import shop
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcp.server.fastmcp import FastMCP
from scripted import call, finish, in_turn, last, say

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")
CASES = [{"input": f"Question {n}", "expected": "yes"} for n in range(2)]
TASK = """
import json
import re
from pathlib import Path

import harness_search as hs
from .rules import weights

PATTERN = re.compile("{pattern}")
TABLE = {{"factor": {table}}}


@hs.tool(side_effects=False)
def look() -> str:
    "Look."
    return "yes"


def grade(case, outcome):
    from . import late

    stored = json.loads(Path(__file__).with_name("factor.json").read_text())
    matched = 1 if PATTERN.fullmatch(outcome.answer) else 0.5
    return matched * TABLE["factor"] * weights.factor() * late.Rule.factor * stored


task = hs.Task("Answer.", {cases}, [look], grade, setup={setup})
"""
PLACES = ["pattern", "table", "helper", "late", "data"]
_folders = itertools.count()


def looks_first(request):
    return finish(last(request)) if request["messages"][-1]["role"] == "tool" else call("look")


def write_task(folder, halved, setup):
    """Each place in `halved` halves the score."""
    factor = {place: 0.5 if place in halved else 1 for place in PLACES}
    pattern = "no" if "pattern" in halved else "yes"
    files = {
        "task.py": TASK.format(pattern=pattern, table=factor["table"], cases=CASES, setup=setup),
        "rules/__init__.py": "",
        "rules/weights.py": f"def factor():\n    return {factor['helper']}\n",
        "late.py": f"class Rule:\n    factor = {factor['late']}\n",
        "factor.json": str(factor["data"]),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name, module in list(sys.modules.items()):  # as a new command would find it
        if name.count(".") and str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]
            vars(sys.modules.get(name.rpartition(".")[0], module)).pop(name.split(".")[-1], None)


def evaluate(task, model, run_dir="run"):
    return hs.evaluate(task, model=model, split="all", run_dir=run_dir, workers=1)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    edits=st.lists(st.sampled_from(PLACES), min_size=1, max_size=3),
    setup=st.sampled_from(["None", "lambda case: {}"]),
)
def test_a_grader_edited_in_any_of_the_tasks_files_never_returns_an_old_score(
    server, in_tmp, edits, setup
):
    folder, small, halved = in_tmp / f"t{next(_folders)}", server.model("small", looks_first), set()
    write_task(folder, halved, setup)
    assert evaluate(folder, small, folder / "run").accuracy == 1
    sent = len(server.requests)
    for place in edits:
        halved ^= {place}
        write_task(folder, halved, setup)
        assert evaluate(folder, small, folder / "run").accuracy == 0.5 ** len(halved)
    assert len(server.requests) == sent


def look() -> str:
    """Look."""
    return "yes"


@pytest.mark.parametrize("setup", [None, lambda case: {}])
def test_a_grader_made_with_other_arguments_grades_again(server, setup):
    def scoring(table):
        return lambda case, outcome: table[outcome.calls[0].result]

    small = server.model("small", looks_first)
    for score in (1, 0.25):
        task = hs.Task("Answer.", CASES, [look], scoring({"yes": score}), setup=setup)
        assert evaluate(task, small).accuracy == score
    assert len(server.requests) == 4


OUTSIDE = {}
"""Stands for a database or a service, which no hash can see."""
CALLS_LOOK = 'def peek() -> str:\n    """Peek."""\n    return call_tool("look")\n'


def by_the_outside(case, outcome):
    return OUTSIDE["score"] * len(outcome.calls)


@pytest.mark.parametrize("setup", [None, lambda case: {}])
@pytest.mark.parametrize("tool", ["look", "peek"])
def test_a_grader_with_outside_inputs_never_returns_an_old_score(server, setup, tool):
    def calls_once(request):
        return finish("yes") if request["messages"][-1]["role"] == "tool" else call(tool)

    harness = hs.Harness(code={"tools": {"peek": CALLS_LOOK} if tool == "peek" else {}})
    small = server.model("small", calls_once)
    task = hs.Task("Answer.", CASES, [look], by_the_outside, setup=setup)
    for OUTSIDE["score"] in (0, 1, 0.25):
        found = hs.evaluate(task, harness, model=small, split="all", run_dir="run")
        assert found.accuracy == OUTSIDE["score"]
    assert len(server.requests) == 4


def test_a_resumed_search_rebuilds_only_some_state_unless_a_score_has_changed(server, monkeypatch):
    def grade(case, outcome):
        return outcome.answer in (shop.STATUSES if OUTSIDE["is lenient"] else [case.expected])

    def search():
        built.clear()
        return hs.optimize(task, model=small, run_dir="run", limit=8)

    monkeypatch.setattr("harness_search.runs.resume.SPOT_CHECKS", 8)
    monkeypatch.setattr("harness_search.api.search.SAMPLE", 1)
    built, small = [], server.model("small", shop.small_model)
    task = replace(shop.task, grade=grade, setup=lambda case: built.append(case.split))
    OUTSIDE["is lenient"] = False
    first, at_first = search(), Counter(built)
    assert search().best == first.best != hs.Harness()
    assert built.count("test") == at_first["test"] and len(built) < at_first.total() - 8
    OUTSIDE["is lenient"] = True
    again = search()
    assert (again.best, again.before) == (hs.Harness(), 1)


@pytest.mark.parametrize(("word", "score", "paid"), [("yes", 1, 0), ("no", 0, 2)])
def test_a_run_that_noted_no_hashes_of_files_has_its_tools_checked(server, word, score, paid):
    @hs.tool(side_effects=False)
    def look() -> str:
        """Look."""
        return OUTSIDE["word"]

    @hs.tool(side_effects=False)
    def clock() -> str:
        """Tell the time."""
        return str(uuid.uuid4())

    def clock_first(request):
        results = sum(message["role"] == "tool" for message in request["messages"])
        return [call("clock"), call("look"), finish(last(request))][results]

    small, task = server.model("small", clock_first), hs.Task("Answer.", CASES[:1], [look, clock])
    OUTSIDE["word"] = "yes"
    evaluate(task, small)
    with closing(sqlite3.connect("run/journal.sqlite", autocommit=True)) as journal:
        journal.execute("DELETE FROM notes WHERE key = 'code'")
    OUTSIDE["word"] = word
    assert (evaluate(task, small).accuracy, len(server.requests)) == (score, 3 + paid)


def first_word(request):
    is_done = request["messages"][-1]["role"] == "tool"
    return finish(last(request).split()[0]) if is_done else call("look")


STAMPS = {"none": str, "id": uuid.uuid4, "clock": lambda: int(time.time() * 20)}


@pytest.mark.parametrize("stamp", STAMPS)
@pytest.mark.parametrize("way", ["plain", "setup", "hook", "code"])
def test_only_the_rollout_whose_data_has_changed_is_paid_for_again(server, monkeypatch, way, stamp):
    @hs.tool(side_effects=False)
    def read(row: int) -> str:
        """Read."""
        return f"{OUTSIDE[row]} {STAMPS[stamp]()}"

    def reads_its_row(request):
        if request["messages"][-1]["role"] == "tool":
            return first_word(request)
        return call("peek" if way == "code" else "read", row=int(last(request)[-1]))

    def measured():
        found = hs.evaluate(task, harness, model=small, split="all", run_dir="run")
        return found.accuracy, len(server.requests)

    monkeypatch.setattr("harness_search.runs.recheck.TICK_S", 0.06)
    peek = 'def peek(row: int) -> str:\n    """Peek."""\n    return call_tool("read", row=row)\n'
    parts = {
        "hook": {"hooks": {"hint": {"kind": "reminder", "text": "Be brief.", "every": 1}}},
        "code": {"code": {"tools": {"peek": peek}}},
    }
    harness, small = hs.Harness(**parts.get(way, {})), server.model("small", reads_its_row)
    task = hs.Task("Answer.", CASES, [read], setup=(lambda case: {}) if way == "setup" else None)
    OUTSIDE.update({0: "yes", 1: "yes"})
    assert measured() == measured() == (1, 4)
    OUTSIDE[1] = "no"
    assert measured() == measured() == (0.5, 5)


@pytest.mark.parametrize(("declared", "made"), [(True, 0), (None, 2)])
def test_a_resume_repeats_no_write_and_names_the_undeclared_tools(server, declared, made):
    @hs.tool(side_effects=declared)
    def refund() -> str:
        """Refund."""
        refunds.append(1)

    def refunds_first(request):
        results = sum(message["role"] == "tool" for message in request["messages"])
        return [call("refund"), call("look"), finish("yes")][results]

    refunds, progress, small = [], [], server.model("small", refunds_first)
    task = hs.Task("Answer.", CASES, [look, refund])
    for _ in range(2):
        hs.evaluate(task, model=small, split="all", run_dir="run", on_progress=progress.append)
    assert sum("Undeclared tools (look" in (one.news or "") for one in progress) == 1
    assert (len(refunds), len(server.requests)) == (made, 6)


def test_a_tool_made_with_other_arguments_runs_again(server):
    def look(word: str) -> str:
        """Look."""
        return word

    small = server.model("small", looks_first)
    tasks = [hs.Task("Answer.", CASES, [partial(look, word=word)]) for word in ("yes", "no")]
    assert [evaluate(task, small).accuracy for task in tasks] == [1, 0]


def test_a_task_from_a_notebook_is_measured_as_its_cells_now_stand(server):
    small, cells = server.model("small", looks_first), {}
    exec("def look():\n    'Look.'\n    return WORD", cells)
    for word, score in (("yes", 1), ("no", 0)):
        cells["WORD"] = word
        assert evaluate(hs.Task("Answer.", CASES, [cells["look"]]), small).accuracy == score


VARYING = """
import os
import uuid
from pathlib import Path

import harness_search as hs

KEY = os.environ["SHOP_API_KEY"]
LOG = Path(__file__).with_name("calls.txt")


def look() -> str:
    "Look."
    with LOG.open("a") as log:
        log.write("called\\n")
    return Path(__file__).with_name("word.txt").read_text() + KEY[:0] + f" {uuid.uuid4()}"


task = hs.Task("Answer.", %r, [look])
"""


def test_a_rotated_key_or_a_comment_costs_nothing(server, in_tmp, monkeypatch):
    small, file = server.model("small", first_word), in_tmp / "task.py"
    file.write_text(VARYING % CASES)
    (in_tmp / "word.txt").write_text("yes")
    monkeypatch.setenv("SHOP_API_KEY", "the first key")
    evaluate(file, small)
    monkeypatch.setenv("SHOP_API_KEY", "the second key")
    (in_tmp / "unrelated.py").write_text("x = 1")
    file.write_text(VARYING % CASES + "# a comment\n")
    assert evaluate(file, small).accuracy == 1
    assert len(server.requests) == 4
    (in_tmp / "word.txt").write_text("no")
    assert evaluate(file, small).accuracy == 0


def judged_by(server, in_tmp, name):
    entry = f'[referee]\nname = "{name}"\nbase_url = "{server.url}"\nprice = [1, 2]\n'
    (in_tmp / "models.toml").write_text(entry)
    return hs.Task("Answer.", CASES, grade=hs.graders.judge("referee", "It agrees."), folder=in_tmp)


def test_another_judge_in_the_same_entry_is_asked(server, in_tmp):
    small = server.model("small", in_turn(say("yes")))
    for name, verdict, score in (("kind", "PASS", 1), ("harsh", "FAIL", 0)):
        server.model(name, in_turn(say(f"VERDICT: {verdict}")))
        for _ in range(2):
            assert evaluate(judged_by(server, in_tmp, name), small).accuracy == score
    assert [len(server.sent_to(name)) for name in ("small", "kind", "harsh")] == [2, 2, 2]


def test_a_judge_that_gave_no_verdict_is_asked_again(server, in_tmp):
    small, task = server.model("small", in_turn(say("yes"))), judged_by(server, in_tmp, "moody")
    server.model("moody", in_turn(say("Hard to say.")))
    with pytest.raises(hs.HarnessSearchError, match="no verdict"):
        evaluate(task, small)
    server.model("moody", in_turn(say("VERDICT: PASS")))
    resumed = evaluate(task, small)
    assert (resumed.accuracy, len(server.sent_to("small"))) == (1, 2)
    assert resumed.spent_usd == pytest.approx(server.billed_usd)


def test_a_search_chooses_again_under_a_changed_grader(server):
    search = partial(hs.optimize, model=server.model("small", shop.small_model), run_dir="run")
    strict = search(shop.task, limit=8)
    assert strict.best != hs.Harness() and strict.before < 1
    lenient = replace(shop.task, grade=lambda case, outcome: outcome.answer in shop.STATUSES)
    again = search(lenient, limit=8)
    assert (again.best, again.before) == (hs.Harness(), 1)
    assert hs.report("run").decisions[0].edits == []


@pytest.mark.parametrize("verb", [hs.evaluate, hs.optimize])
def test_a_tool_that_always_raises_is_named_and_its_scores_go_once_it_is_fixed(server, verb):
    database = {}

    def look() -> str:
        """Look."""
        return database["word"]

    cases = [{"input": f"Question {n}", "expected": "yes"} for n in range(10)]
    task, small = hs.Task("Answer.", cases, [look]), server.model("small", looks_first)
    broken = verb(task, model=small, run_dir="run").as_json()
    assert any("look raised on every call (KeyError" in text for text in broken.get("warnings", ()))
    database["word"] = "yes"
    fixed = verb(task, model=small, run_dir="run")
    assert {one.accuracy.value for one in fixed.measurements.values()} == {1}
    assert not any("raised" in text for text in fixed.warnings)


def test_a_servers_tool_that_always_fails_is_named(server):
    own = FastMCP("own", log_level="CRITICAL")

    @own.tool()
    def look() -> str:
        raise RuntimeError("Internal error")

    task = hs.Task("Answer.", CASES, [hs.MCP(server=own, safe=["look"])])
    (warning,) = evaluate(task, server.model("small", looks_first)).warnings
    assert "look failed on every call" in warning and "Internal error" in warning
