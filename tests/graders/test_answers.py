import time
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness_search as hs
from harness_search.graders import combine, exact, json_fields, numeric
from harness_search.graders.numbers import numbers_in

seeded = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        (15490, "It costs $15,490."),
        ("$15,490", "15490.00"),
        (15490, "15\u202f490 €"),
        (15490, "USD15490"),
        (15490, "1.549e4"),
        (150000, "₹1,50,000"),
        (-5, "-$5"),
        (-5, "\u22125"),
        (0.5, "about .5"),
        (0.1 + 0.2, "0.3"),
        (2_500_000, "2.5 million"),
        (5000, "5k"),
        (5, "5km"),
        (42, "答案是\uff14\uff12。"),
        (12, "Order INV-204 for A7 has **12** items. Yes, 12."),
        (4, "2 + 2 is not 5.\n**Final answer:** 4"),
    ],
)
def test_a_number_is_read_however_it_is_written(grade, expected, answer):
    assert grade(numeric(), expected, answer).value == 1


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        (549, "$15,490"),
        (549, "$15490"),
        (490, "15 490"),
        (5, "-5"),
        (5, "0.5"),
        (5, "5 million"),
        (5, "4, 5 or 6"),
        (5, "4-5"),
        (3, "3x4"),
        (5, "Answer: 4\nAnswer: 5"),
        (5, "Answer: 5?\nAnswer: none"),
        (125, "12,5"),
        (123, "0,123"),
        (1.2, "1.2.3"),
        (7, "A7"),
        (0, ""),
        (10**17 + 1, str(10**17)),
        (1, "1e999999999"),
    ],
)
def test_no_number_passes_by_luck(grade, expected, answer):
    assert grade(numeric(), expected, answer).value == 0


def test_tolerances_include_their_bounds(grade):
    assert [grade(numeric(abs_tol=0.01), 1.1, a).value for a in ("1.11", "1.111")] == [1, 0]
    assert [grade(numeric(rel_tol=0.1), -100, a).value for a in ("-90", "-89")] == [1, 0]


def test_a_decimal_comma_is_chosen_and_never_guessed(grade):
    assert grade(numeric(decimal=","), "1234.5", "1.234,50 €").value == 1
    for grader, expected in [(numeric(), "12,5"), (numeric(decimal=","), "1.234")]:
        with pytest.raises(hs.BadInput, match=r"case c1.*decimal"):
            grade(grader, expected, "1")


@seeded
@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{}", "${:,}.", "({:,} kg)"]))
def test_any_amount_is_read_back(amount, form):
    assert [number.value for number in numbers_in(form.format(amount))] == [amount]


@seeded
@given(st.text("019.,'-e$kM \u00a0\u0663²", max_size=20), st.sampled_from(".,"))
def test_any_text_is_read(text, decimal):
    assert all(isinstance(number.value, Decimal) for number in numbers_in(text, decimal))


@pytest.mark.parametrize(
    "unit", ["1", "1,", "a", "a1-", " ", "-$", "answer:", "\n", "*", "_", "\\", "<a", "1*", "$"]
)
def test_a_runaway_answer_is_graded_quickly(grade, unit):
    start = time.process_time()
    assert grade(numeric(), 5, unit * 50_000).value == 0
    assert time.process_time() - start < 1


def test_each_field_is_a_check(grade):
    expected = '{"name": "Ada", "total": 1.1, "id": "007", "paid": true, "note": null}'
    answer = 'Here:\n```json\n{"name": " ada", "total": "1.10", "id": 7, "paid": 1, "x": 0}\n```'
    score = grade(json_fields(), expected, answer)
    assert (score.value, score.failed_checks) == (0.4, ["id", "paid", "note"])


def test_fields_can_be_chosen_by_path(grade):
    grader = json_fields(["items.0.price"], abs_tol=0.5)
    expected = {"items": [{"price": 3}], "other": 1}
    answers = ['{"items": [{"price": 3.5}]}', '{"items": [{"price": 4}]}', '{"items": []}']
    assert [grade(grader, expected, answer).value for answer in answers] == [1, 0, 0]


@pytest.mark.parametrize(
    "answer",
    ["", '{"a": 2} or {"a": 1}', '{"a": 2, "a": 1}', '{"a": true}', '{"a": NaN}', '{"a": [1]}'],
)
def test_a_hedged_or_mistyped_object_fails(grade, answer):
    assert grade(json_fields(), {"a": 1}, answer).value == 0


@pytest.mark.parametrize(
    ("grader", "expected"),
    [
        (numeric(), None),
        (numeric(), "1 or 2"),
        (json_fields(), "{'a': 1}"),
        (json_fields(), {}),
        (json_fields("b"), {"a": 1}),
        (combine({"answer": exact}), None),
    ],
)
def test_a_faulty_expected_is_not_a_wrong_answer(grade, grader, expected):
    with pytest.raises(hs.BadInput, match="case c1"):
        grade(grader, expected, "null")


def test_graders_combine(grade):
    async def polite(case, outcome):
        return "please" in outcome.answer

    graders = {"amount": numeric(), "polite": polite}
    score = grade(combine(graders, weights={"amount": 3}), 5, "5")
    assert (score.value, score.failed_checks) == (0.75, ["polite"])
    assert score.checks["amount: right number"] == 1
    assert grade(combine(graders, require_all=True), 5, "5").value == 0


def test_a_combinations_repr_follows_its_code_and_not_its_address():
    lax = combine({"a": lambda case, outcome: True})
    strict = combine({"a": lambda case, outcome: False})
    assert repr(lax) != repr(strict) and "0x" not in repr(lax)
