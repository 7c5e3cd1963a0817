"""An agent's function runs in our process, and finds no real key in the environment."""

import json
import os
import urllib.request

import pytest
from scripted import say

import harness_search as hs

KEY = "real-4f9a71c2e0"
CASES = [{"input": f"Hi {n}", "expected": "late", "split": "test"} for n in range(3)]


def ask(request, base_url, api_key):
    body = json.dumps({"messages": [{"role": "user", "content": request}]}).encode()
    sent = urllib.request.Request(base_url + "/chat/completions", body, {"x-api-key": api_key})
    with urllib.request.urlopen(sent) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


@pytest.mark.parametrize("route", ["compatible", "litellm"])
def test_a_closure_shares_state_with_its_grader_and_only_our_client_has_the_key(
    server, in_tmp, monkeypatch, route
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MY_AUTH", f"Bearer {KEY}")
    (in_tmp / ".env").write_text("GROQ_API_KEY=real-77aa01b3c9\n")
    server.model("small", lambda _: say("late"))
    model = hs.Model("openai/small", server.url if route == "compatible" else None, price=(0, 0))
    seen = {}

    def agent(request, *address):
        seen[request] = dict(os.environ)
        return ask(request, *address)

    task = hs.Task(
        "Help.", CASES, agent=agent, grade=lambda case, _: case.input in seen, folder=in_tmp
    )
    assert hs.evaluate(task, model=model).accuracy == 1
    assert KEY not in json.dumps(seen)
    assert seen["Hi 0"]["GROQ_API_KEY"] == ""  # so that the file does not fill it in
    assert {sent["_key"] for sent in server.requests} == {f"Bearer {KEY}"}
    assert os.environ["OPENAI_API_KEY"] == KEY
    assert "GROQ_API_KEY" not in os.environ


def test_keys_are_put_back_after_a_function_that_crashes(server, in_tmp, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

    def agent(*_):
        raise ValueError(f"found <{os.environ['ANTHROPIC_API_KEY']}>")

    model = server.model("small", lambda _: say("late"))
    with pytest.raises(hs.HarnessSearchError, match="found <>"):
        hs.solve(hs.Task("Help.", CASES, agent=agent), None, "Hi", model=model)
    assert os.environ["ANTHROPIC_API_KEY"] == KEY
