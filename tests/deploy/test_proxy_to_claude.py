"""What Claude gets from a proxy with no harness, by way of litellm."""

import json

import anthropic
import openai
import pytest
from deploy.serving import serving
from scripted import Raw, Server

MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"id": "7"}}
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": []}
MESSAGE["usage"] = {"input_tokens": 9, "output_tokens": 5}
BLOCKS = [
    (
        THOUGHT | {"thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": "signed"},
    ),
    (USE | {"input": {}}, {"type": "input_json_delta", "partial_json": '{"id": "7"}'}),
]


def claude(request):
    end = {"stop_reason": "tool_use"}
    if not request.get("stream"):
        return Raw(200, MESSAGE | end | {"content": [THOUGHT, USE]})
    events = [{"type": "message_start", "message": MESSAGE}]
    for index, (block, *deltas) in enumerate(BLOCKS):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": end, "usage": MESSAGE["usage"]})
    events.append({"type": "message_stop"})
    text = "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)
    return Raw(200, text, {"Content-Type": "text/event-stream"})


@pytest.fixture
def proxied(tmp_path, monkeypatch):
    """The proxy's origin, and the requests that Claude got."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UPSTREAM", "sk-upstream-4f9a71c2e0")
    with Server() as server:
        server.model("claude-opus-4-5", claude)
        (tmp_path / "models.toml").write_text(
            f'[large]\nname = "anthropic/claude-opus-4-5"\napi_key_env = "UPSTREAM"\n'
            f'base_url = "{server.url.removesuffix("/v1")}"\n'
        )
        with serving("--model", "large", "--record", "logs.jsonl", verb="proxy") as client:
            yield str(client.base_url.copy_with(path="/")), server.requests


@pytest.mark.parametrize("stream", [False, True])
def test_cache_markers_and_signed_thinking_reach_claude(proxied, stream):
    origin, requests = proxied
    messages = anthropic.Anthropic(base_url=origin, api_key="none").messages
    asked = {
        "max_tokens": 16_000,
        "system": [{"type": "text", "text": "Be brief."} | MARKER, {"type": "text", "text": "Hi."}],
        "thinking": {"type": "enabled", "budget_tokens": 10_000},
        "output_config": {"effort": "low"},
    }
    tools = [{"name": "find", "input_schema": SCHEMA} | MARKER]
    turns = [{"role": "user", "content": [{"type": "text", "text": "Where?"}]}]
    more = {"model": "m", "messages": turns, "tools": tools, "extra_body": MARKER}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "packed"}
    for _ in range(2):
        if stream:
            with messages.stream(**asked, **more) as events:
                reply = events.get_final_message()
        else:
            reply = messages.create(**asked, **more)
        turns.append({"role": "assistant", "content": reply.content})
        turns.append({"role": "user", "content": [result]})
    sent = requests[-1]
    assert {name: sent[name] for name in asked} == asked
    assert sent["tools"][0]["cache_control"] == MARKER["cache_control"]
    contents = [turn["content"] for turn in sent["messages"]]
    assert contents == [turns[0]["content"], [THOUGHT, USE], [result | MARKER]]


@pytest.mark.parametrize("stream", [False, True])
def test_a_responses_client_gives_claude_its_thinking_back(proxied, stream):
    origin, requests = proxied
    responses = openai.OpenAI(base_url=f"{origin}v1", api_key="none").responses
    items = [{"role": "user", "content": "Where?"}]
    asked = {"model": "m", "input": items, "reasoning": {"effort": "low"}}
    asked["tools"] = [{"type": "function", "name": "find", "parameters": SCHEMA}]
    if stream:
        with responses.stream(**asked) as events:
            reply = events.get_final_response()
    else:
        reply = responses.create(**asked)
    items += [item.model_dump(warnings=False) for item in reply.output]
    items.append({"type": "function_call_output", "call_id": "toolu_1", "output": "packed"})
    responses.create(**asked)
    assert requests[-1]["messages"][1]["content"] == [THOUGHT, USE]
