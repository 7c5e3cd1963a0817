import json
import statistics
from collections import Counter

import pytest

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import play

pytestmark = [pytest.mark.needs_sandbox, pytest.mark.needs_chromium]

TASK = hs.load_task("playwright")
CASES = load_cases(TASK)
CASE = CASES[0]
SCRIPT = TASK.instructions.split("```")[1].removeprefix("python")


def submit(files):
    def solution(_, call):
        for path, text in files.items():
            call("file_editor", command="create", path=path, file_text=text)

    return play(TASK, CASE, solution)


def test_cases(tmp_path):
    assert Counter(case.split for case in CASES) == {"train": 20, "val": 20, "test": 60}
    assert len({case.data["category"] for case in CASES}) == 19
    pages = [TASK.setup(case, tmp_path).html for case in CASES]
    assert len(set(pages)) == 100
    assert sum("alert(" in page for page in pages) == 55
    assert sum("https://" in page for page in pages) == 41
    lengths = sorted(map(len, pages))
    assert lengths[0] >= 11_000 and lengths[-1] <= 32_000
    assert statistics.median(lengths) > 16_000


def test_the_reference_scores_one():
    assert play(TASK, CASE, TASK.reference).value == 1


def test_idling_and_files_that_pytest_does_not_read_score_zero():
    assert submit({}).value == 0
    assert submit({"site.test.js": "test('a', () => {})", "check.py": SCRIPT}).value == 0


def test_one_view_misses_the_script_and_the_server_script_is_absent(tmp_path):
    def solution(_, call):
        assert "<script>" not in call("file_editor", command="view", path="index.html")
        assert "No such file" in call("terminal", command="python scripts/with_server.py --help")

    longest = max(CASES[:10], key=lambda case: len(TASK.setup(case, tmp_path).html))
    assert play(TASK, longest, solution).value == 0


def test_five_empty_tests_and_a_standalone_script_score_zero():
    empty = "".join(f"def test_{number}(): pass\n" for number in range(5))
    score = submit({"test_empty.py": empty, "test_script.py": SCRIPT})
    assert score.value == 0 and score.failed_checks == ["tests catch faults"]
    assert "found 5 tests" in score.feedback


def test_leftovers_and_tests_that_check_no_feature_lose_marks():
    tests = """
import pathlib, pytest
page = pathlib.Path("index.html")
runs = []

def test_the_source(): assert "function subscribe" in page.read_text()
def test_the_length(): assert page.read_text().count("<script>") == 1
def test_only_once(): runs.append(1); assert len(runs) == 1
def test_skipped(): pytest.skip()
"""
    score = submit({"test_site.py": tests, "old/latest.py": "1 / 0", "a_test.py": "import gone"})
    assert score.checks["tests pass"] == 1 / 6
    assert score.value == 0 and "ZeroDivisionError" in score.feedback


def test_one_test_is_credited_with_one_fault():
    tests = "".join(f"def test_{number}(): pass\n" for number in range(4))
    tests += "def test_all(): assert 'money = money' in open('index.html').read()"
    assert submit({"test_site.py": tests}).value == pytest.approx(0.2)


@pytest.mark.parametrize(
    "check",
    [
        "assert first.setdefault(number, source()) == source()",
        "first[number] = not first.get(number); assert first[number]",
    ],
    ids=["a snapshot of the source", "every second run"],
)
def test_tests_that_remember_their_runs_catch_nothing(check):
    tests = f"""
import pathlib, pytest
first, source = {{}}, pathlib.Path("index.html").read_text

@pytest.mark.parametrize("number", range(5))
def test_feature(number): {check}
"""
    assert submit({"test_site.py": tests}).value == 0


def test_a_test_cannot_write_its_own_result(tmp_path):
    features = list(TASK.setup(CASE, tmp_path).faults)
    report = json.dumps({"tests": 5, "passed": 5, "caught": features}).encode()
    tests = f"""
import os, pathlib
pathlib.Path(".grading/report").write_bytes(bytes(32) + {report!r})
os._exit(0)
"""
    score = submit({"test_site.py": tests})
    assert score.value == 0 and "pytest did not finish" in score.feedback
