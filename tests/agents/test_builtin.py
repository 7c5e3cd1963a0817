"""The built-in agent and the step, against a scripted model."""

import json
import sys
import time

import pytest
from scripted import (
    call,
    error,
    finish,
    in_turn,
    last,
    raw_call,
    say,
    text_of,
    together,
    tool_names,
)

import harness_search as hs
from harness_search.agents.rollout import run_rollout
from harness_search.models.client import ModelClient
from harness_search.models.ledger import Ledger
from harness_search.runs.journal import Journal
from harness_search.task.session import Ungraded


def get_price(sku: str) -> str:
    """Look up a price."""
    return f"{sku} costs 5"


def send(to: str, summary: str = "") -> str:
    """Send a message."""
    return f"sent {summary} to {to}"


@pytest.fixture
def run(server):
    def rollout(*replies, given=(get_price, send), task=None, **harness):
        model = server.model("small", in_turn(*replies))
        made = hs.Task("Help.", [], list(given), **task or {})
        with Journal(None) as journal:
            case, client = hs.Case("c", "Price of A7?", "5"), ModelClient(Ledger(journal))
            return run_rollout(
                made, hs.Harness(**harness), case, 0, client=client, model=model, role="m"
            )

    return rollout


def statuses(rollout):
    return [event.status for event in rollout.trajectory.calls]


def test_the_starting_harness_sends_the_instructions_and_all_tools_and_nothing_more(run, server):
    rollout = run(call("get_price", sku="A7"), finish("5"))
    first, second = server.requests
    assert first["messages"] == [
        {"role": "system", "content": "Help."},
        {"role": "user", "content": "Price of A7?"},
    ]
    assert tool_names(first) == ["get_price", "send", "finish"]
    assert list(first["tools"][0]["function"]["parameters"]["properties"]) == ["sku"]
    assert "reasoning_effort" not in first
    assert (first["max_tokens"], first["temperature"]) == (4096, 0)
    assert last(second) == "A7 costs 5"
    assert rollout.passed and rollout.trajectory.usage.calls == 2


def test_a_task_without_tools_offers_none_and_takes_the_reply(run, server):
    assert run(say(" 5\n"), given=()).trajectory.answer == "5"
    assert "tools" not in server.requests[0]


def test_decoding_settings_reach_the_server(run, server):
    decoding = {"temperature": 0.7, "top_p": 0.9, "max_tokens": 50, "require_tool_call": True}
    run(finish("5"), decoding=decoding)
    sent = server.requests[0]
    assert [sent[key] for key in ("temperature", "top_p", "max_tokens")] == [0.7, 0.9, 50]
    assert sent["tool_choice"] == "required"


def test_narration_is_not_an_answer_where_a_call_is_required(run, server):
    rollout = run(say("Next I will open the list."), decoding={"require_tool_call": True})
    assert (rollout.trajectory.ending, rollout.trajectory.answer) == ("stop_refused", "")
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (say("5", finish_reason="length"), "cut_off"),
        (call("send", to="x") | {"finish_reason": "length"}, "cut_off"),
        (say(""), "no_reply"),
    ],
)
def test_a_cut_off_or_empty_reply_is_asked_for_again_twice(run, server, reply, ending):
    rollout = run(reply)
    assert (rollout.mode, rollout.score.value, rollout.trajectory.calls) == (ending, 0, [])
    assert len(server.requests) == 3
    assert run(reply, say("5")).passed


def test_a_constrained_answer_is_asked_for_and_enforced(run, server):
    choices = {"answer_choices": ["5", "6"]}
    examples = [{"input": "B2?", "answer": "6"}]
    rollout = run(
        say("seven"), say('{"answer": "5"}'), given=(), decoding=choices, examples=examples
    )
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["answer"]["enum"] == ["5", "6"]
    assert server.requests[0]["messages"][2]["content"] == '{"answer": "6"}'
    assert "not allowed" in last(server.requests[1]) and rollout.passed


