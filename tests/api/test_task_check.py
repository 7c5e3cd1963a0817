import json

import numpy as np
import pytest
from scipy.stats import binom

import harness_search as hs
from harness_search.api.power import detectable_gain
from harness_search.api.task_check import check_task

ROWS = [{"id": n, "input": f"double {n}", "expected": str(2 * n)} for n in range(10, 30)]


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def solve(request, call):
    return call("double", number=int(request.split()[1]))


def check(cases=ROWS, limit=None, **options):
    return check_task(hs.Task("Double it.", cases, **options), limit=limit)


def test_a_sound_task_passes():
    report = json.loads(json.dumps(check(tools=[double], reference=solve).as_json()))
    assert (report["ok"], report["idle_score"], report["reference_score"]) == (True, 0, 1)
    assert report["cases"] == report["checked"] == 20
    assert len(report["wrong_scores"]) == 5 and set(report["wrong_scores"].values()) == {0}
    assert all("test cases" in warning for warning in report["warnings"])


def test_without_a_reference_the_expected_answers_are_graded():
    report = check(limit=5).as_json()
    assert "reference_score" not in report
    assert (report["expected_score"], report["checked"], report["cases"]) == (1, 5, 20)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"grade": lambda case, outcome: True}, "cannot fail"),
        ({"grade": lambda case, outcome: bool(outcome.answer)}, "cannot fail"),
        ({"grade": lambda case, outcome: outcome.answer == int(case.expected)}, "cannot pass"),
        ({"grade": lambda case, outcome: int(outcome.answer) > 0}, "ValueError"),
        ({"grade": hs.graders.json_fields()}, "JSON object"),
        ({"setup": lambda case: 1 / 0}, "setup failed"),
        ({"reference": lambda request, call: "20"}, "loses marks on 19 of 20"),
        ({"reference": solve}, "no tool called double"),
        ({"tools": [double, double]}, "2 tools are called"),
        ({"cases": [{"question": "q"}]}, "no column 'input'"),
        ({"cases": ROWS[:2]}, "val split is empty"),
        (
            {"cases": [*ROWS[1:], *(ROWS[0] | {"id": s, "split": s} for s in ("train", "test"))]},
            "same input but different splits",
        ),
        (
            {
                "cases": [
                    *ROWS[2:],
                    *(
                        row | {"group": "g", "split": s}
                        for row, s in zip(ROWS, ("val", "test"), strict=False)
                    ),
                ]
            },
            "same group but different splits",
        ),
    ],
)
def test_problems(options, problem):
    report = check(**options)
    assert not report.ok and problem in " ".join(report.problems)


def vague(thing):
    return thing


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"grade": lambda case, outcome: case.expected in outcome.answer}, "all answers at once"),
        ({"grade": lambda case, outcome: outcome.answer in case.expected}, "idle agent gets full"),
        ({"grade": lambda c, o: {"a": o.answer == c.expected, "b": not o.calls}}, "scores 0.50"),
        ({"grade": lambda c, o: bool(o.calls), "tools": [double]}, "nothing shows"),
        ({"grade": hs.graders.judge("frontier", "Right?")}, "asks a judge"),
        ({"tools": [vague]}, "docstring: 'vague'"),
        ({"tools": [vague]}, "annotation: 'vague.thing'"),
        ({"cases": [*ROWS, ROWS[0] | {"id": "x", "expected": "0"}]}, "different `expected`"),
        ({"cases": [row | {"expected": "yes"} for row in ROWS]}, "20 cases expect 'yes'"),
    ],
)
def test_warnings(options, warning):
    report = check(**options)
    assert report.ok and warning in " ".join(report.warnings)


def test_a_score_that_needs_a_judge_is_unknown_and_not_zero():
    report = check(grade=hs.graders.judge("frontier", "Right?"), tools=[double], reference=solve)
    assert report.ok and report.reference_score is None


def test_expected_calls_are_graded_without_being_made():
    made = []
    rows = [row | {"expected": [{"name": "append"}]} for row in ROWS]

    def append():
        made.append(1)

    report = check(rows, tools=[append], grade=hs.graders.tool_calls())
    assert (report.expected_score, report.idle_score, made) == (1, 0, [])


@pytest.mark.parametrize("cases", [24, 60, 1000])
def test_the_detectable_gain_is_detected_four_times_in_five(cases):
    gain = detectable_gain(cases)
    shares = [gain + 0.05, 0.05, 0.9 - gain]
    fixed, broken, _ = np.random.default_rng(0).multinomial(cases, shares, 20_000).T
    shown = 2 * binom.cdf(broken, fixed + broken, 0.5) < 0.05
    assert shown.mean() == pytest.approx(0.8, abs=0.025)


def test_an_expected_list_is_not_taken_for_calls():
    rows = [row | {"expected": [row["expected"]]} for row in ROWS]
    report = check(rows, grade=lambda c, o: hs.graders.exact(c, o) and not o.calls)
    assert report.expected_score == 1


def test_five_cases_can_show_nothing():
    assert detectable_gain(5) is None


def test_a_slow_task_is_checked_on_a_sample_unless_a_limit_is_given(monkeypatch):
    monkeypatch.setattr("harness_search.api.task_check.TIME_LIMIT_S", 0.0)
    task = hs.Task("Echo.", [{"input": f"q{n}", "expected": f"a{n}"} for n in range(40)])
    sampled = check_task(task)
    assert 1 <= sampled.checked < 40 and sampled.expected_score == 1
    assert check_task(task, limit=40).checked == 40
