"""An agent's function runs in our process, and finds no real key in the environment."""

import json
import os
import urllib.request

import pytest
from scripted import error, say

import harness_search as hs
from harness_search.models.wire.hosted import load_litellm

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


@pytest.mark.parametrize(
    ("name", "variable", "argument"),
    [
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY", "api_key"),
        ("azure/mine", "AZURE_API_KEY", "api_key"),
        ("friendliai/any", "FRIENDLI_TOKEN", "api_key"),
        ("gemini/gemini-2.5-flash", "GOOGLE_API_KEY", "api_key"),
        ("meta_llama/any", "LLAMA_API_KEY", "api_key"),
        ("together_ai/any", "TOGETHERAI_API_KEY", "api_key"),
        ("vertex_ai/gemini-2.5-flash", "VERTEXAI_CREDENTIALS", "vertex_credentials"),
    ],
)
def test_a_hosted_model_and_judge_get_their_key(in_tmp, monkeypatch, name, variable, argument):
    litellm, given = load_litellm(), []

    def completion(**arguments):
        given.append((arguments.get(argument), os.environ[variable]))
        usage = {"prompt_tokens": 1, "completion_tokens": 1}
        return litellm.ModelResponse(choices=[{"message": say("late")}], usage=usage)

    monkeypatch.setattr(litellm, "completion", completion)
    monkeypatch.setenv(variable, KEY)
    model, judge = (hs.Model(one, price=(0, 0)) for one in (name, f"{name}-judge"))
    task = hs.Task("Help.", CASES[:1], agent=ask, grade=lambda _, out: bool(out.ask(judge, "Ok?")))
    assert hs.evaluate(task, model=model).accuracy == 1
    assert given == [(KEY, "")] * 2 and os.environ[variable] == KEY


def test_a_placeholder_key_empties_no_setting_that_contains_it(server, in_tmp, monkeypatch):
    path = f"{os.environ['PATH']}:/home/me/.cache/lm-studio/bin"
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("OPENAI_API_KEY", "lm-studio")
    model = server.model("small", lambda _: say("late"))

    def agent(*arguments):
        return f"{ask(*arguments)} {os.environ['PATH']}"

    assert hs.solve(hs.Task("Help.", CASES, agent=agent), None, "Hi", model=model) == f"late {path}"


@pytest.mark.parametrize("fault", [ValueError("No API key"), ConnectionError("Bad b'Bearer '")])
def test_a_grader_that_misses_its_key_is_told_why(server, in_tmp, monkeypatch, fault):
    def grade(*_):
        if not os.environ["OPENAI_API_KEY"]:
            raise fault
        return True

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model = server.model("small", lambda _: say("late"))
    with pytest.raises(hs.HarnessSearchError, match="read its own before the run"):
        hs.evaluate(hs.Task("Help.", CASES, agent=ask, grade=grade), model=model)
    assert os.environ["OPENAI_API_KEY"] == KEY


def test_a_key_that_the_server_refuses_is_not_blamed_on_the_function(server, in_tmp, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model = server.model("small", lambda _: error(401, "Incorrect API key"))
    with pytest.raises(hs.HarnessSearchError, match="Incorrect API key") as raised:
        hs.evaluate(hs.Task("Help.", CASES, agent=ask), model=model)
    assert "os.environ" not in str(raised.value)
