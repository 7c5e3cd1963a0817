"""Cases and logs load with their data, and without their answers in the input."""

import json

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel
from scripted import say, text_of

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.score import Call

ARGS = {"id": "A7"}
ASK, REPLY = {"role": "user", "content": "Where?"}, {"role": "assistant", "content": "In Oslo."}
THOUGHT = {"text": "No.", "thought": True}
THANKS = {"role": "user", "content": "Thanks."}


def load(cases, **options):
    return load_cases(hs.Task("", cases, **options))


def anything(case, outcome):
    return True


def with_call(entry):
    asked = {"role": "assistant", "content": "", "tool_calls": [entry]}
    return [ASK, asked, {"role": "tool", "content": "Oslo"}, REPLY]


CALLS = [
    {"name": "find", "args": ARGS, "id": "1", "type": "tool_call"},
    {"type": "tool_use", "id": "1", "name": "find", "input": ARGS},
    {"name": "find", "parameters": ARGS},
    {"functionCall": {"name": "find", "args": ARGS}},
    {"toolUse": {"toolUseId": "1", "name": "find", "input": ARGS}},
    {"type": "function_call", "call_id": "1", "name": "find", "arguments": json.dumps(ARGS)},
    {"type": "tool-call", "toolCallId": "1", "toolName": "find", "input": ARGS},
    {"tool_name": "find", "tool_kwargs": ARGS, "tool_id": "1"},
    {"name": "find", "arguments": None, "args": ARGS},
]
LANGCHAIN = [
    {"type": "human", "content": "Where?"},
    {"type": "ai", "content": [CALLS[1]], "tool_calls": [CALLS[0]], "invalid_tool_calls": []},
    {"type": "tool", "content": "Oslo", "tool_call_id": "1"},
    {"type": "ai", "content": "In Oslo."},
]
LOGS = {
    "openai": with_call({"function": {"name": "find", "arguments": ARGS}}),
    "langchain": LANGCHAIN,
    "messages_to_dict": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "dumpd": [
        {"lc": 1, "type": "constructor", "id": [f"{m['type'].title()}Message"], "kwargs": m}
        for m in LANGCHAIN
    ],
    "anthropic": [
        ASK,
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, CALLS[1]]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Oslo"}],
        },
        REPLY,
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "Where?"}, {"cachePoint": {"type": "default"}}]},
        {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {}}}, CALLS[4]]},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "Oslo"}]}}],
        },
        REPLY,
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Where?"}]},
        {"role": "model", "parts": [CALLS[3]]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": "Oslo"}}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "In Oslo."}]},
        {"role": "model", "parts": [{"text": None, "thought_signature": "eA=="}]},
    ],
    "langchain, streamed": [*LANGCHAIN[:3], {"type": "AIMessageChunk", "content": "In Oslo."}],
    "ai sdk": [
        ASK,
        {"role": "assistant", "content": [CALLS[6]]},
        {
            "role": "tool",
            "content": [{"type": "tool-result", "output": {"type": "text", "value": "Oslo"}}],
        },
        REPLY,
    ],
    "responses": [
        ASK,
        {"type": "reasoning", "summary": []},
        CALLS[5],
        {"type": "function_call_output", "call_id": "1", "output": "Oslo"},
        REPLY,
    ],
}


@pytest.mark.parametrize("entry", CALLS)
def test_a_call_keeps_its_arguments_in_a_log_and_in_a_column(entry):
    for row in (with_call(entry), {"input": "Where?", "calls": [entry]}):
        [case] = load([row], grade=anything)
        outcomes = [
            hs.Outcome("", [Call("find", {"id": n})], None, None, None) for n in ("A7", "B")
        ]
        assert [hs.graders.tool_calls()(case, outcome).value for outcome in outcomes] == [1, 0]


def test_arguments_under_an_unknown_key_are_refused():
    with pytest.raises(hs.BadInput, match=r"message 2: .*unknown key 'payload'"):
        load([with_call({"name": "find", "payload": ARGS})])


@pytest.mark.parametrize("column", ["messages", "input"])
@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
def test_a_log_of_any_framework_is_the_same_case(log, column):
    [case] = load([{column: log}], grade=anything)
    assert (case.input, case.expected) == ("Where?", "In Oslo.")
    assert case.data["calls"] == [{"name": "find", "arguments": ARGS, "result": "Oslo"}]


@pytest.mark.parametrize(
    "value",
    [
        [ASK, REPLY],
        [ASK, REPLY, THANKS],
        {"messages": [ASK, REPLY]},
        json.dumps([ASK, REPLY]),
        str([ASK, REPLY]),
        np.array([ASK, REPLY]),
        [("human", "Where?"), ("ai", "In Oslo.")],
        [{"from": "human", "value": "Where?"}, {"from": "gpt", "value": "In Oslo."}],
    ],
)
def test_a_log_under_input_does_not_show_its_answer(value):
    [case] = load([{"input": value, "expected": "In Oslo."}])
    assert case.input == "Where?"


@pytest.mark.parametrize(
    "rows",
    [
        [{"input": [ASK, REPLY], "expected": "Oslo"}],
        [{"input": [ASK, REPLY], "expected": "It is in the capital of Norway."}],
        [{"input": LOGS["openai"], "expected": "found"}],
        [{"input": [ASK, REPLY, THANKS]}],
        [{"input": [ASK, REPLY | {"content": [THOUGHT]}], "expected": "no"}],
        [{"input": [ASK, REPLY], "expected": answer} for answer in ("In Oslo.", "In Rome.")],
    ],
)
def test_replies_that_may_give_the_answer_away_are_refused(rows):
    with pytest.raises(hs.BadInput, match=r"item \d: .*call the column `messages`"):
        load(rows, grade=anything)