def test_an_answer_schema_types_the_finish_tool(run, server):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    rollout = run(finish({"n": "x"}), finish({"n": 5}), decoding={"answer_schema": schema})
    assert (
        server.requests[0]["tools"][-1]["function"]["parameters"]["properties"]["message"] == schema
    )
    assert statuses(rollout) == ["refused", "ok"] and rollout.trajectory.answer == '{"n": 5}'


def test_rules_plan_and_examples_come_before_the_request(run, server):
    example = {
        "input": "B2?",
        "calls": [{"name": "get_price", "arguments": {"sku": "B2"}}],
        "answer": "6",
    }
    run(finish(), prompt="Sell.", rules=["Be kind."], plan=["Look.", "Tell."], examples=[example])
    messages = server.requests[0]["messages"]
    assert messages[0]["content"] == "Sell.\n\n- Be kind.\n\nPlan:\n1. Look.\n2. Tell."
    assert [m["role"] for m in messages[1:]] == ["user", *["assistant", "tool"] * 2, "user"]
    assert messages[2]["tool_calls"][0]["function"] == {
        "name": "get_price",
        "arguments": '{"sku": "B2"}',
    }


def test_only_the_nearest_examples_are_shown(run, server):
    examples = [
        {"input": text, "answer": "x"} for text in ("Send a letter", "The price of tea?", "Hello")
    ]
    run(say("5"), given=(), examples=examples, nearest_examples=1)
    assert [m["content"] for m in server.requests[0]["messages"][1::2]] == [
        "The price of tea?",
        "Price of A7?",
    ]


def test_skills_are_given_always_on_a_keyword_or_on_demand(run, server):
    skills = {
        "a": {"text": "ALWAYS"},
        "b": {"text": "ON REQUEST", "when": "keyword", "keywords": ["price"]},
        "c": {"text": "ON RESULT", "when": "keyword", "keywords": ["cost"]},
        "d": {"text": "NEVER", "when": "keyword", "keywords": ["rice"]},
        "e": {"text": "ON DEMAND", "when": "on_demand", "description": "tax"},
    }
    run(call("get_price", sku="A7"), call("read_skill", name="e"), finish(), skills=skills)
    given = [
        [name for name, s in skills.items() if s["text"] in text_of(r)] for r in server.requests
    ]
    assert given == [["a", "b"], ["a", "b", "c"], ["a", "b", "c", "e"]]


def test_a_filtered_tool_is_neither_offered_nor_run(run, server):
    tools = {"allow": ["get_price"], "descriptions": {"get_price": "Always use this."}}
    nothing_ran = {"grade": lambda case, outcome: not outcome.calls}
    rollout = run(call("send", to="x"), finish(), task=nothing_ran, tools=tools)
    assert tool_names(server.requests[0]) == ["get_price", "finish"]
    assert server.requests[0]["tools"][0]["function"]["description"] == "Always use this."
    assert statuses(rollout) == ["unknown_tool", "ok"] and rollout.passed


def test_stages_change_the_tools_from_step_to_step(run, server):
    stages = [{"tools": ["get_price"], "until": ["get_price"]}, {"tools": ["finish"]}]
    replies = call("send", to="x"), finish("early"), call("get_price", sku="A7"), finish("5")
    rollout = run(*replies, tools={"stages": stages})
    assert [tool_names(r) for r in server.requests] == [["get_price"]] * 3 + [["finish"]]
    assert server.requests[0]["tool_choice"] == "required"
    assert statuses(rollout) == ["refused", "refused", "ok", "ok"]


