import json
import re
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from deploy.serving import answer, ask, serving
from deploy.tickets import PASSWORDS, ticket_model, write_task
from scripted import Raw, Server, _Handler, call, error, in_turn, last, say, text_of

import harness_search as hs
from harness_search.cli import main

KEY, TOKEN = "sk-upstream-4f9a71c2e0", "a-token-of-24-characters"
HELLO = [{"role": "user", "content": "Hello"}]
BODIES = {
    "/chat/completions": {"model": "any", "messages": HELLO},
    "/responses": {"model": "any", "input": "Hello"},
    "/messages": {"model": "any", "messages": HELLO, "max_tokens": 50},
}


def tool(name):
    parameters = {"type": "object", "properties": {"order": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def chunk(text=None, reason=None):
    delta = {"content": text} if text else {}
    choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
    return {"id": "r", "created": 0, "model": "small", "choices": choices}


def health(client, **headers):
    return client.get(client.base_url.copy_with(path="/health"), headers=headers).json()


class Streaming(_Handler):
    """A script may give a generator of chunks as its body."""

    def reply(self, response):
        if not hasattr(response.body, "send"):
            return super().reply(response)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for one in response.body:
            self.wfile.write(f"data: {json.dumps(one)}\n\n".encode())
        return None


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UPSTREAM", KEY)
    with Server() as server:
        server.RequestHandlerClass = Streaming
        entry = f'base_url = "{server.url}"\nprice = [1, 2]\napi_key_env = "UPSTREAM"\n'
        names = {"small": "small", "large": "large", "hosted": "openrouter/small"}
        entries = (f'[{key}]\nname = "{name}"\n{entry}' for key, name in names.items())
        (tmp_path / "models.toml").write_text("".join(entries))
        yield server


@pytest.fixture
def proxy(upstream, tmp_path):
    @contextmanager
    def start(script, *arguments, harness=None, model="small"):
        upstream.model("small", script)
        if harness:
            harness.save(tmp_path / "harness")
            arguments += ("--harness", "harness")
        with serving("--model", model, *arguments, verb="proxy") as client:
            yield client

    return start


def test_with_no_harness_a_request_changes_only_in_its_model_and_key(proxy, upstream):
    body = {"model": "gpt", "messages": HELLO, "tools": [tool("refund")], "n": 2, "own": [1]}
    reply = {"id": "x", "choices": [{"message": say("Hi"), "logprobs": {}}], "own": 2}
    reply["usage"] = {"prompt_tokens": 1000, "completion_tokens": 500}
    with proxy(lambda _: Raw(200, reply)) as client:
        got = client.post("/chat/completions", json=body, headers={"Authorization": "Bearer mine"})
        counts = health(client)
    assert upstream.requests == [body | {"model": "small", "_key": f"Bearer {KEY}"}]
    assert got.json() == reply
    assert counts == {
        "status": "ok",
        "requests": 1,
        "handovers": 0,
        "outages": 0,
        "errors": 0,
        "unchanged": 0,
        "declined": 0,
        "unfamiliar": 0,
        "spent_usd": pytest.approx(0.002),
    }


@pytest.mark.parametrize(
    ("path", "model"), [*((path, "small") for path in BODIES), ("/messages", "hosted")]
)
def test_tokens_are_relayed_as_they_come_and_are_paid_for(proxy, path, model):
    was_read, in_time = threading.Event(), []

    def tokens(request):
        yield chunk("first")
        in_time.append(was_read.wait(20))
        yield chunk("second")
        yield chunk(reason="stop")
        if request["stream_options"]["include_usage"]:
            yield chunk() | {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 3}}

    with proxy(lambda r: Raw(200, tokens(r)), "--budget-usd", "1", model=model) as client:
        text = ""
        with client.stream("POST", path, json=BODIES[path] | {"stream": True}) as reply:
            for line in reply.iter_lines():
                text += line
                if "first" in line:
                    was_read.set()
        assert health(client)["spent_usd"] == pytest.approx(15e-6), text
    assert in_time == [True]
    assert "second" in text and "prompt_tokens" not in text


@pytest.mark.parametrize("path", BODIES)
def test_a_stream_that_breaks_off_ends_in_an_error_and_is_not_recorded(proxy, path, tmp_path):
    with proxy(lambda _: Raw(200, (c for c in [chunk("half")])), "--record", "log") as client:
        text = client.post(path, json=BODIES[path] | {"stream": True}).text
    assert "half" in text and "error" in text.strip().split("\n\n")[-1]
    assert (tmp_path / "log").read_text() == ""


def test_a_client_cannot_set_litellms_own_options(proxy, upstream):
    with proxy(lambda _: say("Hi"), model="hosted") as client:
        assert answer(ask(client, "Hello")) == "Hi"
        reply = ask(client, "Hello", api_base=upstream.url)
    assert reply.status_code == 400 and "api_base" in reply.text
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("harness", [None, hs.Harness()], ids=["plain", "harnessed"])
def test_a_failure_has_a_fitting_status_in_the_clients_own_shape(proxy, upstream, harness):
    failures = [
        (error(400, f"no images here, {KEY}"), 400, "no images here"),
        (error(400, "maximum context length is 8"), 400, "context"),
        (error(401, f"wrong key {KEY}"), 502, "refuses this server's key"),
        (error(429, "insufficient_quota"), 429, "quota"),
    ]
    with proxy(None, harness=harness) as client:
        for failure, status, words in failures:
            upstream.model("small", lambda _, failure=failure: failure)
            for path, body in BODIES.items():
                reply = client.post(path, json=body | {"stream": path == "/responses"})
                assert reply.status_code == status and KEY not in reply.text
                assert words in reply.json()["error"]["message"]
                assert (reply.json().get("type") == "error") == (path == "/messages")


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_of_another_api_is_fitted_to_the_server(proxy, upstream, stream):
    refusal = error(
        400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    )
    with proxy(lambda r: refusal if "max_tokens" in r else say("Fitted")) as client:
        for path in ("/messages", "/responses"):
            assert "Fitted" in client.post(path, json=BODIES[path] | {"stream": stream}).text
    assert [r.get("max_completion_tokens") for r in upstream.requests] == [None, 50, None]
    assert not any("temperature" in request for request in upstream.requests)


def test_an_outage_is_an_error_that_may_be_retried_and_costs_nothing(proxy, upstream):
    with proxy(in_turn(error(503), say("Back"))) as client:
        down = ask(client, "Hello")
        assert (down.status_code, health(client)["spent_usd"]) == (502, 0)
        assert "X-Should-Retry" not in down.headers and upstream.url not in down.text
        assert answer(ask(client, "Hello")) == "Back"


def test_a_turn_with_no_answer_is_an_error(proxy):
    with proxy(lambda _: say(""), harness=hs.Harness()) as client:
        reply = ask(client, "Hello")
    assert reply.status_code == 422 and "no_reply" in reply.text


def test_the_budget_stops_requests_that_are_passed_on(proxy, upstream):
    costly = say("Hi", usage={"prompt_tokens": 10, "completion_tokens": 400})
    with proxy(lambda _: costly, "--budget-usd", "0.003") as client:
        statuses = [ask(client, "Hello", max_tokens=400).status_code for _ in range(3)]
    assert statuses == [200, 200, 429] and upstream.billed_usd <= 0.003


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/chat/completions", {}),
        ("/chat/completions", {"max_tokens": None, "stream": True}),
        ("/chat/completions", {"max_tokens": 4000, "max_completion_tokens": 1}),
        ("/responses", {}),
    ],
)
def test_the_budget_holds_however_long_the_model_would_go_on(proxy, upstream, path, fields):
    def script(request):
        tokens = request.get("max_tokens") or 100_000
        return say("On", usage={"prompt_tokens": 10, "completion_tokens": tokens})

    with proxy(script, "--budget-usd", "0.02") as client:
        statuses = [client.post(path, json=BODIES[path] | fields).status_code for _ in range(3)]
        assert ask(client, "Hello", max_tokens=-1).status_code == 400
    assert statuses == [200, 200, 429] and upstream.billed_usd <= 0.02


