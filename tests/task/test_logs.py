import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.logs import load_teacher_traces


def say(role, content=None, **more):
    return {"role": role, "content": content, **more}


def call(call_id, arguments, name="find"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def log(request, answer="done"):
    return [say("user", request), say("assistant", answer)]


def load(cases, **options):
    return load_cases(hs.Task("", cases, **options))


def traces(cases, **options):
    task = hs.Task("", cases, **options)
    found = load_teacher_traces(task, load_cases(task))
    return {key: trace.answer for key, trace in found.items()}


FULL = [
    say("system", "Be brief."),
    say("assistant", "Hello!"),
    say("user", [{"type": "text", "text": "Where is A?"}]),
    say("user", "And B?"),
    say("assistant", "Looking.", tool_calls=[call("1", '{"id": "A"}'), call("2", {"id": "B"})]),
    say("tool", [{"type": "text", "text": "Oslo"}], tool_call_id="2"),
    say("tool", {"city": "Rome"}, tool_call_id="1"),
    say("assistant", [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Both."}]),
    say("user", "Thanks. Now cancel C."),
    say("assistant", "Cancelled."),
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(FULL),
        json.dumps([FULL]),
        json.dumps({"messages": FULL}),
        json.dumps([{"messages": FULL, "tools": []}]),
        "\n".join(map(json.dumps, FULL)),
    ],
    ids=["bare", "list", "object", "objects", "a message a line"],
)
def test_a_log_is_a_case_of_its_first_turn(tmp_path, text):
    (tmp_path / "log.json").write_text(text)
    [case] = load(tmp_path / "log.json")
    assert (case.input, case.expected) == ("Where is A?\n\nAnd B?", "Both.")
    assert case.data["calls"] == [
        {"name": "find", "arguments": {"id": "A"}, "result": '{"city": "Rome"}'},
        {"name": "find", "arguments": {"id": "B"}, "result": "Oslo"},
    ]
    assert "cancel" not in str(case.data)


def test_a_finish_call_is_the_answer_and_narration_is_not():
    finish = say("assistant", tool_calls=[call("1", {"message": "42"}, "finish")])
    [case] = load([[say("user", "q"), finish]])
    assert (case.expected, case.data["calls"]) == ("42", [])
    with pytest.raises(hs.BadInput, match="no `expected`"):
        load([FULL[:5]])


def test_legacy_function_calls_are_read():
    asked = say("assistant", function_call={"name": "find", "arguments": ""})
    [case] = load([[say("user", "q"), asked, say("function", "r"), say("assistant", "a")]])
    assert case.data["calls"] == [{"name": "find", "arguments": {}, "result": "r"}]


def test_a_column_of_messages_beside_an_input_is_only_data():
    [case] = load([{"input": "q", "expected": "a", "messages": FULL}])
    assert (case.input, case.data) == ("q", {"messages": FULL})


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (say("user", [{"type": "image_url"}]), "'image_url' is not text"),
        (say("assistant", tool_calls=[call("1", '{"id": "A')]), "not a JSON object"),
        (say("tool", "r", tool_call_id="9"), "answers no call"),
        (say("robot", "r"), "'robot'"),
    ],
)
def test_a_faulty_log_is_refused_by_message(message, cause):
    with pytest.raises(hs.BadInput, match=f"item 2, message 2: .*{cause}"):
        load([log("fine"), [say("user", "q"), message]])


CASES = [
    {"id": s, "input": f"{s} q", "expected": "a", "split": s} for s in ("train", "val", "test")
]


def test_a_file_of_logs_teaches_with_its_train_cases_only():
    rows = [{"id": c["id"], "split": c["split"], "messages": log(c["input"])} for c in CASES]
    assert traces(rows) == {"train": "done"}
    assert traces(CASES) == {}


@pytest.mark.parametrize(
    ("teacher", "found"),
    [
        ([log("TRAIN  q", "a"), log("val q"), log("test q"), log("unknown")], {"train": "a"}),
        ([{"id": "train", "messages": log("worded otherwise", "a")}], {"train": "a"}),
        ([{"id": "request-9", "messages": log("train q", "a")}], {"train": "a"}),
        ([{"id": "train", "messages": log("test q", "secret")}], {}),
        ([log("train q", None), log("train q", "a")], {"train": "a"}),
    ],
)
def test_traces_match_by_id_or_input_and_never_leave_train(teacher, found):
    assert traces(CASES, teacher=teacher) == found


def test_an_input_that_a_test_case_shares_needs_the_train_cases_id():
    cases = [row | {"input": "same", "world": row["id"]} for row in CASES]
    logs = [log("same", "whose?"), {"id": "test", "messages": log("same", "secret")}]
    assert traces(cases, teacher=logs, setup=lambda case: None) == {}
    logs.append({"id": "train", "messages": log("same", "a")})
    assert traces(cases, teacher=logs, setup=lambda case: None) == {"train": "a"}


@pytest.mark.parametrize(("teacher", "cause"), [([log("?")], "no log is of"), (CASES, "is no log")])
def test_a_teacher_that_cannot_teach_is_an_error(teacher, cause):
    with pytest.raises(hs.BadInput, match=cause):
        traces(CASES, teacher=teacher)


KEYS = st.sampled_from(["id", "function", "name", "arguments", "type", "text"])
JUNK = st.recursive(
    st.sampled_from([None, 0, 1, "", "text", "finish", "{}", "[1]"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
MESSAGE = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool"])},
    optional=dict.fromkeys(["content", "tool_calls", "function_call", "tool_call_id"], JUNK),
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(MESSAGE | JUNK, max_size=3))
def test_any_messages_give_a_case_or_a_message_that_places_the_fault(messages):
    try:
        [case] = load([[say("user", "q"), *messages]], grade=lambda case, outcome: True)
    except hs.BadInput as error:
        assert "item 1, message" in str(error)
    else:
        assert case.input.startswith("q")
