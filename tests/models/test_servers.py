"""Whole rollouts against servers that are as strict, or as careless, as real ones."""

import json
import re
from itertools import pairwise

import pytest
import shop
from scripted import Raw, call, error, finish, in_turn, last, say, together

import harness_search as hs
from harness_search.models.wire import compatible

pytestmark = pytest.mark.usefixtures("in_tmp")
EXAMPLE = {"input": "A1?", "calls": [{"name": "find_order", "arguments": {}}], "answer": "lost"}
TASK = hs.Task("Help.", [case | {"expected": "5"} for case in shop.CASES], shop.task.tools)
WEATHER = call("get_weather", city="Oslo")


def measure(server, script, task=TASK, limit=1, settings=None, **harness):
    model = server.model("small", script, settings=settings or {})
    result = hs.evaluate(task, hs.Harness(**harness), model=model, limit=limit, workers=1)
    return result.measurements["harness"]


def roles(messages):
    return [message["role"] for message in messages]


def mistral(messages):
    if ("tool", "user") in pairwise(roles(messages)):
        return error(400, "Unexpected role 'user' after role 'tool'")
    if not all(re.fullmatch("[A-Za-z0-9]{9}", m.get("tool_call_id", "a" * 9)) for m in messages):
        return error(400, "Tool call id was c1 but must be a-z, A-Z, 0-9, with a length of 9.")
    if any(message.get("content") and message.get("tool_calls") for message in messages):
        return error(400, "Assistant message must have either content or tool_calls, but not both.")
    return None


