"""A change to a task or to the runtime must not break the harnesses that are shipped."""

import pytest
from scripted import call, tool_names

import harness_search as hs
from harness_search.common.paths import BUNDLED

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