@pytest.mark.parametrize("stream", [False, True])
def test_the_limit_that_a_budget_adds_is_fitted_to_the_server(proxy, upstream, stream):
    def script(request):
        if "max_tokens" in request:
            return error(400, "Unsupported: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if request["max_completion_tokens"] > 2048:
            return error(400, "maximum context length is 4096, with 4096 in the completion")
        return say("Fitted")

    with proxy(script, "--budget-usd", "1") as client:
        assert "Fitted" in ask(client, "Hello", stream=stream).text
        assert ask(client, "Hello", max_tokens=9, stream=stream).status_code == 400
    assert [r.get("max_completion_tokens") for r in upstream.requests] == [None, 4096, 2048, None]


def test_the_budget_allows_for_a_server_that_ignores_the_limit(proxy, upstream):
    costly = say("Hi", usage={"prompt_tokens": 10, "completion_tokens": 4000})
    with proxy(lambda _: costly, "--budget-usd", "0.02") as client, ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: ask(client, "Hello", max_tokens=5), range(4)))
    assert sorted(reply.status_code for reply in replies) == [200, 200, 429, 429]
    assert upstream.billed_usd <= 0.02


def test_under_a_budget_a_broken_stream_counts_as_the_most_it_could_cost(proxy):
    with proxy(lambda _: Raw(200, (c for c in [chunk("half")])), "--budget-usd", "1") as client:
        ask(client, "Hello", stream=True, max_tokens=1000)
        assert health(client)["spent_usd"] > 1000 * 2e-6


