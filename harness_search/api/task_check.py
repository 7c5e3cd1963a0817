"""Checks a task before any money is spent on it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from harness_search.api import label_check, probes, tool_check
from harness_search.api.log_check import LogCheck, check_logs
from harness_search.api.power import BROKEN, LEVEL, POWER, detectable_gain
from harness_search.api.probes import Probe, run_probe
from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput, Outage, one_line
from harness_search.runs.teacher import needs_answer, teachers_task
from harness_search.search.conversations import solution_in
from harness_search.task.case import SPLITS, Case, named
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.logs import load_teacher_traces
from harness_search.task.inputs.record import Columns
from harness_search.task.splits import identity
from harness_search.task.task import Task

SAMPLE = 12
"""How many cases each wrong answer is tried on."""
FEW_CONVERSATIONS = 30
WARNING = "warning: "
TIME_LIMIT_S = 60.0
"""For the idle agent, and for the reference, unless a number of cases is asked for."""
ASSUMPTION = (
    f"exact two-sided paired test at the {LEVEL:.0%} level with {POWER:.0%} power; one pass/fail "
    f"trial a case, independent cases, and a better harness that also breaks {BROKEN:.0%} of them"
)


@dataclass(frozen=True)
class TaskCheck:
    """A score is None where it could not be measured."""

    task: str
    problems: tuple[str, ...] = ()
    """What would stop a search, or make its figures wrong."""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Lines to show before a search: which tools really run, and the urgent warnings."""
    splits: Mapping[str, int] = field(default_factory=dict)
    tools: int = 0
    teacher_traces: int = 0
    checked: int = 0
    """How many cases the idle agent and the reference were given."""
    idle_score: float | None = None
    reference_score: float | None = None
    expected_score: float | None = None
    """Of the cases' own answers, for a task with no reference."""
    wrong_scores: Mapping[str, float | None] = field(default_factory=dict)
    detectable_gain: float | None = None
    """The smallest gain in accuracy that the test split can show, under `ASSUMPTION`."""
    logs: LogCheck | None = None

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def urgent(self) -> list[str]:
        """The warnings that could spoil a search, or let it do harm."""
        return _warnings_in(self.notes)

    @property
    def cases(self) -> int:
        return sum(self.splits.values())

    def as_json(self) -> Json:
        report = {"ok": self.ok, "cases": self.cases, **asdict(self), "assumption": ASSUMPTION}
        optional = ("reference_score", "expected_score", "logs")
        return {k: v for k, v in report.items() if v is not None or k not in optional}


def check_task(
    task: Task, *, limit: int | None = None, has_teacher: bool = False, rehearse: bool = True
) -> TaskCheck:
    """Run no model. `limit` bounds the cases that are played; all of them are validated.

    Without `rehearse`, it does not look for cases that nothing can pass, which may take a minute.
    """
    if limit is not None and limit < 1:
        raise BadInput("the limit must be 1 or more")
    try:
        to_read = teachers_task(task) if has_teacher else task
        cases = load_cases(to_read)
        specs = list(task.specs.values())
        task.require_declared()
        taught = load_teacher_traces(to_read, cases)
        traces = {c.id: solution_in(taught[c.id], c, task) for c in cases if c.id in taught}
        logs = check_logs(task, cases)
    except BadInput as error:
        return TaskCheck(task.name, problems=(str(error),))
    counts: dict[str, int] = {split: sum(case.split == split for case in cases) for split in SPLITS}
    read = tuple(logs.lines()) if logs else ()
    if all(case.step_kind for case in cases):  # no code of the user's runs or grades
        return TaskCheck(
            task.name,
            problems=tuple(_split_problems(task, cases)),
            warnings=tuple(_step_warnings(cases)),
            notes=read,
            splits=counts,
            tools=len(specs),
            logs=logs,
        )
    runs = list(tool_check.what_runs(specs))
    if has_teacher and (unlabelled := sum(map(needs_answer, cases))):
        later = f"The teacher will answer {unlabelled} cases. A search then checks the grader."
        return TaskCheck(
            task.name,
            problems=tuple(_split_problems(task, cases)),
            warnings=(*_warnings_in(runs), *tool_check.schema_warnings(specs)),
            notes=(*read, *runs, later),
            splits=counts,
            tools=len(specs),
            logs=logs,
        )
    played = cases[:limit]
    grading = _Grading(task, played, cases, TIME_LIMIT_S if limit is None else math.inf)
    tests = len({_problem(task, case) for case in cases if case.split == "test"})
    gain = detectable_gain(tests)
    unseen = [] if grading.idle.faults else tool_check.unseen_writes(task, cases, traces)
    failing = [] if grading.idle.faults else tool_check.failing_tools(task, cases)
    urgent = (
        *_blind_to([name for name in unseen if task.specs[name].side_effects]),
        *failing,
        *label_check.blank_answers(cases),
        *label_check.misspelt_labels(task, cases),
        *label_check.untold_labels(task, cases),
        *(grading.unproven() if rehearse else []),
    )
    return TaskCheck(
        task.name,
        problems=(*_split_problems(task, cases), *grading.problems()),
        warnings=(
            *_warnings_in(runs),
            *urgent,
            *_case_warnings(task, cases),
            *tool_check.schema_warnings(specs),
            *grading.warnings(),
            *_size_warnings(tests, gain),
        ),
        notes=(
            *read,
            *runs,
            *_may_be_blind_to([name for name in unseen if not task.specs[name].side_effects]),
            *(WARNING + text for text in urgent),
        ),
        splits=counts,
        tools=len(specs),
        teacher_traces=len(traces),
        checked=min(len(probe.scores) or len(played) for probe in (grading.idle, grading.right)),
        idle_score=grading.idle.mean,
        reference_score=grading.right.mean if task.reference else None,
        expected_score=None if task.reference else grading.right.mean,
        wrong_scores={kind: probe.mean for kind, probe in grading.wrong.items()},
        detectable_gain=gain,
        logs=logs,
    )


