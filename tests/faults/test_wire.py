"""What goes to a model's server, whose reply comes back, and what it may cost."""

import itertools
import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Raw, Server, call, error, finish, in_turn, last, say, text_of

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")
CASES = [
    {"id": f"c{n}", "input": f"Price of item {n}?", "expected": "5", "split": "test"}
    for n in range(12)
]
TASK = hs.Task("Help.", CASES)
CONSTRAINED = hs.Harness(decoding={"answer_choices": ["5", "6"]})


def get_price(sku: str) -> str:
    """Look up a price."""
    return "5"


WITH_TOOL = hs.Task("Help.", CASES, [hs.tool(get_price, side_effects=False)])


def measure(model, task=TASK, harness=None, **options):
    run = hs.evaluate(task, harness, model=model, **{"limit": 1, "workers": 1} | options)
    return run.measurements["harness"]


def then(count, first, later):
    """A script that changes after `count` requests."""
    asked = itertools.count()
    return lambda request: (first if next(asked) < count else later)(request)


class Recorder(Server):
    """Keeps each request's path and headers, and counts connections."""

    def __init__(self):
        super().__init__()
        self.paths, self.headers, self.connections = [], [], 0
        server = self

        class Handler(self.RequestHandlerClass):
            def do_POST(self):
                server.paths.append(self.path)
                server.headers.append(self.headers)
                super().do_POST()

        self.RequestHandlerClass = Handler

    def verify_request(self, request, client_address):
        self.connections += 1
        return True


@pytest.fixture
def recorder():
    with Recorder() as running:
        yield running


