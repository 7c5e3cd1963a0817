import json
import urllib.request

import pytest
from pydantic import BaseModel
from scripted import call, last, say, text_of

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")

SPLITS = ["train"] * 6 + ["val"] * 4 + ["test"] * 2
CASES = [
    {"id": f"c{number}", "input": f"Cancel order {number}", "split": split, "expected": "Done."}
    for number, split in enumerate(SPLITS)
]


@hs.tool(side_effects=True)
def cancel(order: str) -> str:
    """Cancel an order."""
    return "Cancelled."


def says_yes_once(case, messages):
    return "Yes" if len(messages) == 2 else None


def cancelled(case, outcome):
    return [made.name for made in outcome.calls] == ["cancel"]


def asks_first(request):
    """It knows how to cancel two of the orders, and learns the rest from any example."""
    text = text_of(request)
    if last(request).startswith("Cancel"):
        return say("Shall I?")
    knows = text.count("Cancel order") > 1 or "order 0" in text or "order 2" in text
    return call("cancel", order="it") if last(request) == "Yes" and knows else say("Done.")


def reads_first_failure(request):
    if request["messages"][-1]["role"] != "tool":
        case = text_of(request).partition("## Rollouts to read\n- ")[2].partition(": score")[0]
        return call("read_trajectory", case=case)
    if "Ending: " in last(request):
        return call("try_calls", case="c1", calls=[{"tool": "cancel", "arguments": {"order": "1"}}])
    rule = {"op": "change_rules", "add": ["Be quick."]}
    words = {"summary": "s", "failure_class": "planning", "prediction": "p"}
    return call("submit_edit", operations=[rule], **words)


class AsksOnce:
    def steps(self, state):
        yield [hs.Try((), case) for case in state.train]
        [proposal] = yield [hs.Propose((), (hs.Try((), "c1"),))]
        if proposal.edit is not None:
            state.best = (proposal.edit,)
            yield [hs.Try(state.best, state.val[0])]


def meta_reads(server, task, script):
    small, meta = server.model("small", script), server.model("meta", reads_first_failure)
    hs.optimize(
        task, model=small, proposer="meta", meta_model=meta, strategy=AsksOnce(), run_dir="run"
    )
    request = server.sent_to("meta")[-1]
    return text_of(request), [m["content"] for m in request["messages"] if m["role"] == "tool"]


def test_the_miner_shows_a_write_after_the_question_that_came_before_it(server):
    task = hs.Task("Help.", CASES, [cancel], cancelled, user=says_yes_once)
    small = server.model("small", asks_first)
    run = hs.optimize(task, model=small, strategy=AsksOnce(), run_dir="run")
    assert (run.before, run.after) == (0, 1)
    writing = [example for example in run.best.examples if example.calls]
    assert {(one.case, one.history[-1]["content"], one.input) for one in writing} == {
        ("c0", "Shall I?", "Yes"),
        ("c2", "Shall I?", "Yes"),
    }
    assert (run.best.hooks, run.best.tools) == ({}, run.start.tools)


def test_the_meta_agent_reads_every_turn_of_a_conversation(server):
    task = hs.Task("Help.", CASES, [cancel], cancelled, user=says_yes_once)
    _, (trajectory, tried) = meta_reads(server, task, asks_first)
    assert "[1] model: Shall I?\n[2] The user replies: Yes\n[3] model: Done." in trajectory
    assert "Score: 1" in tried


def test_an_example_of_a_case_with_a_history_has_that_history(server):
    def case(number, split):
        said = [
            f"Mine is {'red' if number % 2 else 'blue'}.",
            "I see.",
            f"What colour is {number}?",
        ]
        roles = ("user", "assistant", "user")
        messages = [{"role": r, "content": text} for r, text in zip(roles, said, strict=True)]
        expected = said[0].split()[-1].rstrip(".")
        return hs.Case(f"c{number}", said[-1], expected, split=split, messages=messages)

    task = hs.Task("Answer.", [case(*numbered) for numbered in enumerate(SPLITS)])
    small = server.model("small", lambda _: say("green"))
    run = hs.optimize(task, model=small, strategy=AsksOnce(), run_dir="run")
    shown = {(example.history[0]["content"], example.answer) for example in run.best.examples}
    assert shown == {("Mine is red.", "red"), ("Mine is blue.", "blue")}


