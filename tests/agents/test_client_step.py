"""A harness in an agent that is not ours, which sends whole requests and runs its own tools."""

import json
from functools import partial

import pytest
from scripted import Server, call, error, in_turn, say, together, tool_names

import harness_search as hs
from harness_search.agents.client_apis.protocol import ClientRequest
from harness_search.agents.client_step import logged_step, step_for
from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Reply, Request
from harness_search.models.ledger import Ledger
from harness_search.models.usage import Usage
from harness_search.models.wire import text_tools
from harness_search.runs.journal import Journal
from harness_search.tools.toolset import ToolSpec

PROMPT = "You help the customers of a shop. Today is Monday."
SEARCHED = SearchedFor(system_prompts=(PROMPT,), tools=("find", "refund"))
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2_000_000}}
CONFIRM = {"hooks": {"h": {"kind": "confirm", "tools": ["refund"]}}}
BOTH = '''
def both() -> str:
    """Find and refund."""
    return call_tool("find", id="A1") + " and " + call_tool("refund", id="A1")
'''
HELPER = {"description": "Helps.", "prompt": "Do it.", "tools": ["find", "refund"]}


def specs(*names):
    return {name: ToolSpec(name, "A tool.", {"type": "object"}) for name in names}


def tools(*names):
    return [{"type": "function", "function": s.as_function()} for s in specs(*names).values()]


def user(content):
    return {"role": "user", "content": content}


class Agent:
    def __init__(self, harness, script, *, record=None, restarts=False, prompt=PROMPT, **settings):
        self.messages = [{"role": "system", "content": prompt}] if prompt else []
        self.tools, self.settings = tools("find", "refund"), settings
        self.requests, self.steps = [], []
        self.new_model = partial(
            HarnessedModel, hs.Harness(**harness), self._ask, max_steps=9, searched_for=record
        )
        self._model, self._script, self._restarts = self.new_model(), script, restarts

    def step(self):
        model = self.new_model() if self._restarts else self._model
        return step_for(model, ClientRequest(self.messages[:], self.tools, self.settings))

    def say(self, text):
        self.messages.append(user(text))
        while step := self.step():
            self.messages.append(step.message)
            if step.trajectory:
                return step.message["content"]
            self.steps.append([one["function"]["name"] for one in step.message["tool_calls"]])
            for one, name in zip(step.message["tool_calls"], self.steps[-1], strict=True):
                self.messages.append({"role": "tool", "tool_call_id": one["id"], "content": name})
        return None

    def _ask(self, request):
        self.requests.append(request)
        message = dict(self._script(request))
        cut_off = message.pop("cut_off", False)
        calls = [{"id": f"m{n}"} | one for n, one in enumerate(message.get("tool_calls", ()))]
        return Reply({"role": "assistant"} | message | {"tool_calls": calls}, Usage(1), cut_off)


def test_the_empty_harness_sends_what_the_client_sent():
    settings = {"seed": 1, "max_tokens": 9, "response_format": {"type": "json_object"}}
    agent = Agent({}, lambda _: say("{}"), prompt=None, **settings)
    made = {"role": "assistant", "content": "A moment.", **call("find")}
    made["tool_calls"][0]["id"] = "theirs"
    result = {"role": "tool", "tool_call_id": "theirs", "content": [IMAGE]}
    agent.messages += [user([IMAGE]), made, result, {"role": "system", "content": "Be brief."}]
    assert agent.step().usage.calls == 1
    assert agent.requests == [Request(agent.messages, agent.tools, settings)]


@pytest.mark.parametrize(
    ("record", "prompt", "sent"),
    [
        (SEARCHED, PROMPT + "\n", "Ours."),
        (SEARCHED, "Today is Friday.", "Ours.\n\nToday is Friday."),
        (None, PROMPT, f"Ours.\n\n{PROMPT}"),
    ],
)
def test_only_the_prompt_that_was_searched_is_replaced(record, prompt, sent):
    agent = Agent({"prompt": "Ours."}, lambda _: say("Hi."), record=record, prompt=prompt)
    agent.say("Hello.")
    assert agent.requests[0].messages[0]["content"] == sent


