"""A server drops no part of a request in silence, acts once, and spends within a limit."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import openai
import pytest
from deploy.serving import answer, ask, serving
from scripted import call, error, finish, in_turn, last, say

import harness_search as hs
from harness_search.cli import main

TASK = '''
from dataclasses import replace
from pathlib import Path
import harness_search as hs

@hs.tool(side_effects=True)
def refund(state, order_id: str) -> str:
    """Refund an order."""
    with Path("refunds").open("a") as file:
        print(order_id, file=file)
    return f"Refunded for {state}."

def setup(case):
    yield case.data.get("tenant", "nobody")
    with Path("ended").open("a") as file:
        print(case.id, file=file)

task = hs.Task("Handle the request.", [], [refund], setup=setup)
'''
REQUEST = "Refund A1."
KEY, RETRY = {"Idempotency-Key": "one"}, {"X-Stainless-Retry-Count": "1"}
COSTLY = {"prompt_tokens": 1_000_000, "completion_tokens": 0}  # a dollar


def refunder(request):
    if request["messages"][-1]["role"] == "tool":
        return finish(last(request))
    return call("refund", order_id="A1")


def lines(name):
    return Path(name).read_text().split() if Path(name).exists() else []


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def serve(server, in_tmp):
    Path("task.py").write_text(TASK)
    with ExitStack() as opened:

        def start(*flags, script=refunder):
            server.model("small", script)
            model = ["--model", "small", "--base-url", server.url, "--price", "1,2"]
            return opened.enter_context(serving("task.py", *model, *flags))

        yield start


class Held:
    """A script that holds back its reply to the n-th request until it is released."""

    def __init__(self, number, script=refunder):
        self.reached, self.released = threading.Event(), threading.Event()
        self._left, self._script = number, script

    def __call__(self, request):
        self._left -= 1
        if not self._left:
            self.reached.set()
            self.released.wait(20)
        return self._script(request)


@contextmanager
def leaving_client(client):
    """Sends the request, and hangs up at the end of the block."""
    body = client.build_request("POST", "/", json={"messages": [_said("user", REQUEST)]}).content
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(head.encode() + body)
        yield
    for _ in range(2):  # by the second reply, the server has seen it go
        client.get("/models")


def _said(role, content):
    return {"role": role, "content": content}


def test_what_would_be_dropped_is_refused_before_anything_acts(serve, server):
    client, user = serve(), _said("user", REQUEST)
    for earlier in (
        [_said("system", [{"type": "image_url"}])],
        [_said("assistant", None) | call("refund", order="A1")],
        [_said("tool", "Verified.") | {"tool_call_id": "a"}],
    ):
        reply = ask(client, "", messages=[*earlier, user])
        assert reply.status_code == 400 and "takes only the text" in reply.text
    for name, value in {
        "tools": [{"type": "function", "function": {"name": "ask_a_person"}}],
        "functions": [{"name": "ask_a_person"}],
        "tool_choice": "none",
        "response_format": {"type": "json_object"},
        "stop": ["\n"],
        "logprobs": True,
        "web_search_options": {},
        "system": "NEVER refund.",
    }.items():
        reply = ask(client, REQUEST, **{name: value})
        assert reply.status_code == 400 and f"cannot honour {name}" in reply.text
    assert not server.requests and not lines("refunds")


@pytest.mark.parametrize("prompt", [None, "Be brief."])
def test_history_and_system_messages_reach_the_model(serve, server, prompt):
    hs.Harness(prompt=prompt).save(Path("harness"))
    client = serve("--harness", "harness", script=lambda _: finish())
    rules = [
        _said("system", "NEVER refund."),
        _said("developer", [{"type": "text", "text": "Hm."}]),
    ]
    turns = [_said("user", "Only under $5."), _said("assistant", "Noted."), _said("user", REQUEST)]
    key = {"Idempotency-Key": "one"}
    assert answer(ask(client, "", key, messages=rules + turns)) == "done"
    system, *others = server.requests[0]["messages"]
    assert system["content"].startswith(
        f"{prompt or 'Handle the request.'}\n\nNEVER refund.\n\nHm."
    )
    assert others == turns
    assert ask(client, REQUEST, key).status_code == 422  # another history is another request
    counts = client.get(client.base_url.copy_with(path="/health")).json()
    assert (counts["requests"], counts["spent_usd"]) == (2, pytest.approx(server.billed_usd))


@pytest.mark.parametrize("prompt", [None, "Be brief."])
def test_a_cases_system_messages_are_measured_as_they_are_served(serve, server, prompt):
    hs.Harness(prompt=prompt, rules=["Be exact."]).save(Path("harness"))
    messages = [_said("system", "NEVER refund.\n"), _said("user", REQUEST)]
    ask(serve("--harness", "harness", script=lambda _: finish()), "", messages=messages)
    case = hs.Case("one", REQUEST, "done", messages=messages)
    task = replace(hs.load_task("task.py"), cases=[case])
    hs.evaluate(task, "harness", model="small", base_url=server.url, split="all")
    served, measured = (request["messages"] for request in server.requests)
    assert served == measured and "NEVER refund." in served[0]["content"]


def test_what_loses_nothing_is_answered(serve):
    messages = [_said("system", " Handle the\nrequest."), _said("system", ""), _said("user", "Go.")]
    empty = {"tools": [], "stop": None, "logprobs": False, "response_format": {"type": "text"}}
    reply = ask(serve(), "", messages=messages, temperature=0, max_tokens=5, **empty)
    assert answer(reply) == "Refunded for nobody."
    assert reply.headers["X-Ignored-Fields"] == "max_tokens, temperature"


def test_metadata_reaches_setup_only_if_the_owner_asks(serve):
    refused = ask(serve(), REQUEST, metadata={"tenant": "acme"})
    assert refused.status_code == 400 and "--accept-metadata" in refused.text
    accepted = ask(serve("--accept-metadata"), REQUEST, metadata={"tenant": "acme"})
    assert answer(accepted) == "Refunded for acme." and lines("refunds") == ["A1"]


@pytest.mark.parametrize(
    ("script", "step", "refunds"),
    [
        (refunder, 1, 0),
        (in_turn(call("refund", order_id="A1"), say("")), 2, 1),
        (in_turn(error(500)), 1, 0),
    ],
    ids=["no tool", "no further step", "no further attempt"],
)
def test_a_case_whose_client_has_gone_makes_no_further_call(serve, server, script, step, refunds):
    held = Held(step, script)
    client = serve("--max-concurrent", "1", script=held)
    with leaving_client(client):
        assert held.reached.wait(20)
    assert ask(client, "Another.").status_code == 429  # so the first is no longer kept for a retry
    held.released.set()
    eventually(lambda: lines("ended"))
    assert (len(server.requests), len(lines("refunds"))) == (step, refunds)


def test_a_retry_takes_up_the_case_that_its_client_left(serve, server):
    held = Held(1)
    client = serve(script=held)
    with leaving_client(client):
        assert held.reached.wait(20)
    held.released.set()
    assert answer(ask(client, REQUEST, RETRY)) == "Refunded for nobody."
    assert (len(server.requests), lines("refunds")) == (2, ["A1"])


def test_a_case_that_was_stopped_after_it_acted_is_not_run_again(serve):
    held = Held(2, in_turn(call("refund", order_id="A1")))
    client = serve("--max-concurrent", "1", script=held)
    with leaving_client(client):
        assert held.reached.wait(20)
    assert ask(client, "Another.").status_code == 429
    held.released.set()
    eventually(lambda: lines("ended"))
    reply = ask(client, REQUEST, RETRY)
    assert (reply.status_code, reply.headers["X-Should-Retry"]) == (409, "false")
    assert lines("refunds") == ["A1"]


def test_the_official_client_times_out_and_retries_for_one_refund(serve):
    held = Held(2)
    client = serve(script=held)

    def release_on_retry(request):
        if request.headers["X-Stainless-Retry-Count"] != "0":
            assert held.reached.wait(20)
            held.released.set()

    client.event_hooks["request"].append(release_on_retry)
    patient = {"timeout": 0.3, "max_retries": 6, "http_client": client}
    chat = openai.OpenAI(base_url=str(client.base_url), api_key="none", **patient).chat
    reply = chat.completions.create(model="any", messages=[_said("user", REQUEST)])
    assert reply.choices[0].message.content == "Refunded for nobody."
    assert lines("refunds") == ["A1"]


def test_a_marked_repeat_acts_once_and_an_unmarked_one_is_a_new_case(serve):
    client = serve()
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: ask(client, REQUEST, KEY), range(4)))
    replies.append(ask(client, REQUEST, KEY))
    assert len({reply.json()["id"] for reply in replies}) == 1 and len(lines("refunds")) == 1
    assert "Refunded" in ask(client, REQUEST, KEY, stream=True).text
    assert ask(client, "Refund A2.", KEY).status_code == 422
    ids = [ask(client, REQUEST, headers).json()["id"] for headers in (None, None, RETRY)]
    assert ids[0] != ids[1] == ids[2] and len(lines("refunds")) == 3


def test_a_failure_is_tried_again_only_if_the_case_had_not_acted(serve):
    client = serve(script=in_turn(error(401), call("refund", order_id="A1"), error(401), finish()))
    assert [ask(client, REQUEST, KEY).status_code for _ in range(3)] == [502] * 3
    assert lines("refunds") == ["A1"]


def spender():
    """Costs a dollar a step, and never ends."""
    orders = iter(range(1000))
    return lambda _: call("refund", order_id=f"A{next(orders)}") | {"usage": COSTLY}


def test_each_request_is_capped_and_the_server_outlives_the_default_budget(serve, server):
    client = serve(script=spender())
    for number in range(1, 6):
        reply = ask(client, REQUEST)
        assert reply.status_code == 429 and "--max-request-usd" in reply.text
        assert server.billed_usd == pytest.approx(5 * number)
    server.model("small", refunder)
    assert answer(ask(client, REQUEST)) == "Refunded for nobody."


def test_run_and_solve_cap_a_priced_model_beside_an_unpriced_one(server, in_tmp, capfd):
    Path("task.py").write_text(TASK)
    small = server.model("small", in_turn(say("")), price=None)
    large = server.model("large", spender())
    with pytest.raises(hs.BudgetExhausted, match=r"budget of \$20"):
        hs.solve("task.py", None, REQUEST, model=small, fallback=large, threshold=1)
    assert 15 < server.billed_usd < 20.01
    model = ["--model", "large", "--base-url", server.url, "--price", "1,2"]
    assert main(["run", "task.py", REQUEST, *model, "--json"]) == 1
    assert 15 < json.loads(capfd.readouterr().out)["spent_usd"] <= 20