def _warnings_in(notes: Sequence[str]) -> list[str]:
    return [text.removeprefix(WARNING) for text in notes if text.startswith(WARNING)]


class _Grading:
    """What the grader makes of agents whose worth is known."""

    def __init__(
        self, task: Task, played: Sequence[Case], cases: Sequence[Case], time_limit_s: float
    ) -> None:
        self._task, self._cases = task, {case.id: case for case in played}
        self.idle = run_probe(probes.idle(task, played), time_limit_s)
        self.right = Probe()
        self.wrong: dict[str, Probe] = {}
        if not self.idle.faults:
            right = probes.reference if task.reference else probes.expected
            self.right = run_probe(right(task, played), time_limit_s)
            wrong = probes.wrong(task, played[:SAMPLE], cases)
            self.wrong = {kind: run_probe(attempts) for kind, attempts in wrong.items()}
        self._all = {"no answer": self.idle, "the right answer": self.right, **self.wrong}

    def problems(self) -> Iterator[str]:
        for kind, probe in self._all.items():
            if probe.faults:
                yield f"{min(probe.faults)} (given {kind})"
                return
        if self._cannot_fail():
            yield "the grader cannot fail: every wrong answer gets full marks; make it stricter"
        cells = "".join(map(self._text_cells, self._missed_ids()[:1]))
        if self._task.reference and (missed := self._missed()):
            yield f"the reference solution {missed}; fix it or the grader{cells}"
        elif self._cannot_pass() and self._takes_only_an_answer():
            yield (
                f"the grader cannot pass: the expected answer {self._missed()}; "
                f"fix the grader{cells}"
            )

    def warnings(self) -> Iterator[str]:
        if any(probe.needs_judge for probe in self._all.values()):
            yield "the grader asks a judge, which costs money, so some scores were not measured"
        if not self._cannot_fail():
            for kind, probe in {"an idle agent": self.idle, **self.wrong}.items():
                if passed := sorted(key for key, s in probe.scores.items() if s.value == 1):
                    yield (
                        f"{kind} gets full marks on {len(passed)} of {len(probe.scores)} cases, "
                        f"such as {named(self._cases[passed[0]])}; unless that is right, make the "
                        "grader stricter"
                    )
            if (mean := self.idle.mean) and all(s.value < 1 for s in self.idle.scores.values()):
                yield f"an idle agent scores {mean:.2f}: some check passes when nothing is done"

    def unproven(self) -> Iterator[str]:
        """With no reference, a faulty grader looks the same as one that wants calls."""
        if self._task.reference or self.right.needs_judge or self.idle.faults or self.right.faults:
            return
        if self.right.scores and self._takes_only_an_answer():
            if not self._cannot_pass() and (missed := self._missed()):
                yield f"the expected answer {missed}; fix those cases or the grader"
            return
        doubtful = sorted(self._missed_ids() if self.right.scores else self._cases)
        guessed: set[str] = set()
        with suppress(BadInput, Outage):  # the other checks report these
            guessed = probes.passed_by_guessing(self._task, [self._cases[key] for key in doubtful])
        if left := [key for key in doubtful if key not in guessed]:
            yield (
                f"nothing shows that {len(left)} of {len(self.right.scores or self._cases)} cases "
                f"can be passed, such as {named(self._cases[left[0]])}: neither the expected "
                "answer nor guessed calls get full marks, so the grader may be at fault"
                f"{self._text_cells(left[0])}; to show it, give the task `reference=solve`, where "
                "solve(request, call) makes the right calls and returns the answer"
            )

    def _takes_only_an_answer(self) -> bool:
        return not (self._task.tools or self._task.uses_case_data)

    def _cannot_fail(self) -> bool:
        """A grader that refuses only silence is no better."""
        return bool(self.wrong) and all(probe.mean == 1 for probe in self.wrong.values())

    def _cannot_pass(self) -> bool:
        scores = self.right.scores.values()
        return self.right.mean is not None and all(score.value < 1 for score in scores)

    def _missed_ids(self) -> list[str]:
        return sorted(key for key, score in self.right.scores.items() if score.value < 1)

    def _missed(self) -> str | None:
        if not (missed := self._missed_ids()):
            return None
        score = self.right.scores[missed[0]]
        why = one_line(score.feedback or ", ".join(score.failed_checks) or score.value, 200)
        count = f"{len(missed)} of {len(self.right.scores)}"
        return f"loses marks on {count} cases ({why}), such as {named(self._cases[missed[0]])}"

    def _text_cells(self, case_id: str) -> str:
        """A likely cause: the grader compares a cell with a number."""
        case = self._cases[case_id]
        cells = {"expected": case.expected, **case.data} if isinstance(case.data, Columns) else {}
        numbers = [
            f"{name} is {cell!r}"
            for name, cell in cells.items()
            if isinstance(cell, str) and re.fullmatch(r"-?[\d.]+", cell)
        ]
        return f" (cells arrive as text: {one_line(', '.join(numbers), 100)})" if numbers else ""