@pytest.mark.parametrize(
    ("searched", "prompt", "offered", "applies"),
    [
        (["find", "refund"], "Other.", ["refund", "find"], True),
        (["find", "refund"], PROMPT, ["find"], True),
        (["find", "refund"], "Other.", ["find"], False),
        (["find"], PROMPT, ["find", "mail"], False),
        (["find"], PROMPT, [], False),
        ([], PROMPT.replace("Monday", "Friday"), [], True),
        ([], "Write a title for this chat.", [], False),
        (None, "Other.", ["find", "mail"], True),
        (None, PROMPT, ["mail"], False),
    ],
)
def test_a_harness_applies_to_the_requests_it_was_made_for(searched, prompt, offered, applies):
    record = None if searched is None else SearchedFor(system_prompts=[PROMPT], tools=searched)
    harness = {} if record else {"tools": {"allow": ["find"]}}
    agent = Agent(harness, lambda _: say("Hi."), record=record, prompt=prompt)
    agent.tools = tools(*offered)
    assert (agent.say("Hello.") is not None) == applies


def test_a_logged_step_sends_the_request_that_the_live_one_sent():
    hooks = {"a": {"kind": "call_order", "tool": "refund", "after": ["find"]}}
    hooks["b"] = {"kind": "reminder", "text": "Mind!"}
    replies = call("refund"), say("A moment.", **call("find")), call("refund"), say("Done.")
    agent = Agent({"prompt": "Ours.", "hooks": hooks}, in_turn(*replies), record=SEARCHED)
    agent.say("Refund A1.")
    assert agent.messages[2]["content"] == "A moment."
    live = agent.requests[2:]
    for end in (4, 6):
        logged_step(agent.new_model(), agent.messages[:end], specs("find", "refund"))
    assert agent.requests[4:] == live


def test_the_same_conversation_sends_the_same_requests_each_time():
    agents = [Agent({}, in_turn(call("find"), say("Found."))) for _ in range(2)]
    for agent in agents:
        agent.say("Find A1.")
        agent.say("Thanks.")
    assert agents[0].requests == agents[1].requests


def test_what_a_client_says_of_the_reply_wins_at_each_step():
    harness = {"tools": {"allow": ["find"]}, "decoding": {"require_tool_call": True}}
    choice = {"type": "function", "function": {"name": "refund"}}
    agent = Agent(harness, in_turn(call("refund"), say("Done.")), tool_choice=choice)
    agent.messages.append(user("Refund A1."))
    message = agent.step().message
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"}
    agent.messages += [message, result]
    agent.settings = {"tool_choice": "none"}
    assert agent.step().message["content"] == "Done."
    assert [request.settings["tool_choice"] for request in agent.requests] == [choice, "none"]


def test_a_text_that_reaches_the_clients_limit_is_returned():
    harness = {"decoding": {"max_tokens": 99}}
    agent = Agent(harness, lambda _: say("Once upon", cut_off=True), max_completion_tokens=2)
    agent.messages.append(user("Tell a story."))
    step = agent.step()
    assert (step.message["content"], step.cut_off) == ("Once upon", True)
    assert [request.settings for request in agent.requests] == [{"max_tokens": 2}]


def test_a_clients_own_finish_is_a_tool_like_any_other():
    agent = Agent({}, in_turn(call("finish", ok=True), say("Bye.")))
    agent.tools = tools("finish")
    assert (agent.say("Hello."), agent.steps) == ("Bye.", [["finish"]])


def test_a_condenser_keeps_a_system_message_that_follows_the_request():
    harness = {"condenser": {"kind": "summary", "max_steps": 2, "keep_steps": 1}}
    numbers = iter(range(99))
    agent = Agent(harness, lambda sent: call("find", n=next(numbers)) if sent.tools else say("So."))
    late = {"role": "system", "content": "Answer in French."}
    agent.messages += [user("Find A1."), late]
    for _ in range(6):
        message = agent.step().message
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "No."}
        agent.messages += [message, result]
    sent = agent.requests[-1].messages
    assert [one["role"] for one in sent] == ["system", "user", "system", "assistant", "tool"]
    assert sent[2] == late


