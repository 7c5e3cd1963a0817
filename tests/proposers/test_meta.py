import re

import pytest
import shop
from scripted import call, error, finish, in_turn, last, say, text_of, tool_names

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")


def results(request):
    return [m["content"] for m in request["messages"] if m["role"] == "tool"]


# For each kind of edit: the operation, and what the small model then meets.
EDITS = {
    "prompt": (
        {"op": "set_prompt", "text": "NEW PROMPT"},
        lambda request: request["messages"][0]["content"] == "NEW PROMPT",
    ),
    "skills": (
        {
            "op": "set_skill",
            "name": "s",
            "skill": {"text": "SKILL", "when": "keyword", "keywords": ["sunny"]},
        },
        lambda request: "Sunny.\n\nSKILL" in results(request),
    ),
    "tools": (
        {"op": "filter_tools", "allow": ["find_order"]},
        lambda request: tool_names(request) == ["find_order", "finish"],
    ),
    "hooks": (
        {"op": "set_hook", "name": "h", "hook": {"kind": "no_repeat"}},
        lambda request: "already made this call" in last(request),
    ),
    "condenser": (
        {"op": "set_condenser", "condenser": {"kind": "window", "max_steps": 2, "keep_steps": 1}},
        lambda request: "left out" in text_of(request) and len(results(request)) == 1,
    ),
    "subagents": (
        {"op": "set_subagent", "name": "aide", "subagent": {"description": "d", "prompt": "AIDE"}},
        lambda request: "from the aide" in results(request),
    ),
}


@pytest.mark.parametrize("part", EDITS)
def test_the_meta_agent_reads_a_trajectory_and_lands_each_kind_of_edit(server, part):
    operation, took_effect = EDITS[part]

    def small(request):
        if request["messages"][0]["content"] == "AIDE":
            return say("from the aide")
        if took_effect(request):
            return finish("right")
        if "aide" in tool_names(request):
            return call("aide", request="help")
        return finish("wrong") if len(results(request)) == 3 else call("get_weather", city="Oslo")

    def meta(request):
        if request["messages"][-1]["role"] == "user":
            return shop.meta_model(request)
        assert 'get_weather({"city": "Oslo"}) -> ok: Sunny.' in last(request)
        assert "Answer: wrong" in last(request)
        return shop.submit(operation)

    task = hs.Task("Help.", [case | {"expected": "right"} for case in shop.CASES], shop.task.tools)
    models = {"model": server.model("small", small), "meta_model": server.model("meta", meta)}
    run = hs.optimize(task, **models, strategy="pareto", limit=8)
    assert (run.before, run.after, run.improved) == (0, 1, True)
    assert list(run.best.content()) == [part]
    assert hs.Harness.load(run.best_dir) == run.best


def search(server, meta, task=shop.task, **settings):
    small = server.model("small", shop.small_model)
    settings = {"strategy": "pareto", "limit": 8, "max_rollouts": 50} | settings
    return hs.optimize(task, model=small, meta_model=server.model("meta", meta), **settings)


def test_a_rejected_edit_goes_back_with_the_reason(server):
    good = {"op": "change_rules", "add": ["Use find_order."]}
    meta = in_turn(
        shop.submit({"op": "paint_it"}),
        shop.submit({"op": "filter_tools", "allow": ["teleport"]}),
        shop.submit({"op": "set_prompt", "text": "x"}),
        shop.submit({"op": "set_plan", "steps": []}),
        shop.submit(good),
    )
    task = hs.Task("Help.", shop.CASES, shop.task.tools, locked=["prompt"])
    run = search(server, meta, task)
    reasons = results(server.sent_to("meta")[4])
    for reason, word in zip(
        reasons, ["paint_it", "teleport", "locks prompt", "changes nothing"], strict=True
    ):
        assert word in reason
    assert run.best.rules == ("Use find_order.",)


def test_the_meta_agent_sees_train_cases_only(server):
    def meta(request):
        listed = len(request["messages"]) == 4
        return call("read_train_cases") if listed else shop.meta_model(request)

    cases = [c | {"split": ["train", "val", "test"][n // 20]} for n, c in enumerate(shop.CASES)]
    search(server, meta, hs.Task("Help.", cases, shop.task.tools), limit=None, max_rollouts=90)
    seen = set(re.findall(r"order A(\d+)", "".join(map(text_of, server.sent_to("meta")))))
    assert seen == {str(n) for n in range(100, 120)}


def test_a_cut_off_proposal_is_paid_for_and_never_run(server):
    cut = shop.submit({"op": "set_prompt", "text": "so maybe"}) | {"finish_reason": "length"}
    with pytest.raises(hs.BadInput, match="without a valid edit .cut_off") as stop:
        search(server, in_turn(cut))
    assert not any("so maybe" in text_of(request) for request in server.sent_to("small"))
    assert stop.value.spent_usd == pytest.approx(server.billed_usd)


def test_a_wrong_key_stops_at_once_and_the_run_resumes(server):
    with pytest.raises(hs.Outage, match="no valid key"):
        search(server, in_turn(error(401)), run_dir="run")
    assert len(server.sent_to("meta")) == 1
    paid = len(server.sent_to("small"))
    run = search(server, shop.meta_model, run_dir="run")
    assert run.after > run.before
    assert all(r not in server.sent_to("small")[paid:] for r in server.sent_to("small")[:paid])