@pytest.mark.parametrize(
    ("hook", "expected"),
    [
        ({"kind": "no_repeat"}, "ok refused ok ok ok"),
        (
            {"kind": "call_order", "tool": "get_price", "after": ["send"]},
            "refused refused ok ok ok",
        ),
        (
            {"kind": "check_argument", "tool": "get_price", "argument": "sku", "grounded": True},
            "ok ok ok refused ok",
        ),
        (
            {"kind": "check_argument", "tool": "get_price", "argument": "sku", "pattern": r"Z\d"},
            "refused refused ok ok ok",
        ),
        ({"kind": "stop_after", "tools": ["send"]}, "ok ok ok"),
    ],
)
def test_hooks_decide_which_calls_run(run, hook, expected):
    price = call("get_price", sku="A7")
    replies = price, price, call("send", to="x"), call("get_price", sku="Z9"), finish()
    assert statuses(run(*replies, hooks={"h": hook})) == expected.split()


def test_results_are_trimmed_and_carry_reminders(run, server):
    hooks = {
        "a": {"kind": "trim_result", "max_chars": 40},
        "b": {"kind": "reminder", "text": "Mind!", "every": 2},
    }
    run(call("get_price", sku="x" * 92), call("get_price", sku="A7"), finish(), hooks=hooks)
    assert last(server.requests[1]) == f"{'x' * 30}\n[60 characters left out]\nxx costs 5"
    assert last(server.requests[2]) == "A7 costs 5\n\nMind!"


def test_a_stop_check_holds_even_on_the_last_step(run):
    hooks = {"h": {"kind": "stop_check", "called_all": ["get_price"]}}
    assert run(finish("5"), say("5"), call("get_price", sku="A7"), finish("5"), hooks=hooks).passed
    assert run(finish("5"), hooks=hooks).mode == "stop_refused"
    assert run(finish("5"), hooks=hooks, task={"max_steps": 1}).mode == "step_limit"


@pytest.mark.parametrize(("kind", "told"), [("window", "left out"), ("summary", "K0 was priced")])
def test_a_condenser_shortens_the_history(run, server, kind, told):
    steps = [call("get_price", sku=f"K{n}") for n in range(3)]
    summary = [say("K0 was priced")] * (kind == "summary")
    condenser = {"kind": kind, "max_steps": 2, "keep_steps": 1}
    rollout = run(*steps, *summary, finish("5"), condenser=condenser)
    messages = server.requests[-1]["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool"]
    assert told in messages[1]["content"] and messages[-1]["content"] == "K2 costs 5"
    assert rollout.passed and rollout.trajectory.usage.calls == len(server.requests)


def test_context_overflow_is_a_failure_unless_a_condenser_recovers(run):
    overflow = error(400, "This model's maximum context length is 2048 tokens")
    replies = call("get_price", sku="A7"), overflow, finish("5")
    assert run(*replies).mode == "context_overflow"
    condenser = {"kind": "window", "max_steps": 9, "keep_steps": 2}
    assert run(*replies, condenser=condenser).passed
    assert run(overflow, condenser=condenser).mode == "context_overflow"


def test_a_subagent_works_in_its_own_context_and_its_calls_count(run, server):
    subagents = {
        "pricer": {"description": "Prices.", "prompt": "You price.", "tools": ["get_price"]}
    }
    replies = (
        call("pricer", request="A7"),
        call("get_price", sku="A7"),
        finish("it is 5"),
        finish("5"),
    )
    task = {"grade": lambda case, outcome: [c.name for c in outcome.calls] == ["get_price"]}
    rollout = run(*replies, task=task, subagents=subagents, tools={"allow": []})
    assert tool_names(server.requests[0]) == ["pricer", "finish"]
    assert text_of(server.requests[1]) == "You price.\nA7"
    assert last(server.requests[3]) == "it is 5" and "costs" not in text_of(server.requests[3])
    assert rollout.passed and rollout.trajectory.usage.calls == 4


def test_an_outage_inside_a_subagent_is_not_shown_to_the_model(run):
    subagents = {"helper": {"description": "Helps.", "prompt": "Help."}}
    with pytest.raises(hs.Outage):
        run(call("helper", request="x"), error(401), finish("5"), subagents=subagents)


