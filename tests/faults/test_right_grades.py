"""The ready graders pass what is right, and nothing else."""

import asyncio
import csv
import json
import threading
import unicodedata
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python
from scripted import call, in_turn, say

import harness_search as hs
from harness_search.graders import combine, exact, json_fields, numeric, tool_calls
from harness_search.task.inputs.cases import load_cases
from harness_search.task.score import Call


def score(grader, expected, answer="", calls=()):
    case = expected if isinstance(expected, hs.Case) else hs.Case("c", "q", expected)
    grade = grader(case, hs.Outcome(answer, calls, None, None, None))
    return grade if isinstance(grade, hs.Score) else hs.Score(grade)


def written(value):
    """As a model that knows the value would write it."""
    data = to_jsonable_python(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def loaded(folder, form, expected):
    """The case that a source of this form gives for the value."""
    row, path = {"input": "q", "expected": expected}, folder / f"cases.{form}"
    if form == "jsonl":
        path.write_text(written(row), encoding="utf-8")
    elif form == "parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    elif form == "csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([row, ["q", written(expected)]])
    elif form == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(list(row))
        book.active.append(["q", written(expected)])
        book.active["B2"].data_type = "s"
        book.save(path)
    source = {"dicts": [row], "frame": pd.DataFrame([row])}.get(form, path)
    [case] = load_cases(hs.Task("", source))
    return case


FORMS = ["dicts", "frame", "jsonl", "csv", "parquet", "xlsx"]
LETTERS = st.characters(categories=["L", "M", "N", "P", "S"]) | st.sampled_from(
    "\u09df\u0301\u212b "
)
TEXT = st.text(LETTERS, min_size=1, max_size=8).filter(str.strip)
NUMBER = st.one_of(
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(-(10**20), 10**20, places=3),
)
SCALAR = st.one_of(
    TEXT,
    NUMBER,
    st.booleans(),
    st.dates(),
    st.times(),
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)),
    st.timedeltas(timedelta(0), timedelta(999)),
)
KEY = st.sampled_from(["a", "a.b", "b", "e\u0301", "0"])
VALUE = st.recursive(
    SCALAR,
    lambda inner: inner.map(lambda item: [item, item]) | st.dictionaries(KEY, inner, min_size=1),
    max_leaves=3,
)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=25)
@given(value=VALUE, number=NUMBER, key=KEY)
def test_every_expected_passes_its_own_grader(tmp_path_factory, form, value, number, key):
    folder = tmp_path_factory.getbasetemp()
    assert score(exact, loaded(folder, form, value), written(value)).value == 1
    assert score(numeric(), loaded(folder, form, number), written(number)).value == 1
    fields = {key: value}
    assert score(json_fields(), loaded(folder, form, fields), written(fields)).value == 1
    case = loaded(folder, form, [{"name": "f", "arguments": {"x": value}}])
    made = Call("f", json.loads(written({"x": value})))
    assert score(tool_calls(), case, calls=[made]).value == 1


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (unicodedata.normalize("NFC", "হ\u09df"), "হ\u09df", "হয"),
        (date(2024, 1, 31), "2024-01-31", "2024-01-30"),
        (pd.Timestamp("2024-01-31"), "2024-01-31", "2024-01-31 09:00"),
        (datetime(2024, 1, 31, 9), "2024-01-31 09:00", "2024-01-31"),
        (Decimal("1.50"), "1.5", "1.51"),
        (float(np.float32(19.99)), "19.99", "19.98"),
        (np.int64(7), "7.0", "007"),
        (2.0**53, "9007199254740992", "9007199254740991"),
        ({3, 20}, "[20, 3]", "[3, 3]"),
        ([1], "[1.0]", "[true]"),
    ],
)
def test_a_value_is_compared_as_what_it_is(expected, right, wrong):
    assert [score(exact, expected, answer).value for answer in (right, wrong)] == [1, 0]
    for answer, value in [(right, 1), (wrong, 0)]:
        answer = answer if answer.startswith("[") else json.dumps(answer)
        assert score(json_fields(), {"x": expected}, f'{{"x": {answer}}}').value == value