def test_a_client_may_poll():
    agent = Agent({}, in_turn(*[call("find")] * 5, say("It has come.")))
    assert agent.say("Wait for A1.") == "It has come."


@pytest.mark.parametrize(
    ("hook", "settings", "steps"),
    [
        ({"kind": "no_repeat"}, {}, [["find", "refund"]]),
        ({"kind": "stop_after", "tools": ["refund"]}, {}, [["find", "refund"]]),
        ({"kind": "call_order", "tool": "refund", "after": ["find"]}, {}, [["find"], ["refund"]]),
        ({"kind": "no_repeat"}, {"parallel_tool_calls": False}, [["find"], ["refund"]]),
    ],
)
def test_parallel_calls_stay_together_where_they_may(hook, settings, steps):
    script = in_turn(together(call("find"), call("refund")), say("Done."))
    agent = Agent({"hooks": {"h": hook}}, script, **settings)
    agent.say("Refund A1.")
    assert agent.steps == steps


def test_hooks_over_several_turns():
    hooks = {
        "a": {"kind": "stop_check", "called_all": ["find"]},
        "b": {"kind": "no_repeat"},
        "c": {"kind": "stop_after", "tools": ["find"]},
        "d": {"kind": "check_argument", "tool": "find", "argument": "day", "grounded": True},
    }
    replies = say("Done. Anything else?"), say("Which order?"), call("find", day="Monday")
    agent = Agent({"hooks": hooks}, in_turn(*replies))
    assert list(map(agent.say, ["Hello.", "A1.", "Again."])) == ["Which order?", "find", "find"]


def test_an_example_is_shown_with_its_history():
    made = {"role": "assistant", "tool_calls": [{"id": "1"} | call("find")["tool_calls"][0]]}
    history = [user("A7?"), made, {"role": "tool", "tool_call_id": "1", "content": "Late."}]
    example = {"history": history, "input": "Thanks.", "answer": "Welcome."}
    agent = Agent({"examples": [example] * 2}, lambda _: say("Hi."))
    agent.say("Hello.")
    sent = agent.requests[0].messages
    assert [one.get("content") for one in sent[1:6]] == [
        "A7?",
        None,
        "Late.",
        "Thanks.",
        "Welcome.",
    ]
    assert sent[2]["tool_calls"][0]["id"] == sent[3]["tool_call_id"] != sent[8]["tool_call_id"]
    with pytest.raises(ValueError, match="write message 1 in OpenAI's chat format"):
        hs.Harness(examples=[example | {"history": [{"role": "tool"}]}])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("name", ["both", "helper"])
def test_a_restart_repeats_no_write_and_keeps_what_was_done(name, restarts):
    def script(request):
        system, last = request.messages[0]["content"], request.messages[-1]["content"]
        if system == "Do it.":
            return {"A1": call("find"), "find": call("refund"), "refund": say("Refunded.")}[last]
        if last == "Refund A1.":
            return call("both") if name == "both" else call("helper", request="A1")
        return say("Done.")

    stages = [{"tools": [name], "until": [name]}]
    harness = {"code": {"tools": {"both": BOTH}}, "subagents": {"helper": HELPER}}
    agent = Agent(harness | {"tools": {"stages": stages}}, script, restarts=restarts)
    assert [agent.say("Refund A1."), agent.say("Thanks.")] == ["Done.", "Done."]
    assert agent.steps == [["find"], ["refund"]]
    results = [one["content"] for one in agent.requests[-1].messages if one["role"] == "tool"]
    assert results == ["find", "refund"]


