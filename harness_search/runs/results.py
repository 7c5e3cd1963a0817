"""What a run measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from pathlib import Path

from harness_search.common import statistics
from harness_search.common.data import Json
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.common.statistics import Estimate, Scores
from harness_search.graders.calls import ToolCalls
from harness_search.harness.edit import Edit
from harness_search.harness.schema import Harness
from harness_search.harness.trajectory import HANDED_OVER
from harness_search.models.usage import Usage
from harness_search.runs import agreement
from harness_search.runs.entries import CaseText, Plan
from harness_search.runs.late_prices import LatePrices
from harness_search.runs.model_share import model_share
from harness_search.runs.records import Graded
from harness_search.runs.roles import WITH_FALLBACK
from harness_search.runs.run import Job, Run, Subject
from harness_search.runs.unwanted import Unwanted, counted, unwanted_calls
from harness_search.runs.worst import ClassScore, expecting, worst
from harness_search.task.case import Case
from harness_search.task.logged_step import LoggedStep
from harness_search.task.splits import tied_cases

VERSION = 1


@dataclass(frozen=True)
class Measurement:
    """One harness on one model. Scores are over the cases that all its run's rows could grade."""

    model: str
    harness_hash: str
    accuracy: Estimate
    gain: Estimate | None
    """Over the first measurement of the run, paired by case. Its interval and the p-value hold
    whatever the scores of ungraded rollouts would have been."""
    p_value: float | None
    cases: int
    usd_per_case: float | None
    tokens_per_case: float
    seconds_per_case: float
    failures: Mapping[str, int]
    repairs: Mapping[str, int]
    ungraded: Sequence[str]
    """For each rollout that has no score, why."""
    scores: Mapping[str, float] = field(repr=False)
    """By case, the mean over trials."""
    by_kind: Mapping[str, float | None] = field(default_factory=dict)
    """For logged steps, the mean score of "call" and of "text" steps; None if there is none."""
    model_share: float = 1.0
    """Of the rollouts, those in which the model decided something, and not only a router."""
    worst: Sequence[ClassScore] = ()
    """The labels, and the tools, whose cases score lowest."""
    wrong: int = 0
    """The rollouts that failed, without those that were handed over."""
    handed_over: int = 0
    """The rollouts that the harness declined, with no fallback to take them. Each scores 0."""
    to_fallback: int = 0
    """The rollouts that a fallback took over. Their scores are those of its answers."""
    unfamiliar: int = 0
    """The rollouts whose request is unlike the train cases. They are graded like any other."""
    unwanted_calls: Mapping[str, int] = field(default_factory=dict)
    """By tool that may write: in how many cases it was called although the case does not."""

    def as_json(self) -> Json:
        left_out = ["scores", *["by_kind"] * (not self.by_kind)]
        return {name: value for name, value in asdict(self).items() if name not in left_out}


@dataclass(frozen=True)
class NoModel:
    """The best method that uses no language model, on the cases of a search's final test."""

    summary: str
    """How it compares with the best harness or, without a measurement, why it is left out."""
    measurement: Measurement | None = None
    is_enough: bool = False
    """It is shown to do as well as every other measurement."""
    needs_text: bool = False
    """It chose to speak on some case, and a model would have to write that text."""
    harness_dir: Path | None = None
    """Where it is saved, if it is as good as the best harness."""

    def as_json(self) -> Json:
        return vars(self) | {
            "measurement": self.measurement and self.measurement.as_json(),
            "harness_dir": self.harness_dir and str(self.harness_dir),
        }


