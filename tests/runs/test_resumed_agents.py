"""Resuming a task with a user, an output, a stub or a program of its own."""

import json
import sys
import urllib.request
from pathlib import Path

import pytest
from pydantic import BaseModel, Field
from scripted import call, last, say

import harness_search as hs

CASES = [{"input": "hello", "expected": "yes", "split": "test"}]


@pytest.fixture
def measure(server, tmp_path):
    def evaluate(task, script, **keywords):
        model = server.model("small", script)
        return hs.evaluate(task, model=model, run_dir=tmp_path / "run", **keywords).accuracy

    return evaluate


def echo(request):
    return say(last(request))


def test_a_user_who_now_says_something_else_gives_a_new_score(server, measure):
    script = ["yes"]
    task = hs.Task("Repeat.", CASES, user=lambda _, said: script[0] if len(said) == 2 else None)
    assert [measure(task, echo), measure(task, echo), len(server.requests)] == [1, 1, 2]
    script[0] = "no"
    assert [measure(task, echo), len(server.requests)] == [0, 3]


def test_a_simulated_user_is_paid_for_once(server, measure):
    user = hs.SimulatedUser(server.model("user", lambda _: say("yes")))
    cases = [CASES[0] | {"scenario": "Agree."}]
    task = hs.Task("Repeat.", cases, user=user, max_turns=2)
    assert [measure(task, echo), measure(task, echo), len(server.requests)] == [1, 1, 3]


def test_a_teachers_trace_keeps_every_turn(server, tmp_path):
    cases = [{"input": f"hello {split}", "split": split} for split in ("train", "val", "test")]
    task = hs.Task("Repeat.", cases, user=lambda _, said: "bye" if len(said) == 2 else None)
    small, teacher = server.model("small", lambda _: say("what")), server.model("frontier", echo)
    briefs = []
    hs.optimize(task, model=small, teacher=teacher, proposer=briefs.append, run_dir=tmp_path)
    (trace,) = briefs[0].teacher.values()
    assert [message["content"] for message in trace.history] == ["hello train"] * 2
    assert (trace.input, trace.answer) == ("bye", "bye")


def test_a_stricter_output_gives_a_new_score(measure):
    def task(most):
        class Answer(BaseModel):
            count: int = Field(le=most)

        return hs.Task("Count.", [CASES[0] | {"expected": {"count": 5}}], output=Answer)

    assert measure(task(9), lambda _: say('{"count": 5}')) == 1
    assert measure(task(8), lambda _: say('{"count": 4}')) == 0


def test_a_stub_that_now_returns_something_else_gives_a_new_score(server, measure):
    returned = ["yes"]

    @hs.tool(stub=lambda: returned[0])
    def book() -> str:
        """Book it."""
        raise AssertionError("a write ran")

    def script(request):
        return echo(request) if request["messages"][-1]["role"] == "tool" else call("book")

    task = hs.Task("Book.", CASES, [book])
    assert [measure(task, script), measure(task, script), len(server.requests)] == [1, 1, 2]
    returned[0] = "no"
    assert measure(task, script) == 0


def counting_agent(starts):
    def agent(request, base_url, api_key):
        starts.append(request)
        tool = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}
        body = {"model": "m", "messages": [{"role": "user", "content": request}], "tools": [tool]}
        headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}
        sent = urllib.request.Request(
            f"{base_url}/chat/completions", json.dumps(body).encode(), headers
        )
        with urllib.request.urlopen(sent) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    return agent


def test_a_resumed_search_does_not_start_the_program(server, tmp_path):
    starts, news = [], []
    splits = ("train", "val", "test")
    cases = [{"input": split, "expected": split, "split": split} for split in splits]
    task = hs.Task("Repeat.", cases, agent=counting_agent(starts))
    keywords = {"model": server.model("small", echo), "run_dir": tmp_path, "max_rollouts": 8}

    def watch(progress):
        if "runs its own tools" in (progress.news or ""):
            news.append(len(starts))

    assert hs.optimize(task, on_progress=watch, **keywords).after == 1
    assert news == [0]
    started = len(starts)
    assert hs.optimize(task, **keywords).after == 1
    assert len(starts) == started


def test_a_programs_answer_is_graded_again(measure):
    right = ["hello"]
    task = hs.Task("", CASES, grade=lambda _, o: o.answer == right[0], agent=counting_agent([]))
    assert measure(task, echo) == 1
    right[0] = "other"
    assert measure(task, echo) == 0


def test_a_command_runs_again_only_when_its_code_changes(measure, tmp_path):
    (tmp_path / "words.py").write_text("ANSWER = 'yes'")
    (tmp_path / "agent.py").write_text(
        "import os, words\n"
        "open('starts.txt', 'a').write('x')\n"
        "open(os.environ['HARNESS_SEARCH_WORKSPACE'] + '/out', 'w').write(words.ANSWER)\n"
        "print('done')"
    )

    def grade(_, outcome):
        return Path(outcome.workspace, "out").read_text() == "yes"

    command = [sys.executable, "-B", "agent.py"]
    task = hs.Task("", CASES, grade=grade, agent=command, folder=tmp_path)
    assert [measure(task, echo), measure(task, echo)] == [1, 1]
    assert (tmp_path / "starts.txt").read_text() == "x"
    (tmp_path / "words.py").write_text("ANSWER = 'no'")
    assert measure(task, echo) == 0


@pytest.mark.parametrize("name", ["prompts/en.txt", "lib/words.py"])
def test_a_command_runs_again_when_a_file_that_it_finds_by_itself_changes(measure, tmp_path, name):
    (file := tmp_path / name).parent.mkdir()
    file.write_text("yes")
    (tmp_path / "agent").write_text("printf x >> starts; cat [pl]*/*")
    task = hs.Task("", CASES, agent=["sh", "agent"], folder=tmp_path)
    assert [measure(task, echo), measure(task, echo)] == [1, 1]
    assert (tmp_path / "starts").read_text() == "x"
    file.write_text("no")
    assert measure(task, echo) == 0
