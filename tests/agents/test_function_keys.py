"""An agent's function never gets a real key."""

import json

import pytest
from scripted import say

import harness_search as hs

TASK = """
import json, os, urllib.request
import harness_search as hs

URL, KEY = os.getenv("OPENAI_BASE_URL"), os.getenv("OPENAI_API_KEY")  # as `OpenAI()` reads them

async def agent(request, base_url, api_key):
    print("working")
    json.dump(dict(os.environ), open("given", "w"))
    body = json.dumps({"messages": [{"role": "user", "content": request}]}).encode()
    sent = urllib.request.Request(URL + "/chat/completions", body, {"x-api-key": KEY})
    return json.load(urllib.request.urlopen(sent))["choices"][0]["message"]["content"]

task = hs.Task("Help.", [{"input": "Hi", "expected": "late", "split": "test"}], agent=agent)
"""


@pytest.fixture
def model(server, in_tmp, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real-4f9a71c2e0")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return server.model("small", lambda _: say("late"))


def test_a_client_made_at_import_with_no_arguments_calls_the_rollout(server, model, in_tmp):
    (in_tmp / "task.py").write_text(TASK)
    assert hs.evaluate("task.py", model=model).accuracy == 1
    assert "real-" not in (in_tmp / "given").read_text() + json.dumps(server.requests)


def test_a_function_that_cannot_leave_this_process_is_refused_before_it_runs(model):
    starts = []
    task = hs.Task("", [{"input": "Hi", "expected": "a"}], agent=lambda *given: starts.append(1))
    with pytest.raises(hs.BadInput, match=r"could read \w+.*top level"):
        hs.evaluate(task, model=model, split="all")
    assert not starts
