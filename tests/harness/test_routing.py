"""A router narrows a step or decides it, and leaves to the model what its bank does not cover."""

import json
from pathlib import Path

import pytest
from deploy.serving import serving
from harness.solved import NAMES, PAY, answers, assistant, calls, function, made, payments, user
from pydantic import BaseModel
from scripted import call, finish, in_turn, say, tool_names

import harness_search as hs
from harness_search.cli import main
from harness_search.harness.bank import Bank, SolvedStep

pytestmark = pytest.mark.usefixtures("in_tmp")

TOPICS = {"billing": "the invoice is wrong", "shipping": "my parcel is late"}
TICKETS = [
    answers([user(f"{name}: {text}")], team) for name in NAMES for team, text in TOPICS.items()
]
TEAMS = Bank(steps=TICKETS, labels=[*TOPICS])
ALWAYS = {"router": {"decide_above": 0}, "arguments": {"decide_above": 0}}
SEND = "Send $1,300 to Zoe please"


@pytest.fixture
def solve(server):
    def run(harness, request, *replies, task=None, **options):
        cases = [{"input": "Hi", "expected": "billing"}]
        model = server.model("small", in_turn(*replies, say("unscripted")))
        task = hs.Task("Help.", cases, **task or {})
        return hs.solve(task, hs.Harness(**harness), request, model=model, **options)

    return run


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(to: str, amount: int) -> str:
        """Send money."""
        paid.append((to, amount))
        return "sent"

    return hs.tool(pay, side_effects=True)


@pytest.fixture
def proxy(server):
    def step(harness, reply, messages, tools=(PAY,), **fields):
        server.model("small", lambda _: reply)
        hs.Harness(**harness).save("h")
        flags = ["--model", "small", "--base-url", server.url, "--harness", "h"]
        with serving(*flags, verb="proxy") as client:
            body = {"model": "any", "messages": messages, "tools": list(tools)} | fields
            return client.post("/chat/completions", json=body).json()["choices"][0]["message"]

    return step


def choices_in(request):
    schema = request.get("response_format", {}).get("json_schema", {}).get("schema")
    return schema and schema["properties"]["answer"].get("enum")


def test_a_sure_router_answers_with_no_model(solve, server):
    assert (
        solve({"bank": TEAMS, "router": {"decide_above": 0.6}}, "Al: my parcel is late")
        == "shipping"
    )
    assert not server.requests


def test_an_unsure_router_has_the_model_choose_among_the_likeliest(solve, server):
    other = [answers([user(f"{name} forgot a password")], "login") for name in NAMES]
    bank = Bank(steps=TICKETS + other, labels=[*TOPICS, "login"])
    harness = {"bank": bank, "router": {"decide_above": None, "shortlist": 2}}
    reply = say('{"answer": "billing"}')
    assert solve(harness, "Ada: my parcel is late, the invoice is wrong", reply) == "billing"
    assert sorted(choices_in(server.requests[0])) == [*TOPICS]


@pytest.mark.parametrize(
    "harness",
    [
        {"bank": Bank(steps=TICKETS, labels=[*TOPICS, "fraud"]), "router": {"decide_above": 0}},
        {"bank": TEAMS, "router": {"decide_above": 0.1}},
        {
            "bank": TEAMS,
            "router": {"decide_above": 0},
            "decoding": {"answer_choices": [*TOPICS, "fraud"]},
        },
        {"bank": Bank(steps=TICKETS[::2], labels=["billing"]), "router": {"decide_above": 0}},
    ],
)
def test_a_request_unlike_any_solved_one_can_get_a_label_that_none_has(solve, server, harness):
    assert solve(harness, "Al: the invoice is wrong") == "billing" and not server.requests
    assert solve(harness, "Someone stole my card", say("fraud")) == "fraud"
    assert "fraud" in (choices_in(server.requests[0]) or ["fraud"])


def test_a_label_that_the_answer_choices_forbid_is_not_given(solve):
    harness = {"bank": TEAMS, **ALWAYS, "decoding": {"answer_choices": ["billing", "other"]}}
    assert solve(harness, "Al: my parcel is late", say('{"answer": "other"}')) == "other"


def test_a_sure_call_is_made_once_and_the_model_only_reports_it(solve, server, pay, paid):
    harness = {"bank": payments(), **ALWAYS}
    assert solve(harness, SEND, finish("Sent."), task={"tools": [pay]}) == "Sent."
    assert paid == [("Zoe", 1300)] and list(map(tool_names, server.requests)) == [["finish"]]


@pytest.mark.parametrize("after", [[], made("pay", "sent", to="Al", amount=5)])
def test_a_router_never_makes_a_write_twice_in_a_turn(solve, pay, paid, after):
    firsts = [step for step in payments().steps if step.calls]
    again = [step.model_copy(update={"messages": (*step.messages, *after)}) for step in firsts]
    solve({"bank": Bank(steps=firsts + again), **ALWAYS}, SEND, finish(), task={"tools": [pay]})
    assert paid == [("Zoe", 1300)]


def test_only_the_model_repeats_the_last_write_in_a_later_turn(proxy):
    before = [user(SEND), *made("pay", "sent", to="Zoe", amount=1300), assistant("It is sent.")]
    reply = proxy({"bank": payments(), **ALWAYS}, say("Again?"), [*before, user(SEND)])
    assert reply["content"] == "Again?"


