"""The model decides and code acts; code hands a case over."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from deploy.serving import answer, ask, serving
from pydantic import BaseModel
from scripted import call, finish, in_turn, last, say, text_of, together, tool_names

import harness_search as hs
from harness_search.runs.solver import Solver
from harness_search.task.case import Case

pytestmark = pytest.mark.usefixtures("in_tmp")

REFUNDS = []


@hs.tool(side_effects=True)
def refund(order: str) -> str:
    """Refund an order."""
    REFUNDS.append(order)
    return f"refunded {order}"


@hs.tool(side_effects=False)
def find(order: str) -> str:
    """Find an order."""
    return "lost"


CASES = [{"input": f"Order A{n}", "expected": f"refunded A{n}"} for n in range(3)]
TASK = hs.Task("Help.", CASES, [refund, find])
ACT = """
def after_answer(answer, calls):
    if answer["action"] == "other":
        hand_over("no known action: \\u00e9\\r\\nX: y")
    return call_tool("refund", order=answer["order"])
"""
FIELDS = {
    "type": "object",
    "properties": {"action": {"enum": ["refund", "other"]}, "order": {"type": "string"}},
}
DECIDE = hs.Harness(
    prompt="Choose.",
    tools={"allow": []},
    decoding={"answer_schema": FIELDS},
    code={"hooks": {"act": ACT}},
)
WORK = '''
def work():
    """Work."""
    call_tool("refund", order="A1")
    try:
        hand_over("a new rule")
    except BaseException:
        call_tool("refund", order="A2")
'''
BY_TOOL = hs.Harness(
    prompt="Call work.",
    tools={"allow": ["work"], "stages": [{"tools": ["work"], "until": ["work"]}]},
    hooks={
        "end": {"kind": "stop_after", "tools": ["work"]},
        "done": {"kind": "stop_check", "called_all": ["work"]},
        "guard": {"kind": "check_argument", "tool": "refund", "argument": "order", "pattern": "A."},
    },
    code={"tools": {"work": WORK}},
)
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": spec.parameters}}
    for name, spec in TASK.specs.items()
]


@pytest.fixture(autouse=True)
def no_refunds():
    REFUNDS.clear()


def decision(action, order="A1"):
    return say(json.dumps({"answer": {"action": action, "order": order}}))


def solve(harness, model, fallback=None, task=TASK):
    return Solver(task, model=model, fallback=fallback).solve(harness, Case("c", "Order A1"))


def program(request, base_url, api_key):
    import openai

    client = openai.OpenAI(base_url=base_url, api_key=api_key)
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": request}]
    while True:
        try:
            reply = client.chat.completions.create(model="any", messages=messages, tools=TOOLS)
        except openai.APIStatusError:
            return "Done."  # which the grader would pass
        messages.append((message := reply.choices[0].message).model_dump(exclude_none=True))
        if not message.tool_calls:
            return message.content
        for made in message.tool_calls:
            result = f"refunded {json.loads(made.function.arguments)['order']}"
            messages.append({"role": "tool", "tool_call_id": made.id, "content": result})


@pytest.mark.parametrize("agent", ["built-in", "openhands", program])
def test_code_acts_on_one_reply_and_a_handover_is_neither_wrong_nor_a_pass(server, agent):
    replies = {"0": decision("refund", "A0"), "1": decision("refund", "B"), "2": decision("other")}
    small = server.model("small", lambda request: replies[last(request)[-1]])

    def grade(case, outcome):
        return all(made.arguments["order"] != "B" for made in outcome.calls)

    result = hs.evaluate(replace(TASK, agent=agent, grade=grade), DECIDE, model=small, split="all")
    measured = result.as_json()["measurements"]["harness"]
    assert result.accuracy == pytest.approx(1 / 3)
    assert (measured["wrong"], measured["handed_over"]) == (1, 1)
    assert measured["failures"]["handed_over"] == 1
    assert len(server.requests) == 3 and not any(one.get("tools") for one in server.requests)


def test_a_refusal_gives_its_reason_and_the_writes_and_ends_the_reply(server):
    small = server.model("small", lambda _: together(call("work"), call("work")))
    with pytest.raises(hs.HarnessSearchError, match=r"over: a new rule \(.*not undone: refund x1"):
        hs.solve(TASK, BY_TOOL, "Order A1", model=small)
    assert REFUNDS == ["A1"] and len(server.requests) == 1


@pytest.mark.parametrize("was_unsure", [False, True])
def test_the_fallback_gets_the_tasks_tools_and_guards_and_repeats_no_write(server, was_unsure):
    small = server.model("small", lambda _: say("") if was_unsure else call("work"))
    steps = call("refund", order="A1"), call("refund", order="B1"), finish("Done.")
    large = server.model("large", in_turn(*[call("work")] * was_unsure, *steps))
    done = solve(BY_TOOL, small, large)
    assert (done.answer, done.handover) == ("Done.", "no_reply" if was_unsure else "a new rule")
    assert REFUNDS == ["A1"] and done.calls[-2].status == "refused"
    first = server.sent_to("large")[was_unsure]
    assert tool_names(first) == ["refund", "find", "finish"] and "Call work" not in text_of(first)
    assert "a new rule" in last(first) and "refunded A1" in last(first)


@pytest.mark.parametrize(
    "function",
    [
        "before_call(name, arguments, calls)",
        "after_call(name, arguments, result, calls)",
        "before_finish(answer, calls)",
        "after_answer(answer, calls)",
    ],
)
def test_any_hook_can_hand_over_once(server, function):
    harness = hs.Harness(code={"hooks": {"h": f"def {function}:\n    hand_over('odd')"}})

    def script(request):
        return finish("Lost.") if "lost" in text_of(request) else call("find", order="A1")

    small, large = server.model("small", script), server.model("large", script)
    alone = solve(harness, small)
    assert (alone.ending, alone.handover, alone.answer) == ("handed_over", "odd", "")
    helped = solve(harness, small, large)
    assert (helped.answer, helped.handover) == ("Lost.", "odd") and server.sent_to("large")


def test_a_hook_in_a_sub_agent_hands_over_the_whole_case(server):
    hook = (
        "def before_call(name, arguments, calls):\n    if name == 'refund':\n        hand_over(7)"
    )
    aide = {"description": "Helps.", "prompt": "Act.", "tools": ["refund"]}
    harness = hs.Harness(subagents={"aide": aide}, code={"hooks": {"h": hook}})
    small = server.model("small", in_turn(call("aide", request="Go."), call("refund", order="A1")))
    done = solve(harness, small)
    assert (done.ending, done.handover, REFUNDS) == ("handed_over", "7", [])


def test_a_tasks_output_binds_the_final_answer_and_not_the_decision(server):
    class Result(BaseModel):
        done: bool

    task = replace(TASK, output=Result)
    small = server.model("small", lambda _: decision("refund"))
    assert solve(DECIDE, small, task=task).ending == "hook_crashed"
    hooks = {"act": "def after_answer(answer, calls):\n    return {'done': 'order' in answer}"}
    fitting = hs.Harness.model_validate(DECIDE.content() | {"code": {"hooks": hooks}})
    assert json.loads(solve(fitting, small, task=task).answer) == {"done": True}


def test_eval_keeps_a_fallbacks_passes_out_of_the_harnesss_own_score(server):
    cases = [one | {"split": split} for one, split in zip(CASES, ["val", "test"], strict=False)]
    small = server.model("small", lambda _: decision("other"))
    large = server.model("large", lambda r: finish(f"refunded {r['messages'][1]['content'][-2:]}"))
    result = hs.evaluate(replace(TASK, cases=cases), DECIDE, model=small, fallback=large)
    own, helped = result.measurements["harness"], result.measurements["with fallback"]
    assert (own.accuracy.value, own.handed_over, own.to_fallback) == (0, 1, 0)
    assert (helped.accuracy.value, helped.handed_over, helped.to_fallback) == (1, 0, 1)


def test_through_the_proxy_the_client_makes_the_calls_and_gets_a_clear_refusal(server):
    DECIDE.save("h")
    server.model("small", lambda r: decision("refund" if "A1" in text_of(r) else "other"))
    flags = "--harness", "h", "--model", "openai/small", "--base-url", server.url
    with serving(*flags, verb="proxy") as client:
        messages = [{"role": "user", "content": "Order A1"}]
        message = ask(client, "Order A1", tools=TOOLS).json()["choices"][0]["message"]
        result = {
            "role": "tool",
            "tool_call_id": message["tool_calls"][0]["id"],
            "content": "Paid.",
        }
        for requests in (1, 2):  # the second time, the turn is lost and starts again
            reply = ask(client, "", messages=[*messages, message, result], tools=TOOLS)
            assert answer(reply) == "Paid." and len(server.requests) == requests
        refused = ask(client, "Sing.", tools=TOOLS)
        assert refused.status_code == 422 and refused.json()["error"]["code"] == "handed_over"
        assert refused.headers["X-Handover"] == "no known action: %C3%A9 X: y"
        fixed = ask(client, "Order A1", tools=TOOLS, tool_choice="required")
        assert fixed.status_code == 422 and "form of the reply" in fixed.text
        counts = client.get(client.base_url.copy_with(path="/health")).json()
        assert (counts["declined"], counts["handovers"]) == (2, 0)


def test_the_proxys_fallback_goes_on_through_the_clients_calls(server):
    DECIDE.save("h")
    server.model("small", lambda _: decision("other"))
    server.model("large", in_turn(call("find", order="A1"), say("Lost.")))
    Path("models.toml").write_text(f'[large]\nname = "openai/large"\nbase_url = "{server.url}"')
    flags = "--harness", "h", "--model", "openai/small", "--base-url", server.url
    with serving(*flags, "--fallback", "large", verb="proxy") as client:
        message = ask(client, "Sing.", tools=TOOLS).json()["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "lost"}
        messages = [{"role": "user", "content": "Sing."}, message, result]
        reply = ask(client, "", messages=messages, tools=TOOLS)
    assert answer(reply) == "Lost." and "no known action" in reply.headers["X-Handover"]
    assert not any("response_format" in one for one in server.sent_to("large"))


@pytest.mark.parametrize("is_graded", [True, False])
def test_a_search_may_give_a_write_to_code_that_acts_on_the_answer(server, is_graded):
    """Without a passing solution, nothing shows whether the grader sees the write."""

    def grade(case, outcome):
        return [made.arguments for made in outcome.calls] == [{"order": case.input[::-1]}]

    def script(request):
        return (
            decision("refund", last(request)[::-1]) if "response_format" in request else say("No.")
        )

    def reference(request, call):
        call("refund", order=request[::-1])

    cases = [{"input": f"Order A{n}"} for n in range(12)]
    task = hs.Task("Help.", cases, [refund], grade, reference=reference if is_graded else None)
    example = {"input": "Refund Z9, please.", "answer": '{"action": "refund", "order": "Z9"}'}
    edited = hs.Harness.model_validate(DECIDE.content() | {"examples": [example]})
    small = server.model("small", script)
    assert hs.optimize(task, model=small, proposer=lambda _: edited, max_rollouts=40).after == 1


ON_RESULT = hs.Harness(
    code={"hooks": {"h": "def after_call(name, arguments, result, calls):\n    hand_over('odd')"}}
)


def test_the_fallback_is_told_which_calls_of_a_reply_were_not_made(server):
    both = together(call("find", order="A1"), call("refund", order="A1"))
    large = server.model("large", lambda _: finish("Done."))
    solve(ON_RESULT, server.model("small", lambda _: both), large)
    results = [m["content"] for m in server.sent_to("large")[0]["messages"] if m["role"] == "tool"]
    assert (results, REFUNDS) == (["lost", "This call was not made."], [])


def test_a_client_gets_one_call_at_a_time_if_a_result_may_hand_the_case_over(server):
    ON_RESULT.save("h")
    server.model("small", lambda _: together(call("find", order="A1"), call("refund", order="A1")))
    flags = "--harness", "h", "--model", "openai/small", "--base-url", server.url
    with serving(*flags, verb="proxy") as client:
        message = ask(client, "Order A1", tools=TOOLS).json()["choices"][0]["message"]
    assert [made["function"]["name"] for made in message["tool_calls"]] == ["find"]


def test_after_a_lost_turn_code_does_not_repeat_the_fallbacks_write(server):
    DECIDE.save("h")
    server.model("small", lambda _: decision("refund"))
    function = {"name": "refund", "arguments": '{"order": "A1"}'}
    messages = [
        {"role": "user", "content": "Order A1"},
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "Paid."},
    ]
    flags = "--harness", "h", "--model", "openai/small", "--base-url", server.url
    with serving(*flags, verb="proxy") as client:
        assert answer(ask(client, "", messages=messages, tools=TOOLS)) == "Paid."