def test_an_own_server_needs_no_heavy_import_and_the_environment_is_left_alone(server):
    server.model("Qwen/small", in_turn(say("5")))
    program = f"""
import logging, os, sys
before = dict(os.environ)
import harness_search as hs
task = hs.Task("Help.", {CASES!r})
hs.evaluate(task, model="Qwen/small", base_url={server.url!r}, limit=1)
assert not sys.modules.keys() & ["litellm", "httpx", "numpy", "jsonschema"]
assert "LiteLLM" not in logging.root.manager.loggerDict
assert dict(os.environ) == before
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    env["PYTHONPATH"] = str(Path(hs.__file__).parents[1])
    subprocess.run([sys.executable, "-c", program], env=env, check=True)
    assert len(server.requests) == 1


def test_a_models_settings_reach_its_server_on_one_connection(recorder):
    settings = {
        "top_k": 20,
        "seed": None,
        "thinking": {"type": "enabled", "budget_tokens": 2048},
        "extra_body": {"chat_template_kwargs": {"enable_thinking": False}},
        "extra_headers": {"X-Team": "search"},
        "drop_params": True,
        "parallel_tool_calls": False,
        "max_tokens": 50,
    }
    measure(recorder.model("small", in_turn(say("5")), settings=settings), limit=3)
    sent = {k: v for k, v in recorder.requests[0].items() if k not in ("messages", "_key")}
    assert sent == {
        "model": "small",
        "max_tokens": 50,
        "temperature": 0,
        "top_k": 20,
        "reasoning_effort": "medium",
        "chat_template_kwargs": {"enable_thinking": False},
    }
    assert (recorder.headers[0]["X-Team"], recorder.connections) == ("search", 1)


def test_a_proxy_is_used_for_a_server_elsewhere(recorder, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://me:pw@127.0.0.1:{recorder.server_port}")
    model = recorder.model("small", in_turn(say("5")), base_url="http://model.invalid/v1")
    assert measure(model).accuracy.value == 1
    assert recorder.paths == ["http://model.invalid/v1/chat/completions"]
    assert recorder.headers[0]["Proxy-Authorization"] == "Basic bWU6cHc="


def test_two_servers_with_one_model_name_each_answer_for_themselves(server):
    with Server() as other:
        small, large = server.model("m", in_turn(say("6"))), other.model("m", in_turn(say("5")))
        run = hs.evaluate(TASK, model=small, baseline=large, limit=3, workers=1)
    scores = {name: one.accuracy.value for name, one in run.measurements.items()}
    assert (scores, len(other.requests)) == ({"harness": 0, "baseline": 1}, 3)


def test_the_model_never_gets_a_reply_that_an_older_run_stored_for_its_baseline(server):
    measure(server.model("m", in_turn(say("5"))), run_dir="run")
    with closing(sqlite3.connect("run/journal.sqlite", autocommit=True)) as journal:
        journal.executescript("UPDATE calls SET role = 'baseline'; DELETE FROM rollouts")
    assert measure(server.model("m", in_turn(say("6"))), run_dir="run").accuracy.value == 0


def test_two_judges_with_one_model_name_each_give_their_verdict(server, in_tmp):
    with Server() as strict:
        server.model("judge", in_turn(say("PASS")))
        strict.model("judge", in_turn(say("FAIL")))
        entry = '[{}]\nname = "judge"\nbase_url = "{}"\nprice = [1, 2]\n'
        entries = entry.format("kind", server.url) + entry.format("strict", strict.url)
        (in_tmp / "models.toml").write_text(entries)
        judges = {name: hs.graders.judge(name, "It is right.") for name in ("kind", "strict")}
        task = hs.Task("Help.", CASES, grade=hs.graders.combine(judges))
        measure(server.model("small", in_turn(say("5"))), task)
    assert (len(server.sent_to("judge")), len(strict.requests)) == (1, 1)


def test_servers_may_move_between_resumes_and_nothing_is_asked_twice(server):
    def agent(request):
        return finish("5") if last(request) == "5" else call("get_price", sku="A7")

    def evaluate(small, large, script):
        models = {"model": small.model("m", agent), "baseline": large.model("m", script)}
        return hs.evaluate(WITH_TOOL, **models, limit=1, workers=1, run_dir="run")

    with Server() as large, pytest.raises(hs.Outage):
        evaluate(server, large, then(1, agent, in_turn(error(401))))
    with Server() as moved_small, Server() as moved_large:
        run = evaluate(moved_small, moved_large, agent)
    assert run.measurements["baseline"].accuracy.value == 1
    assert [last(request) for request in moved_large.requests] == ["5"]


@pytest.mark.parametrize(
    "complaint",
    [
        "You have reached your specified API usage limits. You will regain access on 2027-02-01.",
        "The model has crashed without additional information. (Exit code: 11)",
        "This organization has been disabled.",
    ],
)
def test_a_400_that_any_request_would_get_stops_the_run_resumably(server, monkeypatch, complaint):
    monkeypatch.setattr("harness_search.models.pacing.PATIENCE_S", 0.01)
    healthy = in_turn(say("5"))
    options = {"harness": CONSTRAINED, "limit": 6, "run_dir": "run"}
    with pytest.raises(hs.Outage, match=complaint[:20]):
        measure(server.model("small", then(2, healthy, in_turn(error(400, complaint)))), **options)
    assert measure(server.model("small", healthy), **options).accuracy.value == 1


def test_a_400_that_passes_is_not_the_harnesss_fault(server):
    model = server.model("small", in_turn(say("5"), error(400, "Try later."), say("5")))
    assert measure(model, harness=CONSTRAINED, limit=2).accuracy.value == 1


def test_the_call_that_proves_a_harness_at_fault_is_counted(server):
    def picky(request):
        return error(400, "Bad request.") if "response_format" in request else say("5")

    run = hs.evaluate(TASK, CONSTRAINED, model=server.model("small", picky), limit=2)
    assert run.measurements["harness"].repairs == {"refused request": 2}
    assert run.spent_usd == pytest.approx(server.billed_usd) != 0


def test_after_one_bill_past_max_tokens_every_call_is_expected_to_run_over(server):
    """Two ordinary calls fit the budget at once, so the other workers wait with old estimates."""
    runaway = say("5", usage={"prompt_tokens": 10, "completion_tokens": 150_000})  # $0.30
    both = threading.Barrier(2)

    def together(request):
        is_first = both.wait(10) == 0
        if not is_first:
            threading.Event().wait(0.1)
        return runaway if is_first else say("5")

    script = then(1, in_turn(say("5")), then(2, together, in_turn(runaway)))
    model = server.model("small", script, settings={"max_tokens": 90_000})  # $0.18
    with pytest.raises(hs.BudgetExhausted):
        measure(model, limit=12, workers=8, budget_usd=0.5)
    assert 0.3 < server.billed_usd <= 0.5


def test_only_a_price_tier_that_the_request_can_reach_is_reserved(server):
    def model(**settings):
        settings["max_tokens"] = 1000  # $0.03, or $0.075 with priority
        return server.model("gpt-5.5", in_turn(say("5")), price=None, settings=settings)

    assert measure(model(), budget_usd=0.05).accuracy.value == 1
    with pytest.raises(hs.BudgetExhausted):
        measure(model(service_tier="priority"), budget_usd=0.05)


def test_the_tier_for_long_prompts_is_reserved_for_a_long_prompt(server):
    """300,000 tokens cost $1.50 at the usual rate, and $3 at the rate that applies."""
    task = hs.Task("Help.", [CASES[0] | {"input": "x" * 300_000}])
    with pytest.raises(hs.BudgetExhausted):
        measure(server.model("gpt-5.5", in_turn(say("5")), price=None), task, budget_usd=2.5)


@pytest.mark.parametrize(
    "name",
    [
        "openrouter/anthropic/claude-sonnet-4.5",
        "openrouter/openai/gpt-4o-mini",
        "openrouter/google/gemini-2.5-flash",
        "bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock/invoke/anthropic.claude-opus-5-5",
        "openai/responses/gpt-5.5",
        "dashscope/qwen-flash",
    ],
)
def test_a_route_finds_its_models_price(server, name):
    with pytest.raises(hs.BudgetExhausted, match="next call could cost"):
        measure(hs.Model(name, server.url), budget_usd=0)


def test_claude_caches_under_a_price_of_ones_own_and_the_writes_are_charged(server, monkeypatch):
    usage = {"input_tokens": 100, "cache_creation_input_tokens": 4000, "output_tokens": 10}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    reply |= {"content": [{"type": "text", "text": "5"}], "stop_reason": "end_turn"}
    server.model("claude-sonnet-4-5", in_turn(Raw(200, reply)))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    measured = measure(hs.Model("anthropic/claude-sonnet-4-5", server.url, price=(1, 2, 0.1)))
    assert "cache_control" in server.requests[0]["system"][0]
    assert measured.usd_per_case == pytest.approx((100 + 4000 * 1.25 + 10 * 2) / 1e6)


DETAILS = [{"type": "reasoning.encrypted", "data": "c2lnbmVk", "format": "x", "index": 0}]


@pytest.mark.parametrize(
    ("prefix", "reasoning"),
    [
        ("", {"reasoning_details": DETAILS}),
        ("openrouter/", {"reasoning_details": DETAILS}),
        ("", {"reasoning": "Hm."}),
        ("", {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}),
    ],
)
def test_reasoning_is_sent_back_as_it_came(server, monkeypatch, prefix, reasoning):
    monkeypatch.setenv("OPENROUTER_API_KEY", "made-up-key")
    server.model("small", in_turn(call("get_price", sku="A7") | reasoning, finish("5")))
    measure(hs.Model(f"{prefix}small", server.url), WITH_TOOL)
    assert server.requests[-1]["messages"][2].items() >= reasoning.items()


def test_streamed_reasoning_is_sent_back_in_whole_blocks(server):
    block = {"type": "reasoning.text", "index": 0}
    parts = [{"text": "H"}, {"text": "m."}, {"signature": "c2lnbmVk"}]
    deltas = [
        *({"reasoning_details": [block | part]} for part in parts),
        call("get_price", sku="A"),
    ]
    chunks = [json.dumps({"choices": [{"delta": delta}]}) for delta in deltas]
    stream = Raw(200, "".join(f"data: {data}\n\n" for data in [*chunks, "[DONE]"]))
    measure(server.model("small", in_turn(stream, finish("5"))), WITH_TOOL)
    (sent,) = server.requests[-1]["messages"][2]["reasoning_details"]
    assert sent == block | {"text": "Hm.", "signature": "c2lnbmVk"}


@pytest.mark.parametrize("prefix", ["ollama", "ollama_chat"])
@pytest.mark.parametrize("path", ["", "/v1"])
def test_ollama_gets_its_tools_at_either_address(recorder, prefix, path):
    native = {"message": {"role": "assistant", "content": "5"}, "done": True}
    native |= {"prompt_eval_count": 99, "eval_count": 1}
    recorder.model("qwen3", in_turn(say("5") if path else Raw(200, native)))
    model = hs.Model(f"{prefix}/qwen3", recorder.url.removesuffix("/v1") + path)
    assert measure(model, WITH_TOOL).accuracy.value == 1
    assert recorder.paths[-1] == ("/v1/chat/completions" if path else "/api/chat")
    assert recorder.requests[-1]["tools"][0]["function"]["name"] == "get_price"


@pytest.mark.parametrize(
    "name", ["deepseek/r1-8b", "meta/llama-3.3", "minimax/m2", "/models/a.gguf"]
)
def test_a_servers_model_name_is_sent_whole(server, name):
    assert measure(server.model(name, in_turn(say("5")), price=None)).accuracy.value == 1


@pytest.mark.parametrize("name", ["gpt-5", "o3", "claude-opus-5-5", "us/gpt-5.5"])
def test_a_known_reasoning_model_behind_a_gateway_keeps_its_own_temperature(server, name):
    measure(server.model(name, in_turn(say("5"))))
    assert "temperature" not in server.requests[0] and server.requests[0]["max_tokens"] > 16_000


def test_only_our_default_temperature_is_dropped_for_a_server_that_refuses_it(server):
    def gateway(request):
        refusal = error(400, "Unsupported value: 'temperature' does not support 0.0.")
        return refusal if "temperature" in request else say("5")

    measured = measure(server.model("alias", gateway), limit=2)
    assert (measured.accuracy.value, len(server.requests)) == (1, 3)
    warm = hs.Harness(decoding={"temperature": 0.7})
    assert measure(server.model("alias", gateway), harness=warm).accuracy.value == 0


@pytest.mark.parametrize(
    "complaint",
    [
        "Requested token count exceeds the model's maximum context length of 4096 tokens. You "
        "requested a total of 4116 tokens: 20 tokens from the input messages and 4096 tokens for "
        "the completion.",
        "max_completion_tokens is too large: 4096.This model supports at most 2048 "
        "completion tokens.",
        "input length and `max_tokens` exceed context limit: 20 + 4096 > 4096",
    ],
)
def test_a_server_without_room_for_the_longest_reply_is_asked_for_a_shorter_one(server, complaint):
    def small(request):
        return error(400, complaint) if request["max_tokens"] > 2048 else say("5")

    assert measure(server.model("small", small)).accuracy.value == 1


@pytest.mark.parametrize(
    "complaint",
    [
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Please reduce the length of the messages or completion.",
        "Your request exceeded model token limit: 8192",
        "Range of input length should be [1, 30720]",
        "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "Prompt too long",
    ],
)
def test_a_prompt_that_is_too_long_fails_its_case_and_the_run_goes_on(server, complaint):
    def small(request):
        return error(400, complaint) if "item 1?" in text_of(request) else say("5")

    measured = measure(server.model("small", small), limit=12)
    assert [case for case, score in measured.scores.items() if not score] == ["c1"]


@pytest.mark.parametrize(
    "refusal",
    [
        error(403, 'x requires moderation on OpenRouter. Your input was flagged for "violence".'),
        error(400, "Invalid prompt: your prompt was flagged as potentially violating our policy."),
        error(400, "Input data may contain inappropriate content."),
        error(400, "Content Exists Risk"),
        error(400, "Your request was rejected as a result of our safety system."),
        say("5", finish_reason="content_filter"),
    ],
)
def test_a_moderated_case_fails_and_the_run_goes_on(server, refusal):
    def moderated(request):
        return refusal if "item 1?" in text_of(request) else say("5")

    measured = measure(server.model("small", moderated), limit=12)
    assert [case for case, score in measured.scores.items() if not score] == ["c1"]


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "network_error", "aborted"])
def test_a_reply_that_the_server_broke_off_is_asked_for_again(server, reason):
    model = server.model("m", in_turn(say("o", finish_reason=reason), say("ok")))
    assert hs.solve(hs.Task("Say ok.", []), None, "Go.", model=model) == "ok"


def test_a_long_system_prompt_that_is_always_cut_to_one_size_stops_the_run(server):
    model = server.model(
        "m", in_turn(say("no", usage={"prompt_tokens": 6000, "completion_tokens": 3}))
    )
    task = hs.Task("Refunds are given within thirty days of delivery. " * 1500, [])
    with pytest.raises(hs.Outage, match="silently truncated"):
        hs.solve(task, None, "Go.", model=model)