OTHER_NUMBERS = [
    *("-{}", "minus {}", "Negative ${}", "- {}", "-USD {}", "-R${}", "$-{}", "-**{}**", "{}-"),
    *("({})", "(${})", "\u2014{}", "负{}", "{} degrees below zero", "moins {}", "-\u200b{}"),
    *("${}m", "{}m", "€{} M", "{} m USD", "${}MM", "{}b", "{} k", "{}mn", "{} bn", "{} millions"),
    *("{} lakh", "{} crore", "{} dozen", "{}-million", "**{}** million", "{} hundred thousand"),
    *("{}万", "{} Mio.", "{} Millionen", "{} quadrillion", "{} হাজার", r"{}\text{{ million}}"),
    *("{}½", "{} ¾", "{} 1/2", r"{}\frac{{1}}{{2}}", "{} and a half", "{} hours and a half"),
    *("{} tenths", "half of {}", "twice {}", "{} point five", "{}²", "{}^2", "{} squared", "√{}"),
    *(r"\sqrt{{{}}}", "sqrt({})", "the square root of {}", "{}π", r"{}\pi", "{}e3", "{} x 10^3"),
    *("{0}/{0}", "{0}+{0}", "{0}x{0}", "{0}**{0}", "{0} times {0}", "{0} {0}", "{0}:{0}"),
    *("{0} feet {0} inches", r"\frac{{x}}{{{}}}", "not {}", "It isn't {}.", "more than {}", "<{}"),
    *(">= {}", "at least {}", "{}+", "{} or more", "{} or sixty", "±{}", "{}?\nAnswer: none"),
    *("{} MEUR", "${} (in millions)", "{} (negative)", "{} below", "x + {}", "{} - x", "{} grand"),
]


@pytest.mark.parametrize("form", OTHER_NUMBERS)
def test_a_number_that_is_changed_or_bounded_is_not_the_number(form):
    assert score(numeric(), 30, form.format(30)).value == 0


@settings(max_examples=200)
@given(
    st.decimals(Decimal("0.01"), 10**20, places=2) | st.integers(2, 2000),
    st.sampled_from(["{}", "{:,}"]),
    st.sampled_from(OTHER_NUMBERS),
    st.sampled_from(["{}", "It is {}", "Answer: {}"]),
    st.decimals(-(10**20), 10**20, places=2) | st.sampled_from([Decimal("0.01"), 1]),
)
def test_numeric_never_passes_a_different_number(number, digits, form, sentence, difference):
    assume(difference)
    text = digits.format(number)
    assert score(numeric(), number, sentence.format(text)).value == 1
    assert score(numeric(), number + difference, sentence.format(text)).value == 0
    assert score(numeric(), number, sentence.format(form.format(text))).value == 0


@pytest.mark.parametrize(
    ("expected", "answers"),
    [
        (1250, ["1{,}250", r"$\boxed{1{,}250}$", r"\$1,\!250", r"1\,250", "1.25 \u00d7 10^3"]),
        (-30, ["minus 30", "negative $30", "-USD 30", "$-30", "-**30**", r"\(-30^\circ\)"]),
        (2_000_000, ["$2m", "2M", "€2 mn", "2 m USD", "20 lakh", r"2\text{ million}"]),
        (2.5, ["2½", "2 1/2", r"2\frac{1}{2}", "\u0662\u066b\u0665"]),
        (Fraction(-1, 2), ["-½", "-1/2", r"-\frac{1}{2}"]),
        (30, ["30 m", "30mm", "30 m^2", "30 m²", "30m/s", "30%", "a 30-day trial", "30 minutes"]),
        (30, ["<answer>30</answer>", "x => 30", "_30_", "- Total: 30", "It's 30!", "30 quarters"]),
        (30, ["x = 30, so the answer is 30.", "5 * 6\n**Answer:**\n30", "Two trains: 30 km", "৩০"]),
        (30, ["one 30 kg bag", "30 fourth graders", "30 M&Ms", "30 - a guess", "$30", "+30"]),
        ("$2m", ["2,000,000", "2M dollars", r"$\$2m$", "2 m USD"]),
        ("5 km", ["5", "5 kilometres", "5 is the distance", r"$5\text{ km}$", "$5$ km"]),
        (1250, ["1 250", "1 250.00 €", "1250, that is one thousand two hundred fifty."]),
        ("30 USD", ["$30", "30 dollars", "US$30", "$30 per month", "Adding the two, 30 usd"]),
        ("10 MB", ["10MB", "10 megabytes", "10 in total"]),
        ("60 km/h", ["60 kilometres per hour", "60 kph"]),
        ("20°C", ["20 degrees", "20 degrees Celsius", "20 °C"]),
        ("3 boxes", ["3 Boxes", "3 in all"]),
        ("1.8m", ["1.8m", "1.80 m"]),
    ],
)
def test_a_number_is_read_in_each_of_its_forms(expected, answers):
    assert [answer for answer in answers if score(numeric(), expected, answer).value < 1] == []