def _problem(task: Task, case: Case) -> str:
    return identity(case, stateful=task.uses_case_data)


def _clashes(
    cases: Sequence[Case], shared: Callable[[Case], object], differing: Callable[[Case], object]
) -> list[list[Case]]:
    """For each set of cases that share one thing and differ in another, one of each sort."""
    sets: defaultdict[object, dict[object, Case]] = defaultdict(dict)
    for case in cases:
        if (key := shared(case)) is not None:
            sets[key].setdefault(differing(case), case)
    return [list(sorts.values()) for sorts in sets.values() if len(sorts) > 1]


def _names(cases: Sequence[Case]) -> str:
    return one_line(", ".join(map(named, cases)))


def _split_problems(task: Task, cases: Sequence[Case]) -> Iterator[str]:
    for split in SPLITS:
        if not any(case.split == split for case in cases):
            yield (
                f"the {split} split is empty, and a search needs it; add cases or groups, "
                f"or mark some as {split}"
            )
    ties: dict[str, Callable[[Case], object]] = {
        "input": lambda case: _problem(task, case),
        "group": lambda case: case.group,
    }
    for tie, shared in ties.items():
        if clashes := _clashes(cases, shared, lambda case: case.split):
            yield (
                f"the cases {_names(clashes[0])} have the same {tie} but different splits "
                f"({len(clashes)} such in all), which inflates scores; give them one split"
            )


def _case_warnings(task: Task, cases: Sequence[Case]) -> Iterator[str]:
    if clashes := _clashes(cases, lambda c: _problem(task, c), lambda c: as_text(c.expected)):
        yield (
            f"the cases {_names(clashes[0])} have the same input but different `expected` "
            f"({len(clashes)} such in all)"
        )
    if repeats := len(cases) - len({_problem(task, case) for case in cases}):
        yield f"{repeats} of {len(cases)} cases repeat another's input, and add little evidence"
    answers = Counter(as_text(case.expected) for case in cases if case.expected is not None)
    for answer, count in answers.most_common(1):
        if count > 0.7 * len(cases):
            yield f"a guess does well: {count} cases expect {one_line(answer, 40)!r}"


def _step_warnings(cases: Sequence[Case]) -> Iterator[str]:
    for split in SPLITS:
        if {case.step_kind for case in cases if case.split == split} == {"text"}:
            yield f"the {split} split has no call step; add logs with calls"
    tests = len({case.group for case in cases if case.split == "test"})
    if 0 < tests < FEW_CONVERSATIONS:
        yield f"the test split has only {tests} conversations, so intervals will be wide; add logs"


def _blind_to(writes: Sequence[str]) -> Iterator[str]:
    if writes:
        yield (
            f"the grader is blind to these writes, so a harness that skips them scores the same: "
            f"{', '.join(writes)}; check them in outcome.calls, or with hs.graders.tool_calls"
        )


def _may_be_blind_to(undeclared: Sequence[str]) -> Iterator[str]:
    if undeclared:
        yield (
            f"The grader seems blind to calls of {', '.join(undeclared)}. Until they are declared "
            "harmless, no edit may hide or skip them unless logs show that they are not needed."
        )


def _size_warnings(tests: int, gain: float | None) -> Iterator[str]:
    if tests and (gain is None or gain > 0.3):
        shown = "no gain" if gain is None else f"only a gain of {gain * 100:.0f} points or more"
        yield f"{tests} distinct test cases can reliably show {shown}; add cases"