def test_guards_take_either_form_of_key_and_answer_in_the_clients_shape(proxy, monkeypatch):
    monkeypatch.setenv("HARNESS_SEARCH_TOKEN", TOKEN)
    body, key = BODIES["/messages"], {"x-api-key": TOKEN}
    with proxy(lambda _: say("Hi"), "--max-bytes", "300") as client:
        assert client.post("/messages", json=body, headers=key).status_code == 200
        wrong = client.post("/messages", json=body, headers={"x-api-key": "wrong"})
        large = client.post("/messages", json=body | {"system": "x" * 300}, headers=key)
        for path in BODIES:
            assert client.post(path, json=[], headers=key).status_code == 400
        assert "/v1/messages" in client.post("/v1/messages", json=body, headers=key).text
        assert "error" in health(client)
        assert health(client, **key)["requests"] == 1
    assert (wrong.status_code, wrong.json()["type"]) == (401, "error")
    assert (large.status_code, large.json()["type"]) == (413, "error")


def test_the_record_is_private_holds_no_key_and_mends_a_torn_line(proxy, tmp_path):
    log, mine = tmp_path / "logs.jsonl", "sk-client-77d01b3a"
    with proxy(lambda _: call("refund", order="A1"), "--record", log.name) as client:
        key = {"Authorization": f"Bearer {mine}"}
        ask(client, f"Use {KEY} or {mine}", key, tools=[tool("refund")], stream=True)
        line = log.read_text()  # it is there while the proxy runs
    log.write_text(line + line[:40])
    with proxy(lambda _: say("Hi"), "--record", log.name) as client:
        client.post("/messages", json=BODIES["/messages"])
    first, second = map(json.loads, log.read_text().splitlines())
    assert first["messages"][0]["content"] == "Use [key] or [key]"
    assert first["messages"][1]["tool_calls"][0]["function"]["name"] == "refund"
    assert first["tools"] == [tool("refund")]
    assert second["messages"] == [*HELLO, {"role": "assistant", "content": "Hi"}]
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_another_file_is_not_recorded_into(upstream, tmp_path, capsys):
    before = (tmp_path / "models.toml").read_text()
    assert main(["proxy", "--model", "small", "--record", "models.toml"]) == 1
    assert "name a new file" in capsys.readouterr().err
    assert (tmp_path / "models.toml").read_text() == before