@pytest.mark.parametrize(
    ("question", "reply", "runs"),
    [
        *(
            ("That is $30.50. Shall I refund A1?", reply, True)
            for reply in ["yes", "Yes, please.", "Go ahead!", "OK, no problem", "Great, do it."]
        ),
        *(
            ("Shall I refund A1?", reply, False)
            for reply in [
                *("No.", "Yes, but only half.", "Not sure", "OK, how much is it?", "Yesterday."),
                *("Don't go ahead.", "Sure, if it is free", "Yes. Wait.", "My wife says yes"),
                *("Okay, I'll keep the order.", "OK, I'll pass.", "Alright, that's too expensive."),
            ]
        ),
        ("Please confirm the refund (yes/no).", "Yes", True),
        ("What is your order id?", "Sure, A1.", False),
        ("Could you provide your order id?", "Yes, A1.", False),
        ("Is there anything else?", "Yes, refund A1.", False),
        ("I found A1.", "Yes.", False),
    ],
)
def test_a_write_waits_for_a_question_and_a_plain_yes(question, reply, runs):
    agent = Agent(CONFIRM, in_turn(say(question), call("refund"), say("Well?")))
    agent.say("Yes, refund A1.")
    agent.say(reply)
    assert agent.steps == [["refund"]] * runs


def test_a_yes_holds_for_one_turn_and_no_stage_prevents_the_question():
    stages = {"tools": {"stages": [{"tools": ["refund"]}]}}
    stop = {"hooks": CONFIRM["hooks"] | {"s": {"kind": "stop_after", "tools": ["refund"]}}}
    replies = call("refund"), say("Sure?"), call("refund"), call("refund"), say("Sure?")
    agent = Agent(stages | stop, in_turn(*replies))
    assert list(map(agent.say, ["Refund A1.", "Yes.", "Yes."])) == ["Sure?", "refund", "Sure?"]


@pytest.mark.parametrize("name", ["both", "helper"])
def test_generated_code_and_sub_agents_wait_for_the_users_yes(name):
    inner = [call("helper", request="Yes."), call("refund"), say("Refused.")]
    first = [call("both")] if name == "both" else inner
    harness = CONFIRM | {"code": {"tools": {"both": BOTH}}, "subagents": {"helper": HELPER}}
    agent = Agent(harness, in_turn(say("Sure?"), *first, say("Sure?")))
    assert [agent.say("Refund A1."), agent.say("No.")] == ["Sure?", "Sure?"]
    assert ["refund"] not in agent.steps


def test_images_reach_a_server_that_takes_none_in_results_within_a_small_budget():
    def script(request):
        if any(m["role"] == "tool" and isinstance(m["content"], list) for m in request["messages"]):
            return error(400, "Image URLs are only allowed for messages with role 'user'")
        return say("A cat.", usage={"prompt_tokens": 900, "completion_tokens": 3})

    made = {"role": "assistant", "tool_calls": [{"id": "1"} | call("find")["tool_calls"][0]]}
    messages = [user([IMAGE]), made, {"role": "tool", "tool_call_id": "1", "content": [IMAGE]}]
    with Server() as server, Journal(None) as journal:
        ledger = Ledger(journal, 0.2)
        ask = partial(ModelClient(ledger).ask, server.model("m", script), role="model", scope=0)
        model = HarnessedModel(hs.Harness(), ask, max_steps=9)
        step = step_for(model, ClientRequest(messages, tools("find")))
    assert step.message["content"] == "A cat."
    sent = server.requests[-1]
    assert (json.dumps(sent).count(json.dumps(IMAGE)), tool_names(sent)) == (2, ["find"])


def test_a_local_model_whose_grammar_allows_only_calls_can_still_speak():
    request = Request([user([IMAGE]), {"role": "assistant", "content": "Hi."}], tools("find"))
    sent = text_tools.encode(request)
    assert sent.messages[1]["content"] == [IMAGE]
    assert "reply_to_user" in sent.settings["extra_body"]["grammar"]
    reply = text_tools.decode(Reply({"content": sent.messages[-1]["content"]}, Usage()), request)
    assert (reply.text, reply.tool_calls) == ("Hi.", [])