@pytest.mark.parametrize("value", [[ASK], [ASK, REPLY], [ASK, REPLY, THANKS]])
def test_a_conversation_that_holds_no_answer_is_shown_whole(value):
    [case] = load([{"input": value, "expected": "polite"}])
    assert json.loads(case.input) == value


def test_a_first_turn_is_not_held_to_a_later_turns_answer():
    later = [{"role": "assistant", "content": "Welcome."}]
    with pytest.raises(hs.BadInput, match="later turn"):
        load([{"messages": [ASK, REPLY, THANKS, *later], "expected": "Welcome."}])


def test_logs_that_all_start_with_one_example_are_refused():
    logs = [[ASK, REPLY, {"role": "user", "content": f"q{n}"}, REPLY] for n in range(3)]
    with pytest.raises(hs.BadInput, match="every log has the same first turn"):
        load(logs)


def test_cases_that_name_a_speaker_are_no_log(tmp_path):
    rows = [{"speaker": who, "text": f"{who} q", "expected": "a"} for who in ("user", "bot")]
    (tmp_path / "cases.json").write_text(json.dumps({"cases": rows}))
    assert len(load("cases.json?input=text", folder=tmp_path)) == 2


def test_a_bare_request_keeps_its_column_of_calls():
    [case] = load([{"messages": [ASK], "calls": ["find"]}], grade=anything)
    assert (case.input, case.data["calls"]) == ("Where?", ["find"])


MISSING = [pd.NaT, pd.NA, np.datetime64("NaT", "ns"), np.float32("nan")]


@pytest.mark.parametrize("missing", MISSING, ids=repr)
def test_a_missing_value_is_an_empty_cell(missing):
    row = {"input": "q", "expected": "a"}
    assert load([row | dict.fromkeys(["id", "group", "split"], missing)]) == load([row])
    with pytest.raises(hs.BadInput, match="no `expected`"):
        load([row | {"expected": missing}])
    with pytest.raises(hs.BadInput, match="`input` is empty"):
        load([row | {"input": missing}])


def test_a_frame_with_gaps_in_its_dates_is_evaluated(server, in_tmp):
    dates = pd.to_datetime(["2024-01-31", None])
    inputs = [{"closed": closed} for closed in dates]
    frame = pd.DataFrame({"input": inputs, "expected": "a", "closed": dates, "split": "test"})
    task = hs.Task("Answer.", frame, setup=lambda case: None)
    assert hs.evaluate(task, model=server.model("small", lambda _: say("a"))).accuracy == 1
    assert any('{"closed": null}' in text_of(request) for request in server.requests)


def test_blocks_that_are_a_librarys_objects_keep_their_calls_and_text():
    class Block(BaseModel, extra="allow"):
        pass

    cited = [Block(type="text", text="In "), Block(type="text", text="Oslo.", citations=[{}])]
    called = {"role": "assistant", "content": [Block(**CALLS[1])]}
    [case] = load([[ASK, called, LOGS["anthropic"][2], {"role": "assistant", "content": cited}]])
    assert case.expected == "In Oslo."
    assert case.data["calls"] == [{"name": "find", "arguments": ARGS, "result": "Oslo"}]


@pytest.mark.parametrize(
    ("result", "text"),
    [(0, "0"), ([{"json": {"a": 1}}], '{"a": 1}'), ([{"type": "input_text", "text": "a"}], "a")],
)
def test_a_result_is_the_text_that_the_model_saw(result, text):
    output = {"type": "function_call_output", "call_id": "1", "output": result}
    [case] = load([[ASK, CALLS[5], output, REPLY]])
    assert case.data["calls"][0]["result"] == text


def test_results_without_ids_go_to_the_call_of_their_name():
    calls = {"role": "model", "parts": [{"functionCall": {"name": name}} for name in "ab"]}
    results = [{"functionResponse": {"name": name, "response": name}} for name in "ba"]
    [case] = load([[ASK, calls, {"role": "user", "parts": results}, REPLY]])
    assert [call["result"] for call in case.data["calls"]] == ["a", "b"]


@pytest.mark.parametrize(
    "log",
    [
        lambda text: {"messages": [{"role": "system", "content": text}, ASK, REPLY]},
        lambda text: {"system": [{"type": "text", "text": text}], "messages": [ASK, REPLY]},
        lambda text: {"systemInstruction": {"parts": [{"text": text}]}, "messages": [ASK, REPLY]},
    ],
)
def test_system_prompts_that_differ_are_not_lost_in_silence(tmp_path, log):
    def inputs(options=""):
        return sorted(case.input for case in load(f"logs.json{options}", folder=tmp_path))

    (tmp_path / "logs.json").write_text(json.dumps([log("For Ann."), log("For Bob.")]))
    with pytest.raises(hs.BadInput, match=r"system prompt differs.*\?system=input"):
        inputs()
    assert inputs("?system=input") == ["For Ann.\n\nWhere?", "For Bob.\n\nWhere?"]
    assert inputs("?system=drop") == ["Where?"] * 2
    assert [case.input for case in load([log("For Ann.")] * 2)] == ["Where?"] * 2


def test_a_tasks_own_option_may_be_called_agent(tmp_path):
    (tmp_path / "task.py").write_text(
        "import harness_search as hs\ndef task(agent='Bo'):\n    return hs.Task(agent, [])\n"
    )
    task = hs.load_task(tmp_path, agent="Ada")
    assert (task.instructions, task.agent) == ("Ada", "built-in")
    assert hs.load_task(tmp_path).instructions == "Bo"