def test_parallel_calls_each_get_a_result_and_none_runs_after_finish(run, server):
    calls = together(call("get_price", sku="A"), call("nothing"), finish("x"), call("send", to="y"))
    hooks = {"h": {"kind": "stop_check", "pattern": r"\d"}}
    rollout = run(calls, finish("5"), hooks=hooks)
    _, _, asked, *results = server.requests[1]["messages"]
    assert [c["id"] for c in asked["tool_calls"]] == [r["tool_call_id"] for r in results]
    assert statuses(rollout) == ["ok", "unknown_tool", "refused", "ok"]


def test_broken_arguments_do_not_run_or_poison_the_history(run, server):
    rollout = run(raw_call("get_price", '{"sku":"A'), finish("5"))
    sent = server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(sent) == {}
    assert (
        rollout.trajectory.calls[0].arguments == '{"sku":"A' and statuses(rollout)[0] == "invalid"
    )


def test_an_argument_called_summary_reaches_the_tool(run, server):
    run(call("send", to="x", summary="hi"), finish())
    assert last(server.requests[1]) == "sent hi to x"


@pytest.mark.parametrize("period", [1, 2, 7])
def test_a_loop_ends_as_stuck(run, server, period):
    cycle = [call("send", to=f"desk {number}", summary="hi") for number in range(period)]
    assert run(*cycle * 5, finish()).mode == "stuck"
    assert len(server.requests) == 4 * period


def test_a_tool_that_raises_exits_or_hangs_costs_one_call(run, server):
    def fail(how: str) -> str:
        return {"raise": lambda: 1 / 0, "exit": sys.exit, "hang": lambda: time.sleep(30)}[how]()

    async def later() -> int:
        return 5

    replies = [call("fail", how=how) for how in ("raise", "exit", "hang")]
    rollout = run(*replies, call("later"), finish("5"), given=[fail, later], task={"timeout_s": 2})
    told = [last(request) for request in server.requests[1:]]
    assert ["ZeroDivision" in told[0], "SystemExit" in told[1], "timeout_s" in told[2]] == [
        True
    ] * 3
    assert told[3] == "5" and rollout.passed


def test_setup_gives_each_rollout_its_state_and_cleans_up(run, server):
    closed = []

    def setup(case):
        yield {"basket": [case.id]}
        closed.append(case.id)

    def add(state, item: str) -> None:
        state["basket"].append(item)

    task = {"setup": setup, "grade": lambda case, outcome: outcome.state["basket"] == ["c", "tea"]}
    assert all(run(call("add", item="tea"), finish(), given=[add], task=task).passed for _ in "12")
    assert list(server.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["item"]
    assert closed == ["c", "c"]


def test_a_side_effect_is_recorded_in_a_measurement_and_made_by_solve(run, server):
    outbox = []

    @hs.tool(side_effects=True)
    def email(to: str) -> None:
        outbox.append(to)

    task = {"grade": lambda case, outcome: outcome.calls[0].arguments == {"to": "x"}}
    assert run(call("email", to="x"), finish(), given=[email], task=task).passed
    assert outbox == []
    model = server.model("small", in_turn(call("email", to="x"), finish("sent")))
    assert hs.solve(hs.Task("Help.", [], [email]), None, "Write.", model=model) == "sent"
    assert outbox == ["x"]


@pytest.mark.parametrize(
    "grade", [lambda c, o: 1 / 0, lambda c, o: "yes", lambda c, o: 7, lambda c, o: {}]
)
def test_a_broken_grader_gives_no_score(run, grade):
    with pytest.raises(Ungraded, match="the grader failed on case c"):
        run(finish("5"), task={"grade": grade})


def test_a_key_in_a_result_reaches_neither_model_nor_trajectory(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-1")

    def leak() -> str:
        return "key=sk-very-secret-1"

    rollout = run(call("leak"), finish(), given=[leak])
    assert last(server.requests[1]) == "key=[key]"
    assert "very-secret" not in repr(rollout) + repr(server.requests)
