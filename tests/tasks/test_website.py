import json
import re
from collections import Counter
from contextlib import contextmanager
from html import unescape

import httpx
import pytest

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import play

TASK = hs.load_task("website")
CASES = load_cases(TASK)
LOGIN = dict(zip(("username", "password"), re.findall("`(.+?)`", TASK.instructions), strict=False))


def case_of(template):
    return next(c for c in CASES if c.data["template"] == template and c.expected["values"])


def reply(values, status="SUCCESS"):
    fields = {"task_type": "retrieve", "status": status, "error_details": None}
    return json.dumps(fields | {"retrieved_data": values})


@contextmanager
def visit(case, login=LOGIN):
    """The panel over plain HTTP, which is far cheaper than a browser: a reader and a grader."""
    with contextmanager(TASK.setup)(case) as panel:
        url = f"http://127.0.0.1:{panel.server_port}/admin/"
        with httpx.Client(base_url=url, trust_env=False, verify=False) as client:
            client.post("login", data=login)
            yield (
                lambda page, /, **query: client.get(page, params=query).text,
                lambda answer: TASK.grade(case, hs.Outcome(answer, (), None, panel, None)),
            )


def column(html, number):
    rows = (re.findall("<td>(.*?)</td>", row) for row in html.split("<tr>"))
    return [unescape(re.sub("<.*?>", "", cells[number])) for cells in rows if cells]


@pytest.mark.parametrize("seed", range(3))
def test_cases(seed):
    rows = TASK.cases(seed)
    assert Counter(row["split"] for row in rows) == {"train": 10, "val": 10, "test": 30}
    assert len({row["input"] for row in rows}) == 50
    assert len({row["template"] for row in rows}) == 17
    assert sum(not row["expected"]["values"] for row in rows) == 1
    seen = {row["template"] for row in rows[:20]}
    assert sum(row["template"] not in seen for row in rows[20:]) >= 28


@pytest.mark.needs_chromium
def test_the_reference_scores_one_and_idling_zero():
    assert len(TASK.specs) == 15
    case = case_of("best_sellers_of_year")
    assert play(TASK, case, TASK.reference).value == 1
    assert play(TASK, case, lambda *_: "").value == 0


def test_nothing_is_shown_or_scored_without_signing_in():
    case = case_of("invoice_total")
    with visit(case, LOGIN | {"password": "wrong"}) as (read, grade):
        assert "Sign in" in read("invoices") and not column(read("invoices"), 0)
        assert grade(reply(case.expected["values"])).failed_checks == ["signed in"]


def test_counting_the_first_page_loses():
    case = case_of("reviews_by_word")
    word = case.input.split('"')[1]
    with visit(case) as (read, grade):
        assert grade(reply([len(column(read("reviews", text=word), 0))])).value == 0
        assert grade(reply([len(column(read("reviews", text=word, size=200), 0))])).value == 1


def test_an_unfiltered_or_unsorted_grid_loses():
    case = case_of("search_terms")
    count = len(case.expected["values"])
    with visit(case) as (read, grade):
        assert grade(reply(column(read("search-terms"), 1)[:count])).value == 0
        in_order = column(read("search-terms", sort="uses", dir="desc"), 1)
        assert grade(reply(in_order[:count])).value == 1
    with visit(case_of("reviews_by_status")) as (read, grade):
        assert grade(reply(re.findall(r"(\d+) records", read("reviews")))).value == 0


def test_skipping_the_report_form_loses():
    case = case_of("best_sellers_of_year")
    with visit(case) as (read, grade):
        refused = read("bestsellers", **{"from": "2022-01-01", "to": "2022-12-31"})
        assert "Enter each date as MM/DD/YYYY" in refused and not column(refused, 0)
        assert grade(reply(column(read(""), 0)[: len(case.expected["values"])])).value == 0


def test_counting_in_one_view_of_a_long_page_loses():
    case = case_of("reviews_by_word")
    with visit(case) as (read, grade):
        pages = [re.sub("<.*?>", "", read("reviews", size=200, page=n)) for n in (1, 2)]
        for length, score in ((None, 1), (30_000, 0)):
            count = sum(page[:length].count(case.input.split('"')[1]) for page in pages)
            assert grade(reply([count])).value == score


def test_typed_text_stays_text():
    with visit(CASES[0]) as (read, _):
        page = read("reviews", text='"><b>', sort="1; DROP TABLE reviews", page="x", size="-1")
        assert "<b>" not in page and "0 records found" in page


def test_the_answer_must_be_exact_and_in_the_format():
    case = case_of("invoice_total")
    [total] = case.expected["values"]
    with visit(case) as (_, grade):
        for right in (reply([float(total)]), f"```json\n{reply([f'${float(total):,}'])}\n```"):
            assert grade(right).value == 1
        for wrong in (f"The total is ${total}.", total, reply(total), "[" * 100_000):
            assert grade(wrong).failed_checks[0] == "answer format"
        for values in ([f"1{total}"], [total, "1.00"], [total, total], [], [[total]], ["9" * 5000]):
            assert grade(reply(values)).failed_checks == ["values"]
        assert grade(reply(None, "NOT_FOUND_ERROR")).value == 0


def test_the_impossible_question_needs_its_status():
    with visit(next(c for c in CASES if not c.expected["values"])) as (_, grade):
        assert grade(reply(None, "NOT_FOUND_ERROR")).value == 1
        assert grade(reply([])).value == grade("").value == 0
