import copy
import pickle
import time

import pytest

import harness_search as hs
from harness_search.common import limits
from harness_search.task.inputs.cases import load_cases

ROWS = [{"input": f"question {n}", "expected": str(n)} for n in range(30)]


def load(cases, **options):
    return load_cases(hs.Task("Answer.", cases, **options))


def test_ids_splits_and_order_ignore_row_order():
    rows = [*ROWS, ROWS[0], ROWS[0], ROWS[1] | {"expected": "other"}]
    cases = load(rows)
    assert cases == load(rows[::-1])
    assert len({case.id for case in cases}) == 33
    assert len({case.split for case in cases if case.input == "question 0"}) == 1


def test_an_id_survives_a_mended_answer_and_a_new_column():
    assert load([ROWS[0]])[0].id == load([ROWS[0] | {"expected": "x", "note": "y"}])[0].id


def test_a_prefix_samples_a_sorted_file_fairly():
    rows = [{"id": n, "input": f"q{n}", "expected": n // 200} for n in range(400)]
    assert 35 <= sum(case.expected for case in load(rows)[:100]) <= 65


def test_every_kind_of_python_source_gives_the_same_cases():
    objects = [hs.Case("", **row) for row in ROWS]
    for source in (tuple(ROWS), iter(ROWS), objects, lambda seed: iter(ROWS)):
        task = hs.Task("Answer.", source)
        assert load_cases(task) == load_cases(task) == load(ROWS)


def test_loaded_cases_can_be_passed_on_and_keep_their_columns(tmp_path):
    (tmp_path / "cases.csv").write_text("Input,Expected,Order ID\nWhere is it?,here,A7\n")
    (case,) = load(load(tmp_path / "cases.csv"))
    assert case.data["Order ID"] == case.data["order_id"] == "A7"


def test_a_function_gets_the_case_seed():
    assert load(lambda seed: [{"input": "q", "expected": seed}], case_seed=7)[0].expected == 7


def test_fields_are_read_in_any_spelling_and_other_columns_are_kept():
    row = {"ID": 0, "Input ": {"a": "é"}, "EXPECTED": False, "Split": "Dev", "group": 3.0, "N": 1}
    assert load([row]) == [hs.Case("0", '{"a": "é"}', False, {"N": 1}, "val", "3")]


@pytest.mark.parametrize(
    ("spelling", "split"),
    [("validation", "val"), ("dev", "val"), ("Test", "test"), (" TRAINING ", "train")],
)
def test_split_spellings(spelling, split):
    assert load([ROWS[0] | {"split": spelling}])[0].split == split


def test_a_grader_makes_expected_optional():
    assert load([{"input": "q"}], grade=lambda case, outcome: True)[0].expected is None


def test_a_tables_data_answers_to_any_spelling_even_when_copied(tmp_path):
    (tmp_path / "c.csv").write_text("input,expected,Order ID\nq,a,007\n")
    [case] = load("c.csv", folder=tmp_path)
    for data in (case.data, copy.deepcopy(case.data), pickle.loads(pickle.dumps(case.data))):
        assert data["Order ID"] == data["order_id"] == data.get("ORDER ID") == "007"


def nested(depth):
    return [nested(depth - 1)] if depth else 1


CYCLE = []
CYCLE += [CYCLE, CYCLE]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "no cases"),
        ([{"question": "q", "answer": "a"}], "item 1: there is no column 'input'.*'question'"),
        ([ROWS[0], {"input": " ", "expected": "a"}], "item 2: `input` is empty"),
        ([ROWS[0], {"input": "q"}], "item 2: there is no `expected`"),
        ([{"input": "q", "expected": float("nan")}], "no `expected`"),
        ([ROWS[0] | {"id": 1}, ROWS[1] | {"id": "1"}], "item 2: the id '1' is also that of item 1"),
        ([ROWS[0] | {"split": "tset"}], "'tset' is no split"),
        (["just text"], "this str is no case"),
        ({"input": ["q"]}, "cannot be a dict"),
        (None, "cannot be a NoneType"),
        (lambda seed: 1 / 0, "ZeroDivisionError"),
        ([{"input": object(), "expected": "a"}], "no JSON form"),
        ([{"input": "\ud83d", "expected": "a"}], "half of a character"),
        ([ROWS[0] | {"deep": nested(60)}], "deeper than the limit of 50"),
        ([ROWS[0] | {"cycle": CYCLE}], "the limit of"),
        ([ROWS[0] | {"big": "x" * 5_000_001}], "larger than the limit"),
        (iter(lambda: ROWS[0], None), "limit of 200,000 cases"),
        ("missing.csv", "there is no file"),
        ("cases.csv?inptu=q", "no option 'inptu'"),
    ],
)
def test_bad_cases_are_refused_with_their_place(cases, message):
    with pytest.raises(hs.BadInput, match=message):
        load(cases)


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "c.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_MB * 2**20 + 1)
    with pytest.raises(hs.BadInput, match="limit of 256 MB"):
        load(tmp_path / "c.csv")


def test_time_is_linear_even_for_duplicates_and_chained_groups():
    def seconds(count):
        rows = [{"input": f"q{n // 2}", "expected": 1, "group": (n + 1) // 2} for n in range(count)]
        start = time.process_time()
        assert len(load(rows + [ROWS[0]] * count)) == 2 * count
        return time.process_time() - start

    # Up to three tries, as a garbage collection or another test's thread can land in any one.
    allowed = 30 * seconds(500)
    assert any(seconds(5000) < allowed for _ in range(3))
