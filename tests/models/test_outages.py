import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path

import httpx
import pytest
from scripted import Raw, Server, call, error, in_turn, say

import harness_search as hs
from harness_search.models.failures import ServerError, retry_after_s

KEY = "sk-very-secret-1"
pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture(params=["compatible", "litellm"])
def serve(request, server, monkeypatch):
    """A scripted model with a key, by each of the two routes."""
    monkeypatch.setenv("MY_LOGIN", KEY)

    def model(script, **settings):
        server.model("small", script)
        name = "small" if request.param == "compatible" else "openrouter/small"
        return hs.Model(name, server.url, "MY_LOGIN", (1, 2), **settings)

    return model


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "no valid key.*check MY_LOGIN"),
        (error(400, "API key not valid."), "no valid key"),
        (Raw(429, {"error": {"message": "No.", "code": "insufficient_quota"}}), "out of quota"),
        (error(400, "Your credit balance is too low"), "add credit"),
        (error(402), "out of quota"),
        (error(404), "ends in /v1"),
        (error(429, Retry_After="3600"), "wait 60 minutes"),
        (error(500, "tools param requires --jinja flag"), "llama.cpp: --jinja"),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice'), "--tool-call-parser"),
    ],
)
def test_what_waiting_cannot_fix_stops_at_once_with_the_remedy(serve, server, ask, fault, told):
    with pytest.raises(hs.Outage, match=told) as stop:
        ask(serve(in_turn(fault)))
    assert len(server.requests) == 1
    assert KEY not in str(stop.value) and "\n" not in str(stop.value)


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "You exceeded your current quota. Please retry in 0.01s."),
        error(500),
        error(503, "Loading model"),
        Raw(None),
        Raw(200, '{"choi'),
        Raw(200, {"choices": []}),
        Raw(200, {"error": {"code": 502, "message": "upstream error"}}),
    ],
)
def test_a_passing_fault_is_tried_again(serve, ask, fault):
    assert ask(serve(in_turn(fault, fault, say("5")))).text == "5"


def test_calls_and_usage_arrive_by_either_route(serve, ask):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    reply = ask(serve(in_turn(call("f", a=1) | {"usage": usage})))
    assert reply.tool_calls[0]["function"] == {"name": "f", "arguments": '{"a": 1}'}
    assert (reply.usage.cost_usd, reply.repairs) == (pytest.approx(0.0012), ())


def test_retry_after_is_waited_for_even_beyond_our_patience(serve, ask):
    times = []

    def limited(request):
        times.append(time.monotonic())
        return say("5") if times[1:] else error(429, Retry_After="0.6")

    assert ask(serve(limited)).text == "5" and times[1] - times[0] >= 0.6


def test_retry_after_may_be_a_date_or_nonsense():
    def wait_s(text="", **headers):
        return retry_after_s(ServerError(text, 429, httpx.Headers(headers)))

    then, soon = formatdate(1000, usegmt=True), formatdate(time.time() + 30, usegmt=True)
    assert wait_s(**{"retry-after": formatdate(1007, usegmt=True), "date": then}) == 7
    assert 20 < wait_s(**{"retry-after": soon}) <= 30
    assert [wait_s(**{"retry-after": odd}) for odd in (then, "-1", "nan", "inf", "x")] == [0] * 5
    assert wait_s('{"retryDelay": "26s"}') == 26


def test_a_lasting_outage_ends_the_run_after_growing_waits(serve, server, ask, client):
    with pytest.raises(hs.Outage, match="keeps failing"):
        ask(serve(in_turn(error(503))))
    assert 2 <= len(server.requests) <= 9 and client.ledger.spent_usd == 0


def test_a_hung_server_gets_three_time_outs_at_most(serve, server, ask):
    released = threading.Event()
    with pytest.raises(hs.Outage, match=r"does not answer within 0\.1 s"):
        ask(serve(lambda request: released.wait(30) and Raw(None), timeout_s=0.1))
    released.set()
    assert 2 <= len(server.requests) <= 3