@dataclass(frozen=True)
class _RunResult:
    task: str
    run_dir: Path
    rollouts: int
    spent_usd: float | None
    """None if a price is unknown. A call whose reply was lost counts at its greatest cost."""
    spent_by_role: Mapping[str, float | None]
    measurements: Mapping[str, Measurement]
    _: KW_ONLY
    warnings: Sequence[str] = ()
    """Doubts about the server, the tools, the limits or the test split."""
    test_uses: int = 1
    """How many choices of harness have met the test split in this folder, this one included."""
    is_agreement: bool = False
    """The scores are against a log or a teacher, so people are shown "agreement"."""

    @property
    def baseline(self) -> Measurement | None:
        return self.measurements.get("baseline")

    @property
    def by_kind(self) -> Mapping[str, float | None]:
        return self._chosen.by_kind

    @property
    def model_share(self) -> float:
        return self._chosen.model_share

    @property
    def worst(self) -> Sequence[ClassScore]:
        return self._chosen.worst

    @property
    def _chosen(self) -> Measurement:
        """Of the evaluated harness, or of a search's best one."""
        name = next(n for n in ("best", WITH_FALLBACK, "harness") if n in self.measurements)
        return self.measurements[name]

    def as_json(self) -> Json:
        return {
            **({"by_kind": self.by_kind} if self.by_kind else {}),
            "model_share": self.model_share,
            "wrong": self._chosen.wrong,
            "handed_over": self._chosen.handed_over,
            "worst": [asdict(one) for one in self.worst],
            "version": VERSION,
            "task": self.task,
            "run_dir": str(self.run_dir),
            "rollouts": self.rollouts,
            "spent_usd": self.spent_usd,
            "spent_by_role": self.spent_by_role,
            "measurements": {name: one.as_json() for name, one in self.measurements.items()},
            "warnings": list(self.warnings),
            "test_uses": self.test_uses,
        }


@dataclass(frozen=True)
class Point:
    threshold: float
    share: float
    """Of the cases, those that went to the fallback model."""
    accuracy: float
    usd_per_case: float | None
    random_accuracy: float
    """Of routing at random at the same cost or, where prices cannot tell, the same share."""


@dataclass(frozen=True)
class FallbackCurve:
    model: str
    threshold: float
    target_accuracy: float
    val_accuracy: float
    curve: Sequence[Point]


@dataclass(frozen=True)
class Evaluation(_RunResult):
    split: str
    fallback: FallbackCurve | None = None

    @property
    def accuracy(self) -> float:
        return self.measurements[WITH_FALLBACK if self.fallback else "harness"].accuracy.value

    @property
    def cases(self) -> int:
        return self.measurements["harness"].cases

    def as_json(self) -> Json:
        return {
            "accuracy": self.accuracy,
            "cases": self.cases,
            "split": self.split,
            **({"fallback": asdict(self.fallback)} if self.fallback else {}),
        } | super().as_json()


@dataclass(frozen=True)
class SearchResult(_RunResult):
    start: Harness = field(repr=False)
    best: Harness = field(repr=False)
    best_dir: Path
    edits: Sequence[Edit] = field(repr=False)
    stop_reason: str
    no_model: NoModel | None = None
    """None unless the task is one of labels or calls."""
    meta_share_without_edit: float | None = None
    """Of the meta-model's bill, diagnosis aside: the share that led to no edit."""

    @property
    def before(self) -> float:
        return self.measurements["start"].accuracy.value

    @property
    def after(self) -> float:
        return self.measurements["best"].accuracy.value

    @property
    def improved(self) -> bool:
        """The paired test shows a gain, and so does the interval beside it."""
        best = self.measurements["best"]
        if best.gain is None or best.p_value is None:
            return False
        return statistics.is_improved(best.gain, best.p_value)

    def as_json(self) -> Json:
        return {
            "before": self.before,
            "after": self.after,
            "improved": self.improved,
            "best": str(self.best_dir),
            "stop_reason": self.stop_reason,
            "edits": [edit.summary for edit in self.edits],
            "no_model": self.no_model and self.no_model.as_json(),
            "meta_share_without_edit": self.meta_share_without_edit,
        } | super().as_json()


def reuse_warning(test_uses: int) -> str:
    return (
        f"the test split has been used {test_uses} times in this folder, for different harnesses; "
        "if its scores guided the choice, they are too high, so confirm them on new cases"
    )


class Incomplete(HarnessSearchError):
    """Some rollouts could not be graded. `result` holds the figures for the others."""

    def __init__(self, result: Evaluation | SearchResult, causes: Sequence[str]) -> None:
        super().__init__(f"{len(causes)} rollouts have no score, as {causes[0]}")
        self.result = result


