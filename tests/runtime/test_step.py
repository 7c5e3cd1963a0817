"""The step by itself, driven as an agent that we did not write would drive it."""

import json

import pytest
from scripted import call, finish, in_turn, say, together

import harness_search as hs
from harness_search.core.tool import ToolSpec
from harness_search.core.trajectory import Usage
from harness_search.models.exchange import Reply
from harness_search.runtime.step import HarnessedModel

TOOLS = {name: ToolSpec(name, "", {"type": "object"}) for name in ("find", "refund")}
BOTH = '''
def both() -> str:
    """Find and refund."""
    return call_tool("find", id="A1") + " and " + call_tool("refund", id="A1")
'''


class Agent:
    """With `restarts`, every step meets a new model, which has lost what the last one kept."""

    def __init__(self, harness, script, restarts=False):
        self.messages = [{"role": "system", "content": "Help."}]
        self.requests, self.steps = [], []
        self._harness, self._script, self._restarts = hs.Harness(**harness), script, restarts
        self._model = None

    def say(self, text):
        self.messages.append({"role": "user", "content": text})
        while True:
            if self._model is None or self._restarts:
                self._model = HarnessedModel(self._harness, self._ask, max_steps=9)
            message = self._model.step(self.messages, TOOLS).message
            self.messages.append(message)
            if "tool_calls" not in message:
                return message["content"]
            self.steps.append([one["function"]["name"] for one in message["tool_calls"]])
            for one, name in zip(message["tool_calls"], self.steps[-1], strict=True):
                self.messages.append({"role": "tool", "tool_call_id": one["id"], "content": name})

    def _ask(self, request):
        self.requests.append(request)
        message = {"role": "assistant"} | self._script(request)
        calls = enumerate(message.get("tool_calls", ()))
        return Reply(message | {"tool_calls": [{"id": str(n)} | c for n, c in calls]}, Usage())


def test_the_agent_never_sees_a_refused_call_or_finish():
    hooks = {"h": {"kind": "call_order", "tool": "refund", "after": ["find"]}}
    replies = call("refund"), call("find"), call("refund"), finish("Refunded.")
    agent = Agent({"hooks": hooks}, in_turn(*replies))
    assert agent.say("Refund A1.") == "Refunded."
    assert agent.steps == [["find"], ["refund"]]
    assert "Call find before refund." in json.dumps(agent.requests[-1].messages)


@pytest.mark.parametrize(
    ("hooks", "steps"),
    [({}, [["find", "refund"]]), ({"h": {"kind": "stop_after", "tools": ["find"]}}, [["find"]])],
)
def test_parallel_calls_go_together_unless_a_result_bears_on_the_next(hooks, steps):
    agent = Agent({"hooks": hooks}, in_turn(together(call("find"), call("refund")), say("Done.")))
    agent.say("Refund A1.")
    assert agent.steps == steps


@pytest.mark.parametrize("restarts", [False, True])
def test_generated_code_pauses_for_the_agents_tools_and_repeats_none(restarts):
    harness = {"code": {"tools": {"both": BOTH}}}
    harness["hooks"] = {"h": {"kind": "stop_after", "tools": ["both"]}}
    agent = Agent(harness, lambda _: call("both"), restarts)
    assert agent.say("Refund A1.") == "find and refund"
    assert agent.steps == [["find"], ["refund"]]


def test_the_stage_skills_and_hooks_are_worked_out_again_from_the_messages():
    harness = {
        "tools": {"stages": [{"tools": ["find"], "until": ["find"]}]},
        "skills": {"s": {"text": "Be kind.", "when": "keyword", "keywords": ["refund"]}},
        "hooks": {"h": {"kind": "reminder", "text": "Mind!"}},
    }

    def seen(restarts):
        agent = Agent(harness, in_turn(call("find"), call("refund"), say("Done.")), restarts)
        agent.say("Refund A1.")
        return [([m.get("content") for m in r.messages], r.tools) for r in agent.requests]

    assert seen(restarts=True) == seen(restarts=False)
    assert seen(True)[-1][0][1::2] == ["Refund A1.\n\nBe kind.", "find\n\nMind!", "refund\n\nMind!"]


def test_a_further_turn_has_the_earlier_ones_before_it():
    hooks = {"h": {"kind": "check_argument", "tool": "find", "argument": "id", "grounded": True}}
    agent = Agent({"hooks": hooks}, in_turn(say("Sure?"), call("find", id="A1"), say("Found.")))
    assert [agent.say("Find A1."), agent.say("Yes.")] == ["Sure?", "Found."]
    assert [m["content"] for m in agent.requests[1].messages[1:]] == ["Find A1.", "Sure?", "Yes."]
    assert agent.steps == [["find"]]