def test_a_server_that_was_never_up_is_given_up_sooner(ask, monkeypatch):
    monkeypatch.setattr("harness_search.models.pacing.PATIENCE_S", 30)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url, started = f"http://127.0.0.1:{closed.getsockname()[1]}/v1?key={KEY}", time.monotonic()
        with pytest.raises(hs.Outage, match="start the server") as stop:
            ask(hs.Model("small", url))
    assert time.monotonic() - started < 10 and KEY not in str(stop.value)


def test_concurrency_falls_under_a_rate_limit_and_recovers(server, ask, client):
    room, refused = threading.Semaphore(3), []

    def narrow(request):
        if not room.acquire(blocking=False):
            refused.append(request)
            return error(429)
        time.sleep(0.02)
        room.release()
        return say("5")

    model = server.model("small", narrow)
    pace = client.admit(model).pace
    with ThreadPoolExecutor(16) as pool:
        assert {reply.text for reply in pool.map(ask, [model] * 100)} == {"5"}
        assert refused and len(refused) < 50 and pace.limit < 16
        room.release(13)
        list(pool.map(ask, [model] * 80))
    assert pace.limit >= 16


def test_a_key_that_the_server_echoes_is_not_stored(server, ask, monkeypatch):
    monkeypatch.setenv("MY_LOGIN", KEY)
    model = server.model("small", lambda request: say(request["_key"]), api_key_env="MY_LOGIN")
    assert ask(model).text == "Bearer [key]"


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("gpt-4o-mini", "OPENAI_API_KEY"),
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
        ("gemini/gemini-2.5-flash", "GEMINI_API_KEY"),
        ("mistral/mistral-small-latest", "MISTRAL_API_KEY"),
        ("openrouter/qwen/qwen3-8b", "OPENROUTER_API_KEY"),
    ],
)
def test_a_provider_without_a_key_is_refused_before_any_call(client, monkeypatch, name, variable):
    monkeypatch.setattr(os, "environ", {})
    for _ in ("unset", "empty"):
        with pytest.raises(hs.BadInput, match=f"needs a key; set .*{variable}"):
            client.admit(hs.Model(name))
        os.environ[variable] = ""
    os.environ[variable] = KEY
    assert client.admit(hs.Model(name)).model.name == name


def test_a_self_hosted_name_needs_an_address(client, monkeypatch):
    monkeypatch.delenv("HOSTED_VLLM_API_BASE", raising=False)
    with pytest.raises(hs.BadInput, match="add --base-url"):
        client.admit(hs.Model("hosted_vllm/small"))


class Bystander(Server):
    """A server that no model names."""

    connections = 0

    def verify_request(self, request, client_address):
        self.connections += 1
        return False


def test_only_the_named_server_is_contacted(server, tmp_path):
    server.model("small", in_turn(say("5")))
    reply = {"message": {"role": "assistant", "content": "5"}, "done": True}
    server.model("llama", in_turn(Raw(200, reply | {"prompt_eval_count": 9, "eval_count": 1})))
    ollama = server.url.removesuffix("/v1")
    program = f"""
import os, shop, harness_search as hs
hs.evaluate(shop.task, model="small", base_url={server.url!r}, limit=1)
hs.evaluate(shop.task, model="ollama_chat/llama", base_url={ollama!r}, limit=1)
assert os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] and "lmnr" not in os.sys.modules
"""
    with Bystander() as other:
        names = ["OTEL_EXPORTER_OTLP_ENDPOINT", "LMNR_BASE_URL", "OLLAMA_API_BASE", "HF_ENDPOINT"]
        env = dict.fromkeys([*names, "LITELLM_MODEL_COST_MAP_URL"], other.url)
        env |= {"DEBUG_LLM": "true", "PYTHONPATH": str(Path(__file__).parents[1])}
        env["HF_HUB_OFFLINE"] = "0"  # so that a request to the hub would be seen
        command = [sys.executable, "-c", program]
        subprocess.run(command, cwd=tmp_path, env=os.environ | env, input=b"", check=True)
        assert (len(server.requests), other.connections) == (2, 0)