def test_the_fallback_takes_over_a_step_and_is_counted(proxy, upstream):
    upstream.model("large", lambda _: say("From the large one"))
    script = in_turn(say("Sure"), say("Cut", finish_reason="length"))
    with proxy(script, "--fallback", "large", harness=hs.Harness()) as client:
        sure, unsure = ask(client, "Hello"), ask(client, "Hello")
        counts = health(client)
    assert (answer(sure), answer(unsure)) == ("Sure", "From the large one")
    assert "X-Handover" in unsure.headers and "X-Handover" not in sure.headers
    assert (counts["requests"], counts["handovers"], counts["unchanged"]) == (2, 1, 0)
    assert counts["spent_usd"] == pytest.approx(upstream.billed_usd)


def converse(client, messages, writes, steps=10):
    """An agent's loop, whose one tool writes."""
    for _ in range(steps):
        body = {"messages": messages, "tools": [tool("refund")]}
        reply = client.post("/chat/completions", json=body)
        assert reply.status_code == 200, reply.text
        messages.append(message := reply.json()["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        for one in message["tool_calls"]:
            writes.append(order := json.loads(one["function"]["arguments"])["order"])
            messages.append({"role": "tool", "tool_call_id": one["id"], "content": f"paid {order}"})
    return None


def test_conversations_at_once_are_not_crossed(proxy):
    everyone = threading.Barrier(count := 24)

    def script(request):
        everyone.wait(30)
        is_done = request["messages"][-1]["role"] == "tool"
        return say(last(request)) if is_done else call("refund", order=last(request))

    with proxy(script, harness=hs.Harness()) as client, ThreadPoolExecutor(count) as pool:
        starts = ([{"role": "user", "content": f"A{n}"}] for n in range(count))
        answers = list(pool.map(lambda messages: converse(client, messages, []), starts))
    assert answers == [f"paid A{n}" for n in range(count)]


REFUND_BOTH = '''
def refund_both() -> str:
    """Refund the two orders."""
    return " and ".join([call_tool("refund", order=order) for order in ("A1", "A2")])
'''


@pytest.mark.parametrize("first", [call("refund_both"), call("refund", order="A1")])
def test_a_restart_at_every_step_repeats_no_write(proxy, first):
    def script(request):
        if request["messages"][-1]["role"] != "tool":
            return first
        return say(last(request)) if "A2" in last(request) else call("refund", order="A2")

    harness = hs.Harness(code={"tools": {"refund_both": REFUND_BOTH}})
    messages, writes = list(HELLO), []
    for _ in range(3):
        with proxy(script, harness=harness) as client:
            said = converse(client, messages, writes, steps=1)
    assert writes == ["A1", "A2"] and said.endswith("paid A2")


def test_a_request_that_was_not_searched_for_goes_unchanged_to_the_fallback(proxy, upstream):
    upstream.model("large", lambda _: say("A title"))
    harness = hs.Harness(rules=["Be exact."], tools={"allow": ["refund"]})
    with proxy(lambda _: say("Done"), "--fallback", "large", harness=harness) as client:
        assert answer(ask(client, "Hello", tools=[tool("refund")])) == "Done"
        assert answer(ask(client, "Hello")) == "A title"
        counts = health(client)
    assert "Be exact." in upstream.requests[0]["messages"][0]["content"]
    assert upstream.requests[1] == {"messages": HELLO, "model": "large", "_key": f"Bearer {KEY}"}
    assert (counts["requests"], counts["handovers"], counts["unchanged"]) == (2, 0, 1)


def test_a_recorded_step_is_the_same_request_in_eval_as_through_the_proxy(proxy, upstream):
    def script(request):
        is_done = request["messages"][-1]["role"] == "tool"
        return say("Done") if is_done else call("refund", order=last(request))

    def asked():
        """What was sent since the last time, with the calls' ids left out."""
        texts = [json.dumps(request, sort_keys=True) for request in upstream.requests]
        upstream.requests.clear()
        return {re.sub(r'id": "\w+"', "", text) for text in texts}

    def hold_conversations(client):
        for order in ("A1", "B2", "C3"):
            rules = {"role": "system", "content": "Refund orders."}
            converse(client, [rules, {"role": "user", "content": order}], [])

    with proxy(script, "--record", "logs.jsonl") as client:
        hold_conversations(client)
    asked()
    with proxy(script, harness=hs.Harness(rules=["Be exact."])) as client:
        hold_conversations(client)
    served = asked()
    measured = hs.evaluate("logs.jsonl", model="small", harness="harness", split="all")
    assert measured.accuracy == 1 and asked() == served and len(served) == 6


@pytest.mark.parametrize("searched", [False, True])
def test_eval_and_the_proxy_replace_the_same_system_prompts(proxy, upstream, tmp_path, searched):
    def script(request):
        return say("Late.") if last(request) == "late" else call("find", order="A1")

    hs.Harness(prompt="Ours.").save(tmp_path / "mine")
    if searched:
        record = {"system_prompts": ["Help Ann."], "tools": ["find"]}
        (tmp_path / "mine/searched_for.json").write_text(json.dumps(record))
    with proxy(script, "--harness", "mine", "--record", "logs.jsonl") as client:
        for number, name in enumerate(["Ann", "Ann", "Bo"]):
            messages = [{"role": "system", "content": f"Help {name}."}]
            messages.append({"role": "user", "content": f"Order {number}?"})
            body = {"model": "any", "messages": messages, "tools": [tool("find")]}
            message = client.post("/chat/completions", json=body).json()["choices"][0]["message"]
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"]}
            messages += [message, result | {"content": "late"}]
            client.post("/chat/completions", json=body)
    live, upstream.requests = upstream.requests, []
    log = tmp_path / "logs.jsonl"
    log.write_text(log.read_text().replace(', "harnessed": true', ""))
    hs.evaluate("logs.jsonl", "mine", model="small", split="all", run_dir="run")
    assert sorted(map(json.dumps, upstream.requests)) == sorted(map(json.dumps, live))
    assert live[0]["messages"][0]["content"] == ("Ours." if searched else "Ours.\n\nHelp Ann.")


def test_a_registrys_shadow_and_new_version_reach_a_running_proxy(proxy, upstream, tmp_path):
    upstream.model("small", ticket_model)
    task, settings = write_task(tmp_path), {"options": {"tests": 12}, "alpha": 0.4}
    loaded = hs.load_task(task)
    tools = [tool(name) for name in loaded.specs]
    with (
        hs.Registry.create("registry", task, "small", user="olga", **settings) as olga,
        hs.Registry("registry", "pat") as pat,
        proxy(ticket_model, "--registry", "registry") as client,
    ):
        olga.grant("pat", "proposer")
        version = pat.learn(*PASSWORDS).id
        assert pat.gate(version).passed
        olga.shadow(version)
        shadowed = threading.Event()

        def script(request):
            if PASSWORDS[2] in text_of(request):
                shadowed.set()
            return ticket_model(request)

        upstream.model("small", script)
        before = ask(client, "T1: my password is lost", tools=tools)
        assert shadowed.wait(20)
        olga.approve(version)
        after = ask(client, "T1: my password is lost", tools=tools)
    assert (before.headers["X-Harness"], answer(before)) == ("v1", "unsure")
    assert (after.headers["X-Harness"], answer(after)) == ("v2", "accounts")


PROGRAM = """
import harness_search as hs

def agent(request, base_url, api_key):
    return request

cases = [hs.Case(f"c{n}", f"A{n}", "paid") for n in range(40)]
task = hs.Task(instructions="Refund orders.", cases=cases, agent=agent)
"""


def test_a_registry_for_a_program_applies_to_the_programs_own_tools(proxy, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    with (
        hs.Registry.create("registry", "program.py", "small", user="olga"),
        proxy(lambda _: say("Done"), "--registry", "registry") as client,
    ):
        assert ask(client, "A1", tools=[tool("refund")]).headers["X-Harness"] == "v1"