def log_of(case, *turns):
    """Each turn is what the user says, whether the agent cancels, and its reply."""
    messages = []
    for said, cancels, reply in turns:
        messages.append({"role": "user", "content": said})
        if cancels:
            function = {"name": "cancel", "arguments": '{"order": "it"}'}
            messages.append(
                {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
            )
            messages.append({"role": "tool", "tool_call_id": "1", "content": "Cancelled."})
        messages.append({"role": "assistant", "content": reply})
    return {"id": case["id"], "messages": messages}


THANKS = ("Thanks", False, "Bye.")


def searched(server, task, **options):
    small = server.model("small", lambda _: say("No."))
    return hs.optimize(task, model=small, strategy=AsksOnce(), run_dir="run", **options)


def hide_all(brief):
    return hs.Harness(tools={"allow": []})


def test_a_single_request_is_taught_by_the_first_turn_of_its_log(server):
    logs = [log_of(case, (case["input"], True, "Done."), THANKS) for case in CASES]
    examples = searched(server, hs.Task("Help.", CASES, [cancel], teacher=logs)).best.examples
    shown = {(one.input, one.history, len(one.calls), one.answer) for one in examples}
    assert shown == {(case["input"], (), 1, "Done.") for case in CASES[:6]}


def test_a_write_in_an_earlier_turn_of_a_log_stays_on_offer(server):
    later = ("Is it gone?", True, "Yes.")
    logs = [log_of(case, (case["input"], True, "Done."), later) for case in CASES]
    for log in logs:
        log["messages"][-3]["tool_calls"][0]["function"]["name"] = "look_up"
    task = hs.Task("Help.", CASES, [cancel], teacher=logs)
    hidden = "the filter hides cancel"
    assert any(hidden in line for line in searched(server, task, proposer=hide_all).warnings)


def test_a_case_with_a_history_is_taught_by_its_own_turn_of_the_log(server):
    logs = [
        log_of(case, (case["input"], False, "Shall I?"), ("Yes", True, "Done."), THANKS)
        for case in CASES
    ]
    cases = [
        hs.Case(log["id"], f"Yes {log['id']}", "Done.", split=split, messages=log["messages"][:3])
        for log, split in zip(logs, SPLITS, strict=True)
    ]
    examples = searched(server, hs.Task("Help.", cases, [cancel], teacher=logs)).best.examples
    shown = {(one.history[-1]["content"], len(one.calls), one.answer) for one in examples}
    assert shown == {("Shall I?", 1, "Done.")}


def test_a_teachers_write_is_shown_after_its_question(server):
    logs = [
        log_of(case, (case["input"], False, "Shall I?"), ("Yes", True, "Done."), THANKS)
        for case in CASES
    ]
    task = hs.Task("Help.", CASES, [cancel], cancelled, teacher=logs, user=says_yes_once)
    writing = [one for one in searched(server, task).best.examples if one.calls]
    assert {(one.history[-1]["content"], one.input) for one in writing} == {("Shall I?", "Yes")}


def test_an_answer_in_two_messages_is_shown_with_its_question(server):
    logs = [log_of(c, (c["input"], False, "Shall I?"), ("Yes", True, "Done.")) for c in CASES]
    for log in logs:
        log["messages"].insert(3, {"role": "user", "content": "Please"})
    task = hs.Task("Help.", CASES, [cancel], cancelled, teacher=logs, user=says_yes_once)
    writing = [one for one in searched(server, task).best.examples if one.calls]
    assert {one.history[1]["content"] for one in writing} == {"Shall I?"}


def test_a_write_that_only_needs_confirming_stays_on_offer(server):
    def grade(case, outcome):
        was_asked = any(message.get("content") == "Yes" for message in outcome.messages)
        return outcome.answer == "Done." and (was_asked or not outcome.calls)

    task = hs.Task("Help.", CASES, [cancel], grade, user=says_yes_once)
    hidden = "the filter hides cancel"
    assert any(hidden in line for line in searched(server, task, proposer=hide_all).warnings)


def test_the_miner_adds_no_constraint_to_a_tasks_own_output(server):
    class Order(BaseModel):
        number: int

    cases = [case | {"expected": {"number": at}} for at, case in enumerate(CASES)]
    run = searched(server, hs.Task("Help.", cases, output=Order))
    assert run.best.examples
    assert run.best.decoding == run.start.decoding


def program(request, base_url, api_key):
    """It offers its tool only in its second request."""

    def ask(messages, **more):
        body = json.dumps({"model": "any", "messages": messages, **more}).encode()
        headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}
        sent = urllib.request.Request(f"{base_url}/chat/completions", body, headers)
        with urllib.request.urlopen(sent) as response:
            return json.load(response)["choices"][0]["message"]

    ask([{"role": "user", "content": "Hello"}])
    tools = [{"type": "function", "function": {"name": "cancel", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": request}]
    while (reply := ask(messages, tools=tools)).get("tool_calls"):
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Gone."}
        messages += [reply, result]
    return reply["content"]


def cancels(request):
    return call("cancel", order="1") if last(request).startswith("Cancel") else say("Oh.")


def test_the_meta_agent_learns_a_programs_tools_from_its_rollouts(server):
    text, (trajectory, tried) = meta_reads(server, hs.Task("", CASES, agent=program), cancels)
    assert "has called\ncancel" in text
    assert 'cancel({"order": "1"}) -> ok: Gone.' in trajectory
    assert "try it with the model" in tried


def test_no_edit_hides_a_tool_that_only_a_programs_rollouts_show(server):
    run = hs.optimize(
        hs.Task("", CASES, agent=program),
        model=server.model("small", cancels),
        strategy=AsksOnce(),
        proposer=lambda brief: hs.Harness(tools={"allow": []}),
        run_dir="run",
    )
    assert any("no way to call cancel" in warning for warning in run.warnings)