def test_a_write_that_no_solved_step_makes_is_always_offered(solve, server, pay, paid):
    harness, request = {"bank": TEAMS, **ALWAYS}, "Al: the invoice is wrong"
    solve(harness, request, call("pay", to="Al", amount=5), finish(), task={"tools": [pay]})
    assert paid == [("Al", 5)] and tool_names(server.requests[0]) == ["pay", "finish"]


def test_the_second_of_two_writes_in_a_step_is_not_skipped(proxy, server):
    two = [{"name": "pay", "arguments": {"to": name, "amount": 5}} for name in NAMES[:2]]
    both = SolvedStep(messages=[user("Send $5 to Ada and Bo Chen please")], calls=two)
    harness = {"bank": Bank(steps=[*payments().steps, both]), **ALWAYS}
    asked = [user("Send $9 to Al and Zoe please"), *made("pay", "sent", to="Al", amount=9)]
    assert proxy(harness, call("pay", to="Zoe", amount=9), asked)["tool_calls"]
    assert "tool_choice" not in server.requests[0] and tool_names(server.requests[0]) == ["pay"]


def test_a_write_that_needs_agreement_is_left_to_the_model(proxy, server):
    hooks = {"ask": {"kind": "confirm", "tools": ["pay"]}}
    reply = proxy({"bank": payments(), **ALWAYS, "hooks": hooks}, say("Shall I?"), [user(SEND)])
    assert reply["content"] == "Shall I?" and "tool_choice" not in server.requests[0]
    assert len(server.requests[0]["messages"]) == 1


def test_a_stage_comes_before_the_router(solve, server, pay, paid):
    look = hs.tool(lambda: "fine", name="look", side_effects=False)
    stages = [{"tools": ["look"], "until": ["look"]}, {"tools": ["pay", "finish"]}]
    harness = {"bank": payments(), **ALWAYS, "tools": {"stages": stages}}
    solve(harness, SEND, call("look"), finish(), task={"tools": [pay, look]})
    assert tool_names(server.requests[0]) == ["look"] and not paid


def test_a_generated_tool_stays_on_offer(solve, server, pay):
    code = {"tools": {"rate": 'def rate() -> str:\n    """The rate."""\n    return "1.1"\n'}}
    solve({"bank": payments(), **ALWAYS, "code": code}, SEND, say("No."), task={"tools": [pay]})
    assert tool_names(server.requests[0])[:2] == ["pay", "rate"]


def test_an_answer_keeps_the_tasks_output_type(solve, pay):
    class Receipt(BaseModel):
        sent: bool

    replies, task = [finish("Sent."), finish({"sent": True})], {"tools": [pay], "output": Receipt}
    answer = solve({"bank": payments(), **ALWAYS}, SEND, *replies, task=task)
    assert json.loads(answer) == {"sent": True}


@pytest.mark.parametrize("choice", ["none", {"type": "function", "function": {"name": "look"}}])
def test_a_clients_tool_choice_overrules_the_router(proxy, server, choice):
    tools = [PAY, function("look")]
    proxy({"bank": payments(), **ALWAYS}, call("look"), [user(SEND)], tools, tool_choice=choice)
    assert server.requests[0]["tool_choice"] == choice


def test_a_request_with_an_image_is_left_to_the_model(proxy):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    asked = user([{"type": "text", "text": SEND}, image])
    assert proxy({"bank": payments(), **ALWAYS}, say("Blurry."), [asked])["content"] == "Blurry."


def test_the_fallback_gets_what_the_router_doubts_with_the_whole_offer(solve, server):
    harness = {"bank": TEAMS, "router": {"decide_above": 0}, "similar": {}}
    options = {"fallback": server.model("large", lambda _: say("both")), "threshold": 0.9}
    assert solve(harness, "Al: my parcel is late", **options) == "shipping"
    assert solve(harness, "my parcel is late, the invoice is wrong", **options) == "both"
    (request,) = server.requests
    assert len(request["messages"]) == 2 and not choices_in(request)


def test_a_replayed_log_and_the_proxy_send_the_same_requests(proxy, server):
    said = [user(SEND), *made("pay", "sent", to="Zoe", amount=1300), assistant("It is sent.")]
    log = {"messages": [{"role": "system", "content": "Help."}, *said], "tools": [PAY]}
    Path("log.jsonl").write_text(json.dumps(log))
    harness = {"bank": payments(), "router": {}, "similar": {"count": 2}}
    harness["arguments"] = {"decide_above": None, "shortlist": 2}
    proxy(harness, call("pay", to="Zoe", amount=1300), log["messages"][:2])
    proxy(harness, say("Sent."), log["messages"][:4])
    served, server.requests = server.requests, []
    flags = ["--model", "small", "--base-url", server.url, "--harness", "h", "--workers", "1"]
    assert main(["eval", "log.jsonl", "--split", "all", *flags]) == 0
    assert [request["tool_choice"] for request in served] == ["required", "none"]
    assert server.requests in (served, served[::-1])


def test_a_tool_without_parameters_is_called_with_no_model(proxy, server):
    steps = [calls([user(f"{name} here, what time is it")], "clock") for name in NAMES]
    harness = {"bank": Bank(steps=steps + TICKETS), **ALWAYS}
    reply = proxy(harness, say("?"), [user("Al here, what time is it")], [function("clock")])
    assert reply["tool_calls"][0]["function"]["name"] == "clock" and not server.requests
