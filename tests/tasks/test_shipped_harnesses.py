"""A change to a task or to the runtime must not break the harnesses that are shipped."""

import json
from dataclasses import replace
from itertools import chain, count

import pytest
from scripted import call, say, tool_names

import harness_search as hs
from harness_search.common.paths import BUNDLED
from harness_search.task.inputs.cases import load_cases

pytestmark = [pytest.mark.needs_sandbox, pytest.mark.usefixtures("in_tmp")]


@pytest.mark.parametrize("name", ["attendance", "budget", "stock_alert", "anomaly"])
def test_a_model_that_calls_the_offered_tool_passes(server, name):
    model = server.model("small", lambda request: call(*tool_names(request)))
    run = hs.evaluate(name, BUNDLED / "harnesses" / name, model=model, split="val", limit=8)
    assert run.accuracy == 1
    assert len(server.requests) == 8


@pytest.mark.parametrize("name", ["attendance", "budget"])
def test_on_unseen_templates_a_case_is_right_or_handed_over(server, name):
    model = server.model("small", lambda request: call(*tool_names(request)))
    task, harness = hs.load_task(name, held_out=True), BUNDLED / "harnesses" / name
    measured = hs.evaluate(task, harness, model=model, limit=6).measurements["harness"]
    assert measured.handed_over > 0 and measured.wrong == 0


def accuracy(server, name, answer, fits, limit):
    """On the cases whose text `fits`. `answer` gets the choices, if there are any."""

    def reply(request):
        schema = request["response_format"]["json_schema"]["schema"]["properties"]["answer"]
        return say(json.dumps({"answer": answer(schema.get("enum"))}))

    task, model = hs.load_task(name), server.model("small", reply)
    task = replace(task, cases=[case for case in load_cases(task) if fits(case.input)])
    harness = BUNDLED / "harnesses" / name
    return hs.evaluate(task, harness, model=model, split="all", limit=limit).accuracy


@pytest.mark.parametrize(("choice", "score"), [("rename", 1), ("merge", 0)])
def test_refactoring_does_what_the_model_chooses(server, choice, score):
    def answer(choices):
        return choice if choice in choices else choices[0]

    assert accuracy(server, "refactoring", answer, lambda text: "Rename" in text, 2) == score


@pytest.mark.needs_chromium
def test_playwright_passes_if_the_model_names_each_feature(server):
    turns = chain([0], count())  # the first question is whether to write tests at all

    def each_in_turn(choices):
        return choices[next(turns)]

    assert accuracy(server, "playwright", each_in_turn, bool, 1) == 1


@pytest.mark.needs_chromium
def test_website_runs_the_models_query(server):
    query = {"page": "reviews", "sort": "none", "show": "records", "calc": "count"}
    asks = "How many reviews were written"
    assert accuracy(server, "website", lambda _: query, lambda text: asks in text, 1) == 1
