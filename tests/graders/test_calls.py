import json

import pytest

import harness_search as hs
from harness_search.graders import tool_calls
from harness_search.task.score import Call

FIND, REFUND = Call("find", {"id": "A7"}), Call("refund", {"id": "A7", "amount": 5})
WANTED = [{"name": call.name, "arguments": call.arguments} for call in (FIND, REFUND)]


def test_calls_come_from_expected_or_data_as_objects_or_text(grade):
    openai = [{"function": call | {"arguments": json.dumps(call["arguments"])}} for call in WANTED]
    for wanted in (WANTED, json.dumps(WANTED), openai, ["find", "refund"]):
        assert grade(tool_calls(), wanted, calls=[REFUND, FIND]).value == 1
    case = hs.Case("c", "q", "an answer", {"calls": json.dumps(WANTED)})
    assert tool_calls()(case, hs.Outcome("", [FIND, REFUND], None, None, None)).value == 1


@pytest.mark.parametrize(
    ("options", "calls", "value", "first_failure"),
    [
        ({}, [], 0, "calls find"),
        ({}, [FIND], 1 / 2, "calls refund"),
        ({}, [FIND, Call("refund", {"id": "A7", "amount": 50})], 1 / 3, "arguments of refund"),
        ({}, [FIND, Call("refund", {"id": "A7"})], 1 / 3, "arguments of refund"),
        ({}, [FIND, REFUND, REFUND], 2 / 3, "no extra calls"),
        ({}, [FIND, Call("refund", REFUND.arguments, error="no")], 1 / 2, "arguments of refund"),
        ({}, [Call("find", {}, error="invalid"), FIND, REFUND], 1, None),
        ({}, [FIND, Call("refund", {"id": "a7", "amount": "5.00", "note": "x"})], 1, None),
        ({"allow_extra": True}, [FIND, FIND, REFUND], 1, None),
        ({"ordered": True}, [REFUND, FIND], 2 / 3, "order of calls"),
        ({"ordered": True, "allow_extra": True}, [REFUND, FIND, REFUND], 1, None),
        ({"ignore_tools": "find"}, [REFUND], 1, None),
        ({"ignore_arguments": ["refund.amount"]}, [FIND, Call("refund", {"id": "A7"})], 1, None),
    ],
)
def test_scores_and_names_the_fault(grade, options, calls, value, first_failure):
    score = grade(tool_calls(**options), WANTED, calls=calls)
    assert (score.value, next(iter(score.failed_checks), None)) == (value, first_failure)


def test_a_loose_expectation_does_not_take_a_strict_ones_call(grade):
    assert grade(tool_calls(), ["find", WANTED[0]], calls=[FIND, Call("find", {})]).value == 1
    assert grade(tool_calls(), ["find", "find"], calls=[FIND]).value == 0.5


def test_a_case_can_expect_no_calls(grade):
    assert [grade(tool_calls(), "[]", calls=calls).value for calls in ([], [FIND])] == [1, 0]


def test_a_logged_call_may_fail_as_it_did_for_the_teacher(grade):
    logged = [WANTED[0] | {"result": "No such order."}]
    assert grade(tool_calls(), logged, calls=[Call("find", FIND.arguments, error="no")]).value == 1


def test_an_invalid_call_matches_no_logged_call(grade):
    refused = Call("find", FIND.arguments, error="no", is_invalid=True)
    assert grade(tool_calls(), [WANTED[0] | {"result": "ok"}], calls=[refused]).value == 0


def test_only_a_logged_call_expects_the_defaults_that_it_left_out(grade):
    deep = Call("find", {"id": "A7", "deep": True}, defaults={"deep": False})
    wanted = [WANTED[0], WANTED[0] | {"result": "ok"}]
    assert [grade(tool_calls(), [one], calls=[deep]).value for one in wanted] == [1, 0]


@pytest.mark.parametrize(
    "expected", [None, "refund", "5", [{}], [{"name": "find", "argumets": {}}]]
)
def test_unreadable_expected_calls_are_not_a_wrong_answer(grade, expected):
    with pytest.raises(hs.BadInput, match="case c1"):
        grade(tool_calls(), expected)
