import json
import tempfile

import numpy as np
import pytest
from scipy.stats import binom

import harness_search as hs
from harness_search.api.power import detectable_gain
from harness_search.api.task_check import check_task
from harness_search.task.exact import exact

ROWS = [{"id": n, "input": f"double {n}", "expected": str(2 * n)} for n in range(10, 30)]


@hs.tool(side_effects=False)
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


def test_a_task_with_no_code_is_checked_without_a_folder_for_each_case(monkeypatch):
    in_sessions = check(grade=exact)
    monkeypatch.setattr(tempfile, "TemporaryDirectory", None)
    assert check() == in_sessions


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
        ({"grade": lambda c, o: len(o.calls) > 9, "tools": [double]}, "nothing shows"),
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


def test_cases_that_need_a_call_are_unproven_until_some_solution_passes(tmp_path):
    file = tmp_path / "cases.csv"
    file.write_text("input,expected,n\n" + "".join(f"double {n},ok,{n}\n" for n in range(20)))

    def graded_by(read, **options):
        def grade(case, outcome):
            made = [call.arguments["number"] for call in outcome.calls]
            wanted = [read(case.data["n"])] * (int(case.data["n"]) < 12)
            return outcome.answer == "ok" and made == wanted

        return check(file, tools=[double], grade=grade, **options)

    def reference(request, call):
        if int(request.split()[1]) < 12:
            solve(request, call)
        return "ok"

    (warning,) = graded_by(str).urgent
    assert "nothing shows that 12 of 20" in warning and "reference=" in warning
    assert not graded_by(int).urgent  # a guessed call passes
    assert "cells arrive as text: n is '" in graded_by(str, reference=reference).problems[0]
    sound = graded_by(int, reference=reference)
    assert sound.ok and not sound.urgent


@pytest.mark.parametrize(
    "grade", [lambda c, o: o.answer == c.expected.strip(), hs.graders.numeric()]
)
def test_a_note_among_the_cases_is_shown_by_its_input(grade):
    rows = [{"input": row["input"], "expected": row["expected"]} for row in ROWS]
    report = check([*rows, {"input": "Printed by Jo"}], grade=grade)
    assert "('Printed by Jo')" in report.problems[0]
    assert "only 1 of 21 cases" in report.urgent[0] and "('Printed by Jo')" in report.urgent[0]


def own_grader(case, outcome):
    return hs.graders.exact(case, outcome)


@pytest.mark.parametrize(
    ("usual", "rare", "grade", "is_slip"),
    [
        ("Unavailable", "Unavailible", None, True),
        ("Unavailable", "Unavialible", own_grader, True),
        ("Extended", "extended ", own_grader, True),
        ("Extended", "Extended.", None, True),
        ("paid", "\uff50\uff41\uff49\uff44", None, True),
        ("card_lost", "card lost", None, True),
        ({"team": "billing"}, {"team": "biling"}, None, True),
        ("Extended", "extended ", None, False),
        ("Available", "Unavailable", None, False),
        ("plan A", "plan B", None, False),
        ("tier1", "tier2", None, False),
        ("Java C", "Java C++", None, False),
        ("Austria", "Australia", None, False),
        ("bake", "bike", None, False),
    ],
)
def test_misspelt_labels(usual, rare, grade, is_slip):
    rows = [row | {"expected": usual} for row in ROWS[1:]] + [ROWS[0] | {"expected": rare}]
    report = check_task(hs.Task("It may be a bike.", rows, grade=grade))
    assert (
        any("look misspelt" in text and "in case 10" in text for text in report.urgent) == is_slip
    )


@pytest.mark.parametrize(
    ("instructions", "labels", "request_", "is_untold"),
    [
        ("Sort it.", ("spam", "ham"), "mail", True),
        ("Reply Spam or Ham.", ("spam", "ham"), "mail", False),
        ("Sort it.", ("spam", "ham"), "spam or ham?", False),
        ("Is it spam?", ("yes", "no"), "mail", False),
        ("Count it.", ("1", "2"), "mail", False),
    ],
)
def test_labels_that_the_model_is_never_told(instructions, labels, request_, is_untold):
    rows = [{"input": f"{request_} {n}", "expected": labels[n % 2]} for n in range(20)]
    urgent = check_task(hs.Task(instructions, rows)).urgent
    assert any("do not name the labels" in text for text in urgent) == is_untold