def gemma_3(messages):
    turns = [role for role in roles(messages) if role != "system"]
    if turns != ["user", "assistant"] * (len(turns) // 2) + ["user"]:
        return error(500, "Jinja Exception: Conversation roles must alternate user/assistant/...")
    return None


def gemma_2(messages):
    return error(400, "System role not supported") if "system" in roles(messages) else None


def llama_3(messages):
    if any(len(message.get("tool_calls", ())) > 1 for message in messages):
        return error(400, "This model only supports single tool-calls at once!")
    return None


def groq(messages):
    if any("reasoning_content" in message for message in messages):
        return error(400, "'messages.2' : property 'reasoning_content' is unsupported")
    return None


@pytest.mark.parametrize(
    ("complaint", "repairs", "refusals"),
    [
        (mistral, {"turn order": 4, "id format": 2, "text beside calls": 2}, 3),
        (gemma_3, {"turn order": 4, "tool role": 4}, 2),
        (gemma_2, {"system role": 4}, 1),
        (llama_3, {"one call a turn": 2}, 1),
        (groq, {"reasoning in history": 2}, 1),
        (lambda messages: None, {}, 0),
    ],
)
def test_a_strict_template_is_learnt_from_its_first_refusal(server, complaint, repairs, refusals):
    def strict(request):
        messages = request["messages"]
        if refusal := complaint(messages):
            return refusal
        made = [one["id"] for message in messages for one in message.get("tool_calls", ())]
        assert made == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
        assert messages[0]["content"].startswith("Help.")
        if json.dumps(messages).count("Sunny.") == 2:
            return finish("5")
        return together(WEATHER, WEATHER) | say("Both.", reasoning_content="Hm.")

    measured = measure(server, strict, limit=2, examples=[EXAMPLE])
    assert (measured.accuracy.value, measured.repairs) == (1, repairs)
    assert len(server.requests) == 4 + refusals


def test_an_id_that_comes_back_in_every_turn_loses_no_step(server):
    def same_id(request):
        steps = roles(request["messages"]).count("tool")
        (made,) = call("get_weather", city=f"C{steps}")["tool_calls"]
        return finish("5") if steps == 3 else {"tool_calls": [made | {"id": "call_0"}]}

    assert measure(server, same_id).accuracy.value == 1
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "fault",
    [
        Raw(500, {"error": "error parsing tool call: raw='{\"a\":', err=unexpected end"}),
        error(500, "Failed to parse input at pos 395: <tool_call>context length"),
        Raw(400, {"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}}),
    ],
)
def test_a_call_that_the_server_cannot_parse_is_the_models_failure(server, fault):
    measured = measure(server, in_turn(fault, finish("5")))
    assert (measured.accuracy.value, measured.repairs) == (1, {"unparsed call": 1})
    assert "Send the call again" in last(server.requests[1])
    assert measure(server, in_turn(fault)).failures == {"stuck": 1}


def no_forced_calls(request):
    if "tool_choice" in request:
        return error(400, "tool_choice 'required' is not supported")
    return shop.small_model(request)


def test_a_refused_setting_fails_that_harness_and_the_search_goes_on(server):
    edits = in_turn(
        shop.submit({"op": "set_decoding", "decoding": {"require_tool_call": True}}),
        shop.submit({"op": "change_rules", "add": ["Use find_order."]}),
    )
    models = {
        "model": server.model("small", no_forced_calls),
        "proposer": "meta",
        "meta_model": server.model("meta", edits),
    }
    run = hs.optimize(shop.task, **models, strategy="pareto", limit=6, max_rollouts=40)
    assert any("tool_choice" in request for request in server.sent_to("small"))
    assert run.best == hs.Harness(rules=["Use find_order."])


def test_a_refusal_is_the_harnesss_only_if_the_harness_chose_the_setting(server):
    def unsupported(request):
        return (
            error(400, "json_schema is unavailable") if "response_format" in request else say("5")
        )

    measured = measure(
        server, unsupported, hs.Task("Help.", shop.CASES), decoding={"answer_choices": ["5"]}
    )
    assert (measured.accuracy.value, measured.repairs) == (0, {"refused request": 1})
    assert ["response_format" in request for request in server.requests] == [True, False, True]
    with pytest.raises(hs.Outage, match="check the model's settings"):
        measure(server, no_forced_calls, settings={"tool_choice": "required"})
    with pytest.raises(hs.Outage, match="no such deployment"):
        script = in_turn(error(400, "no such deployment"))
        measure(server, script, decoding={"require_tool_call": True})


def test_room_is_made_for_a_prompt_that_fits_without_the_longest_reply(server):
    def vllm(request):
        if request["max_tokens"] > 2000:
            return error(400, "'max_tokens' is too large. This model's maximum context length is")
        return finish("5")

    assert measure(server, vllm).repairs == {"lowered max_tokens": 1}
    assert [request["max_tokens"] for request in server.requests] == [4096, 2048, 1024]


def test_max_tokens_is_renamed_for_a_server_that_asks(server, ask):
    refusal = error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    model = server.model("small", lambda request: refusal if "max_tokens" in request else say("5"))
    assert ask(model).text == "5" and server.requests[-1]["max_completion_tokens"] == 4096


@pytest.mark.parametrize(
    "body", [json.dumps("x" * compatible.MAX_REPLY_BYTES), "[" * 100_000], ids=["size", "depth"]
)
def test_a_reply_past_the_limits_is_cut_off_and_paid_for(server, body):
    measured = measure(server, in_turn(Raw(200, body), finish("5")))
    assert (measured.accuracy.value, measured.repairs) == (1, {"runaway reply": 1})
    assert measured.usd_per_case > 4096 * 2 / 1e6


def test_the_budget_holds_on_a_server_that_bills_past_max_tokens(server):
    usage = {"prompt_tokens": 10, "completion_tokens": 20_000}
    small = server.model("small", in_turn(finish() | {"usage": usage}), settings={"max_tokens": 9})
    for _ in range(2):
        with pytest.raises(hs.BudgetExhausted):
            hs.evaluate(shop.task, model=small, budget_usd=0.1, workers=16, run_dir="run")
    assert 0.08 < server.billed_usd <= 0.1


def test_half_a_character_does_not_reach_the_history(server):
    measure(server, in_turn(WEATHER | say("a\ud83d"), finish("5")))
    assert server.requests[1]["messages"][2]["content"] == "a?"


def test_the_summary_names_the_setting_behind_each_repair(server, capfd):
    from harness_search.cli import main

    server.model("small", in_turn(say('<think>Hm.</think>[finish(message="5")]')))
    flags = ["--model", "small", "--base-url", server.url, "--limit", "2"]
    assert main(["eval", shop.__file__, *flags]) == 0
    shown = capfd.readouterr().out
    assert re.search(r"call in text \(2\).*--tool-call-parser", shown)
    assert re.search(r"thinking in text \(2\).*--reasoning-parser", shown)