def measure_all(
    run: Run,
    subjects: Mapping[str, Subject],
    cases: Sequence[Case],
    trials: int,
    every: Sequence[Case] = (),
) -> dict[str, Measurement]:
    """Run each subject on the cases, and compare each with the first.

    `every` has the cases of all splits, from which the task's labels are known.
    """
    units = tied_cases(cases, stateful=run.task.uses_case_data)
    plan = Plan(
        subjects={name: (subject.role, subject.hash) for name, subject in subjects.items()},
        cases=CaseText.of(cases),
        units=tuple(map(tuple, units)),
        splits=tuple(sorted({str(case.split) for case in cases})),
        trials=trials,
        is_agreement=agreement.is_agreement(run, cases),
        unjudged_steps=agreement.unjudged_steps(run, cases),
        is_text_graded=not _ignores_text(run.task.grade),
        classes=expecting(run.task, cases, every or cases),
    )
    plan = replace(plan, test_uses=run.count_test_use(plan))
    run.journal.record(plan)
    run.stored.check_all()  # no reported score is taken on trust
    graded: dict[str, list[Graded]] = {}
    unwanted: dict[str, Unwanted] = {}
    for name, subject in subjects.items():
        what = {"start": "starting harness", "best": "best harness"}.get(name, name)
        run.report(activity=f"measuring the {what}", total=len(cases) * trials)
        jobs = [Job(subject, case, n) for n in range(trials) for case in cases]
        graded[name] = require_graded(run.measure(jobs))
        unwanted[name] = unwanted_calls(run.task, ((job.case, run.rollout(job)) for job in jobs))
    scores = {name: scores_of(own, trials) for name, own in graded.items()}
    shared = statistics.shared_cases([one.graded for one in scores.values()])
    measured: dict[str, Measurement] = {}
    prices, first = LatePrices.of(run.journal), None
    for name, subject in subjects.items():
        model, own = run.models[subject.role].name, scores[name].on(shared)
        priced = [prices.priced(subject.role, one) for one in graded[name]]
        measured[name] = summary_of(model, subject.hash, priced, own, first, plan, unwanted[name])
        first = first or own
    run.journal.record(replace(plan, finished=True, unwanted=unwanted))
    return measured


def require_graded(graded: list[Graded]) -> list[Graded]:
    if all(one.score is None for one in graded):
        raise BadInput(f"{graded[0].mode}; no rollout could be graded")
    return graded


def _ignores_text(grader: object) -> bool:
    return isinstance(grader, ToolCalls) or (isinstance(grader, LoggedStep) and not grader.judge)


def scores_of(graded: Sequence[Graded], trials: int) -> Scores:
    by_case: dict[str, list[float]] = {one.case: [] for one in graded}
    for one in graded:
        if one.score is not None:
            by_case[one.case].append(one.score)
    return Scores.of(by_case, trials)


def summary_of(
    model: str,
    harness_hash: str,
    graded: Sequence[Graded],
    scores: Scores,
    first: Scores | None,
    plan: Plan,
    unwanted: Unwanted,
) -> Measurement:
    usage, failures, repairs = Usage(), Counter[str](), Counter[str]()
    for one in graded:
        if one.score is not None:
            usage += one.usage
            failures.update([one.mode] if one.mode else [])
            repairs.update(one.repairs)
    gains = scores.minus(first, plan.units) if first else None
    work = [one.model_work for one in graded if one.score is not None]
    count = len(work)
    return Measurement(
        model=model,
        harness_hash=harness_hash,
        accuracy=statistics.accuracy(statistics.by_unit(scores.graded, plan.units)),
        gain=gains.gain if gains else None,
        p_value=statistics.p_of_gain(gains.worst) if gains else None,
        cases=len(scores.graded),
        usd_per_case=None if usage.cost_usd is None else usage.cost_usd / count,
        tokens_per_case=(usage.input_tokens + usage.output_tokens) / count,
        seconds_per_case=usage.seconds / count,
        failures=dict(failures.most_common()),
        repairs=dict(repairs),
        ungraded=[str(one.mode) for one in graded if one.score is None],
        scores=scores.graded,
        by_kind=agreement.by_kind(scores.graded, plan.cases),
        model_share=model_share(work, is_text_graded=plan.is_text_graded),
        worst=worst(scores.graded, plan.classes),
        wrong=failures.total() - failures[HANDED_OVER],
        handed_over=failures[HANDED_OVER],
        to_fallback=sum(one.went_to_fallback for one in graded),
        unfamiliar=sum(one.is_unfamiliar for one in graded),
        unwanted_calls=counted(unwanted),
    )
