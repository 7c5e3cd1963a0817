"""The step by itself, driven as an agent that we did not write would drive it."""

import json
from pathlib import Path

import pytest
from scripted import call, finish, in_turn, say, together

import harness_search as hs
from harness_search.harness.step.current_model import Fallback
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.models.exchange import Reply
from harness_search.models.usage import Usage
from harness_search.tools.toolset import ToolSpec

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
        return reply(self._script(request))


def reply(message):
    calls = [{"id": str(n)} | one for n, one in enumerate(message.get("tool_calls", ()))]
    return Reply({"role": "assistant"} | message | {"tool_calls": calls}, Usage())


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


@pytest.mark.parametrize("restarts", [False, True])
def test_a_hook_that_calls_a_tool_does_so_once_for_each_result(restarts):
    hook = "def after_call(name, arguments, result, calls):\n    return call_tool('refund') + '!'"
    agent = Agent({"code": {"hooks": {"h": hook}}}, in_turn(call("find"), say("Done.")), restarts)
    assert [agent.say("Find A1."), agent.say("Thanks.")] == ["Done.", "Done."]
    assert agent.steps == [["find"], ["refund"]]
    assert agent.requests[-1].messages[3]["content"] == "refund!"


def test_the_same_call_in_one_turn_after_another_is_not_being_stuck():
    agent = Agent({}, in_turn(*[call("find"), say("Not yet.")] * 5))
    assert [agent.say("Has it come?") for _ in range(5)] == ["Not yet."] * 5


def test_a_fallback_does_not_repeat_a_write_of_a_turn_that_was_lost():
    unsure = Reply({"role": "assistant", "content": "Hm"}, Usage(), cut_off=True)
    replies = in_turn(call("refund"), say("Done."))
    large = Fallback(lambda request: reply(replies(request)))
    model = HarnessedModel(hs.Harness(), lambda _: unsure, max_steps=9, fallback=large)
    result = {"role": "tool", "tool_call_id": "0", "content": "Refunded."}
    messages = [{"role": "user", "content": "Refund."}, reply(call("refund")).message, result]
    assert model.step(messages, TOOLS).message["content"] == "Done."


def child_processes():
    files = Path("/proc/self/task").glob("*/children")
    return {pid for file in files for pid in file.read_text().split()}


@pytest.mark.parametrize("cause", ["the user breaks in", "it has waited too long"])
def test_code_that_waits_for_a_tool_in_vain_is_stopped(monkeypatch, cause):
    replies, before = in_turn(call("both"), call("find")), child_processes()
    harness = hs.Harness(code={"tools": {"both": BOTH}})
    model = HarnessedModel(harness, lambda request: reply(replies(request)), max_steps=9)
    messages = [{"role": "user", "content": "Refund A1."}]
    first = model.step(messages, TOOLS).message
    waiting = child_processes() - before
    if cause == "the user breaks in":
        messages += [first, {"role": "user", "content": "Only find it."}]
    else:
        monkeypatch.setattr("harness_search.harness.step.harnessed_model.MAX_WAIT_S", 0)
    model.step(messages, TOOLS)
    assert waiting and not waiting & child_processes()
