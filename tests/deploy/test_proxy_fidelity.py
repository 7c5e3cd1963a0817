"""What a request, a reply or a search holds is not lost on the way through the proxy."""

from pathlib import Path

import pytest
from deploy import test_proxy
from deploy.serving import serving
from deploy.test_proxy import BODIES, HELLO, chunk, health, tool
from scripted import Raw, call, in_turn, last, say

import harness_search as hs
from harness_search.task.inputs.cases import load_cases

proxy, upstream = test_proxy.proxy, test_proxy.upstream
RULES = hs.Harness(rules=["Be brief."])


def test_the_limit_on_steps_is_that_of_the_search(proxy, upstream):
    cases = [{"input": s, "expected": s, "split": s} for s in ("train", "val", "test")]
    upstream.model("small", lambda request: say(last(request)))
    task = hs.Task("Repeat.", cases, max_steps=2)
    best = hs.optimize(task, model="small", proposer=lambda _: None, run_dir="run").best_dir
    upstream.requests.clear()
    with proxy(lambda _: call("unknown"), "--harness", str(best)) as client:
        messages = [{"role": "system", "content": "Repeat."}, *HELLO]
        assert "step_limit" in client.post("/chat/completions", json={"messages": messages}).text
    assert len(upstream.requests) == 2


def test_a_cut_off_reply_is_no_case_and_a_strict_tool_stays_strict(proxy, upstream):
    strict = tool("find")
    strict["function"] |= {"strict": True, "description": "Finds."}
    script = in_turn(say("Hal", finish_reason="length"), call("find", order="A1"))
    later = [*HELLO, {"role": "assistant", "content": "Hal"}, {"role": "user", "content": "Go on"}]
    with proxy(script, "--record", "logs.jsonl") as client:
        for messages in (HELLO, later):
            client.post("/chat/completions", json={"messages": messages, "tools": [strict]})
    assert [case.input for case in load_cases(hs.load_task("logs.jsonl"))] == ["Go on"]
    hs.evaluate("logs.jsonl", model="small", split="all")
    with proxy(script, harness=RULES) as client:
        client.post("/chat/completions", json={"messages": later, "tools": [strict]})
    assert [request["tools"] for request in upstream.requests[2:]] == [[strict]] * 2


def test_tokens_are_counted_without_a_call(proxy, upstream):
    with proxy(lambda _: say("Hi")) as client:
        long = {"messages": [{"role": "user", "content": "word" * 1000}]}
        assert (
            1000 <= client.post("/messages/count_tokens", json=long).json()["input_tokens"] < 1100
        )
        assert client.post("/messages/count_tokens", json={}).json()["type"] == "error"
    assert not upstream.requests


@pytest.mark.parametrize("harness", [None, RULES])
@pytest.mark.parametrize("path", ["/messages", "/responses"])
def test_geminis_signature_comes_back_with_its_call(proxy, upstream, path, harness):
    signed, function = call("find", order="A1"), tool("find")["function"]
    signature = signed["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "a+/="}}
    with proxy(in_turn(signed, say("Late")), harness=harness) as client:
        if path == "/messages":
            tools = [{"name": "find", "input_schema": function["parameters"]}]
            body = BODIES[path] | {"tools": tools}
            (use,) = client.post(path, json=body).json()["content"]
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": "late"}
            turns = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
            body["messages"] = HELLO + turns
        else:
            body = BODIES[path] | {"tools": [function | {"type": "function"}]}
            (use,) = client.post(path, json=body).json()["output"]
            result = {"type": "function_call_output", "call_id": use["call_id"], "output": "late"}
            body["input"] = [*HELLO, use, result]
        client.post(path, json=body)
    *_, asked, answered = upstream.requests[1]["messages"]
    assert asked["tool_calls"][0]["extra_content"] == signature
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_prompt_is_billed_at_its_own_rates(upstream, stream):
    name, usage = "gpt-5.4", {"prompt_tokens": 300_000, "completion_tokens": 1}
    parts = [chunk("a"), chunk(reason="stop"), chunk() | {"choices": [], "usage": usage}]
    whole = chunk() | {"choices": [{"message": say("a"), "finish_reason": "stop"}], "usage": usage}
    body = (part | {"model": name} for part in parts) if stream else whole | {"model": name}
    upstream.model(name, lambda _: Raw(200, body))
    Path("models.toml").write_text(
        f'[large]\nname = "azure/{name}"\napi_key_env = "UPSTREAM"\nbase_url = "{upstream.url}"'
    )
    with serving("--model", "large", verb="proxy") as client:
        client.post("/chat/completions", json={"messages": HELLO, "stream": stream})
        assert health(client)["spent_usd"] == pytest.approx(300_000 * 5e-06 + 2.25e-05)
