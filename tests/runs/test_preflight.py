import json
import re

import pytest
import shop
from scripted import error, in_turn, last, say, text_of, tool_names

import harness_search as hs
from harness_search.api import check_model
from harness_search.cli import main
from harness_search.search.strategies.racing.strategy import FIRST_BATCH
from harness_search.task.inputs.cases import load_cases

pytestmark = pytest.mark.usefixtures("in_tmp")


def talker(*, sees_tools, counts_tools=None, obeys=True):
    """A model that never calls a tool, behind a template that may drop them."""

    def reply(request):
        names = tool_names(request) if sees_tools else []
        counted = sees_tools if counts_tools is None else counts_tools
        tokens = len(text_of(request)) // 4 + 50 * counted * len(tool_names(request))
        text = " ".join(["PINE", *names]) if obeys and "pine" in last(request) else "No idea."
        return say(text, usage={"prompt_tokens": tokens, "completion_tokens": 3})

    return reply


def test_dropped_tools_stop_a_search_whose_results_are_then_not_to_be_resumed(server):
    small = server.model("small", talker(sees_tools=False))
    meta = server.model("meta", shop.meta_model)
    with pytest.raises(
        hs.Outage, match=r"never shows the model its tools.*--chat-template"
    ) as stop:
        hs.optimize(shop.task, model=small, proposer="meta", meta_model=meta)
    assert stop.value.run_dir is None and not server.sent_to("meta")
    assert len(server.requests) <= FIRST_BATCH + 2  # and the probe, with and without a tool


@pytest.mark.parametrize(
    ("script", "doubt"),
    [
        (talker(sees_tools=True), None),
        (talker(sees_tools=True, obeys=False), None),
        (talker(sees_tools=True, counts_tools=False), None),
        (shop.small_model, None),
        (talker(sees_tools=False, obeys=False), "tools add no tokens"),
        (in_turn(say("<tool_call>find_order A1")), "--tool-call-parser"),
        (in_turn(say("<think>Let me")), "raise max_tokens"),
        (in_turn(error(400, "context_length_exceeded")), "--ctx-size"),
    ],
)
def test_a_weak_model_passes_and_a_doubt_is_only_reported(server, script, doubt):
    cases = [case | {"expected": "packed"} for case in shop.CASES]
    task = hs.Task("Help.", cases, shop.task.tools)
    found = check_model(task, model=server.model("small", script))
    assert (found.problems, found.scores) == ([], [0, 0, 0])
    assert [doubt in text for text in found.warnings] == [True] * bool(doubt)
    assert found.spent_usd == pytest.approx(server.billed_usd)


def test_a_search_on_a_sound_server_sends_no_probe(server):
    models = {
        "model": server.model("small", shop.small_model),
        "proposer": "meta",
        "meta_model": server.model("meta", shop.meta_model),
    }
    run = hs.optimize(shop.task, **models, strategy="pareto", limit=4)
    assert all(request["messages"][0]["role"] == "system" for request in server.requests)
    assert run.warnings == ()


def test_the_estimate_is_near_what_a_budget_really_buys(server):
    def idle(request):
        usage = {"prompt_tokens": 25_000, "completion_tokens": 1500}
        rule = f"Be {'very ' * len(server.sent_to('meta'))}careful."
        return shop.submit({"op": "change_rules", "add": [rule]}) | {"usage": usage}

    settings = {
        "model": server.model("small", shop.small_model),
        "meta_model": server.model("meta", idle),
        "budget_usd": 0.3,
        "limit": 4,
    }
    hs.optimize(shop.task, **settings, strategy="pareto", proposer="meta")
    bought = len(server.sent_to("meta"))
    assert bought / 2 <= check_model(shop.task, **settings).proposals <= bought * 2


@pytest.mark.parametrize(
    ("small", "meta", "told"),
    [
        (shop.small_model, in_turn(say("Hello.")), None),
        (in_turn(error(401)), in_turn(say("Hello.")), "small at .* no valid key"),
        (shop.small_model, in_turn(error(404)), "meta at .* not found"),
    ],
)
def test_check_spends_a_few_calls_on_train_cases(server, in_tmp, capfd, small, meta, told):
    server.model("small", small)
    server.model("meta", meta)
    entry = f'[meta]\nname = "meta"\nbase_url = "{server.url}"\nprice = [1, 2]'
    (in_tmp / "models.toml").write_text(entry)
    flags = ["--model", "small", "--base-url", server.url, "--price", "1,2", "--meta-model", "meta"]
    assert main(["check", shop.__file__, *flags, "--json"]) == bool(told)
    printed, shown = capfd.readouterr()
    assert json.loads(printed)["ok"] == (not told)
    assert re.search(told or "limits buy: about [1-9]", shown) and "resume" not in shown
    train = {case.input for case in load_cases(shop.task) if case.split == "train"}
    assert len(server.requests) <= 4 and set(map(last, server.requests)) <= train
    assert not (in_tmp / "runs").exists()