@pytest.mark.parametrize(
    ("expected", "answer"),
    [("$30", "30 cents"), ("$30", "€30"), ("5 km", "5 m"), ("30°C", "30 °F"), ("2m", "2")],
)
def test_a_number_in_another_unit_is_another_number(expected, answer):
    assert score(numeric(), expected, answer).value == 0


def test_a_decimal_point_that_cannot_mark_thousands_is_read_under_a_decimal_comma():
    assert score(numeric(decimal=","), 1.5, "1.5").value == 1
    assert score(numeric(decimal=","), 1.5, "1.500").value == 0


def test_json_fields_grades_each_leaf():
    items = [{"sku": "A", "qty": 1}, {"sku": "B", "qty": 2}]

    def graded(given):
        result = score(json_fields(), {"items": items}, json.dumps({"items": given}))
        return result.value, result.failed_checks

    assert graded(items) == (1, [])
    assert graded([items[0], {"sku": "B", "qty": 3}]) == (3 / 4, ["items.1.qty"])
    assert graded([*items, *items]) == (4 / 6, ["nothing extra in items"])
    assert graded([items[0], items[1] | {"free": True}]) == (4 / 5, ["nothing extra in items.1"])
    assert graded([])[0] == graded(dict(enumerate(items)))[0] == 0


def weather(city: str, unit: str = "C", days: int = 1) -> str:
    """The forecast."""
    return "Sunny."


@pytest.mark.parametrize(
    ("logged", "made", "accuracy"),
    [
        ({"city": "Oslo", "unit": "C"}, {"city": "Oslo"}, 1),
        ({"city": "Oslo"}, {"city": "Oslo", "unit": "C"}, 1),
        ({"city": "Oslo", "unit": "F"}, {"city": "Oslo"}, 0),
        ({"city": "Oslo"}, {"city": "Oslo", "unit": "F"}, 0),
        ({"city": "Oslo"}, {"city": "Oslo", "days": "many"}, 0),
    ],
)
def test_a_call_is_graded_as_it_ran(server, in_tmp, logged, made, accuracy):
    calls = [{"name": "weather", "arguments": logged, "result": "Sunny."}]
    cases = [{"input": "Oslo?", "calls": calls, "split": "test"}]
    task = hs.Task("Answer.", cases, [weather], tool_calls())
    model = server.model("small", in_turn(call("weather", **made), say("Sunny.")))
    assert hs.evaluate(task, model=model, split="test").accuracy == accuracy


def test_combined_async_graders_share_the_tools_loop_and_the_others_stay_off_it(server, in_tmp):
    loops, threads = set(), []

    async def look() -> str:
        """Look."""
        loops.add((asyncio.get_running_loop(), threading.get_ident()))
        return "ok"

    async def remote(case, outcome):
        return await look() == "ok"

    def blocking(case, outcome):
        threads.append(threading.get_ident())
        return True

    grade = combine({"a": remote, "b": combine({"c": remote, "d": blocking}), "e": exact})
    task = hs.Task("Answer.", [{"input": "q", "expected": "a", "split": "test"}], [look], grade)
    model = server.model("small", in_turn(call("look"), say("a")))
    assert hs.evaluate(task, model=model, split="test").accuracy == 1
    [(_, loop_thread)] = loops
    assert threads and loop_thread not in threads


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        *(("5 mg", "5 mcg"), ("5 mg", "5 µg"), ("5 mg", "5 mg/kg"), ("10 MB", "10 GB")),
        *(("10 MB", "10 Mb"), ("30 USD", "30 CAD"), ("30 USD", "$30 CAD"), ("5 kW", "5 kWh")),
        *(("5 m²", "5 m"), ("3 crates", "3 pallets"), (30, "30 or so, maybe forty")),
        *((30, "thirty-one, 30 was wrong"), (30, "30 km, or perhaps forty km"), (250, "1 250")),
    ],
)
def test_another_unit_or_a_second_number_in_words_fails(expected, answer):
    assert score(numeric(), expected, answer).value == 0
