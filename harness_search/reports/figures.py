"""Every figure of a report. The page, Markdown, CSV and JSON all show these."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from statistics import fmean

from harness_search.common import statistics
from harness_search.common.data import Json
from harness_search.common.money import total
from harness_search.common.statistics import Comparison, Estimate, Spread
from harness_search.harness.trajectory import HANDED_OVER
from harness_search.reports import costs, verdicts
from harness_search.reports.lineage import EditRecord, lineage
from harness_search.reports.runs import FallbackFigures, RunRecord, Sample
from harness_search.reports.sources import Pair, Sources
from harness_search.reports.table import Table
from harness_search.runs.agreement import STEP_KINDS, by_kind
from harness_search.runs.entries import BestSoFar
from harness_search.runs.model_share import model_share
from harness_search.runs.no_model import NO_MODEL
from harness_search.runs.unwanted import counted
from harness_search.runs.worst import ClassScore, worst

VERSION = 1


@dataclass(frozen=True)
class MeasurementFigures:
    task: str
    run: str
    name: str
    model: str
    agent: str
    harness_hash: str
    splits: tuple[str, ...]
    cases: int
    trials: int
    missing: int
    """Rollouts that have not run yet, or could not be graded."""
    accuracy: Estimate
    pass_k: float | None
    """The chance that all of a case's trials get full marks."""
    cost: costs.Cost
    failures: Mapping[str, float]
    """By mode, the share of rollouts. Each has one: its ending, or its first failed check."""
    faults: Mapping[str, float]
    """The same, where a rollout also counts under every other check that it fails."""
    by_kind: Mapping[str, float | None]
    """For logged steps, the mean score of "call" and of "text" steps."""
    is_agreement: bool
    model_share: float
    """Of the rollouts, those in which the model decided something."""
    worst: Sequence[ClassScore]
    passed: int
    """This and the following count rollouts, as in a run's `Measurement`."""
    wrong: int
    handed_over: int
    to_fallback: int
    unfamiliar: int
    wrong_without_model: int
    """Of the wrong ones, those in which the model decided nothing."""
    unwanted_calls: Mapping[str, int]

    @property
    def rollouts(self) -> int:
        return self.passed + self.wrong + self.handed_over


@dataclass(frozen=True)
class NoModelFigures:
    """The best method that uses no language model."""

    summary: str
    is_enough: bool
    measurement: MeasurementFigures | None


@dataclass(frozen=True)
class SearchFigures:
    run: str
    chosen: bool
    finished: bool
    validation: float | None
    test: float | None
    spent_usd: float | None
    stop_reason: str | None
    progress: Sequence[BestSoFar]
    """The steps at which the best harness or its estimate changed, and the last."""


@dataclass(frozen=True)
class Decision:
    """Whether one task can move to one model."""

    task: str
    model: str
    agent: str
    run: str
    verdict: verdicts.Verdict
    start: MeasurementFigures | None
    small: MeasurementFigures | None
    baseline: MeasurementFigures | None
    gain: verdicts.Gain | None
    gap: verdicts.Gap | None
    list_cost_ratio: float | None
    cost_ratio: float | None
    searches: Sequence[SearchFigures]
    spread: Spread | None
    """Of the finished searches' test accuracy."""
    spent_by_role: Mapping[str, float | None]
    spent_usd: float | None
    cases_to_repay: int | None
    edits: Sequence[EditRecord]
    fallback: FallbackFigures | None
    test_uses: int
    """How many choices of harness have met the test split in the run's folder."""
    warnings: Sequence[str]
    is_agreement: bool
    """Its scores are against a log or a teacher."""
    no_model: NoModelFigures | None
    both_fail: bool


@dataclass(frozen=True)
class Average:
    """One model's unweighted means over tasks."""

    model: str
    tasks: int
    start: float | None
    chosen: float | None
    mean_search: float | None
    baseline: float | None
    worst_gap: float | None


@dataclass(frozen=True)
class Report:
    title: str
    margin: float
    decisions: Sequence[Decision]
    averages: Sequence[Average]
    tables: Sequence[Table]
    measurements: Sequence[MeasurementFigures]
    rollouts: int
    skipped: Sequence[str]
    billed_by_run: Mapping[str, float | None]

    @property
    def verdict(self) -> str:
        """The verdict that all pairs share, else `mixed`."""
        found = {decision.verdict for decision in self.decisions}
        return found.pop() if len(found) == 1 else "mixed"

    def as_json(self) -> Json:
        return {"version": VERSION, "verdict": self.verdict} | asdict(self)


def compute(sources: Sources, margin: float) -> Report:
    pairs, measure = sources.pairs, cache(_measure)
    gains = verdicts.gains([_differences(pair, pair.start) for pair in pairs])
    against_baseline = [_differences(pair, pair.baseline) for pair in pairs]
    gaps = verdicts.gaps(against_baseline, margin, [_by_kind(pair) for pair in pairs])
    decisions = []
    for pair, gain, gap in zip(pairs, gains, gaps, strict=True):
        start, small, baseline = (
            measure(one) if one else None for one in (pair.start, pair.small, pair.baseline)
        )
        decisions.append(_decide(pair, start, small, baseline, gain, gap, margin))
    return Report(
        title=sources.title,
        margin=margin,
        decisions=decisions,
        averages=_averages(decisions),
        tables=sources.tables,
        measurements=[measure(one) for run in sources.runs for one in run.samples.values()],
        rollouts=sum(len(run.graded) for run in sources.runs),
        skipped=sources.skipped,
        billed_by_run={run.label: total(run.spending.values()) for run in sources.runs},
    )


def score_of(measured: MeasurementFigures | None) -> float | None:
    return measured.accuracy.value if measured else None


def _differences(pair: Pair, other: Sample | None, kind: str | None = None) -> Comparison:
    """Nothing until the run has finished: a test that is looked at again and again misleads."""
    plan = pair.chosen.plan
    if not (plan and plan.finished and pair.small and other):
        return Comparison.complete([])
    own = {case.id for case in plan.cases if kind in (None, case.step_kind)}
    units = [[case for case in unit if case in own] for unit in plan.units]
    return pair.small.bounded_scores.minus(other.bounded_scores, units)


def _by_kind(pair: Pair) -> dict[str, Comparison]:
    """Against the baseline. Nothing unless there are logged steps of both kinds."""
    kinds = {kind: _differences(pair, pair.baseline, kind) for kind in STEP_KINDS}
    return kinds if all(one.worst for one in kinds.values()) else {}


def _measure(sample: Sample) -> MeasurementFigures:
    plan, count = sample.run.plan, len(sample.graded)
    assert plan is not None
    failures = Counter(one.mode for one in sample.graded if one.mode)
    faults = Counter(fault for one in sample.graded for fault in sample.faults(one))
    has_model, scores = sample.role != NO_MODEL, sample.compared_scores
    wrong = [one.model_work for one in sample.graded if one.mode not in (None, HANDED_OVER)]
    trials, work = plan.trials if has_model else 1, [one.model_work for one in sample.graded]
    return MeasurementFigures(
        task=sample.run.about.task,
        run=sample.run.label,
        name=sample.name,
        model=sample.rates.name,
        agent=sample.run.agent,
        harness_hash=sample.harness,
        splits=plan.splits,
        cases=len(scores),
        trials=trials,
        missing=len(plan.cases) * trials - count,
        accuracy=statistics.accuracy(statistics.by_unit(scores, plan.units)),
        pass_k=statistics.pass_hat_k([*sample.trials.values()], trials),
        cost=costs.cost_of(sample),
        failures={mode: times / count for mode, times in failures.most_common()},
        faults={mode: times / count for mode, times in faults.most_common()},
        by_kind=by_kind(scores, plan.cases),
        is_agreement=plan.is_agreement,
        model_share=model_share(work, is_text_graded=plan.is_text_graded) * has_model,
        worst=worst(scores, plan.classes),
        passed=count - failures.total(),
        wrong=len(wrong),
        handed_over=failures[HANDED_OVER],
        to_fallback=sum(one.went_to_fallback for one in sample.graded),
        unfamiliar=sum(one.is_unfamiliar for one in sample.graded),
        wrong_without_model=sum(
            not model_share([one], is_text_graded=plan.is_text_graded) for one in wrong
        ),
        unwanted_calls=counted(sample.unwanted),
    )


def _decide(
    pair: Pair,
    start: MeasurementFigures | None,
    small: MeasurementFigures | None,
    baseline: MeasurementFigures | None,
    gain: verdicts.Gain | None,
    gap: verdicts.Gap | None,
    margin: float,
) -> Decision:
    run = pair.chosen
    searches = [_searched(one, one is run) for one in pair.runs if one.search]
    tests = [one.test for one in searches if one.test is not None]
    by_role = costs.spent_by_role(pair.runs)
    spent_usd = total(by_role.values())
    verdict: verdicts.Verdict = "no baseline" if run.finished and small else "unfinished"
    list_ratio = ratio = repay = None
    both_fail = False
    if gap and small and baseline:
        ours, theirs = small.cost, baseline.cost
        is_judged = not (run.plan and run.plan.unjudged_steps)
        verdict = verdicts.verdict_of(gap, ours.per_case, theirs.per_case, is_judged=is_judged)
        if both_fail := verdicts.both_fail(small.accuracy.value, baseline.accuracy.value, margin):
            verdict, gap = "stay", replace(gap, more_cases=None, more_conversations=None)
        list_ratio = costs.ratio(ours.list_per_case, theirs.list_per_case)
        ratio = costs.ratio(ours.per_case, theirs.per_case)
        repay = costs.cases_to_repay(spent_usd, ours, theirs) if searches else None
    return Decision(
        task=run.about.task,
        model=small.model if small else run.model,
        agent=run.agent,
        run=run.label,
        verdict=verdict,
        start=start,
        small=small,
        baseline=baseline,
        gain=gain,
        gap=gap,
        list_cost_ratio=list_ratio,
        cost_ratio=ratio,
        searches=searches,
        spread=statistics.spread(tests) if tests else None,
        spent_by_role=by_role,
        spent_usd=spent_usd,
        cases_to_repay=repay,
        edits=lineage(run),
        fallback=run.fallback,
        test_uses=run.plan.test_uses if run.plan else 0,
        warnings=run.plan.warnings if run.plan else (),
        is_agreement=bool(run.plan and run.plan.is_agreement),
        no_model=_no_model(run),
        both_fail=both_fail,
    )


def _no_model(run: RunRecord) -> NoModelFigures | None:
    if run.no_model is None:
        return None
    measured = _measure(run.without_model) if run.without_model else None
    return NoModelFigures(run.no_model.summary, run.no_model.is_enough, measured)


def _searched(run: RunRecord, chosen: bool) -> SearchFigures:
    best, steps = run.samples.get("best"), run.steps
    tested = run.finished and run.plan and run.plan.splits == ("test",)  # a registry's is not
    return SearchFigures(
        run=run.label,
        chosen=chosen,
        finished=run.finished,
        validation=run.validation,
        test=fmean(best.compared_scores.values()) if best and tested else None,
        spent_usd=total(costs.spent_by_role([run]).values()),
        stop_reason=run.search.stop_reason if run.search else None,
        progress=[
            step
            for at, step in enumerate(steps)
            if at in (0, len(steps) - 1)
            or (step.best, step.score) != (steps[at - 1].best, steps[at - 1].score)
        ],
    )


def _averages(decisions: Sequence[Decision]) -> list[Average]:
    by_model: dict[str, list[Decision]] = {}
    for decision in decisions:
        if decision.verdict != "unfinished":
            by_model.setdefault(decision.model, []).append(decision)
    return [
        Average(
            model=model,
            tasks=len(own),
            start=_mean([score_of(d.start) for d in own]),
            chosen=_mean([score_of(d.small) for d in own]),
            mean_search=_mean([d.spread.mean if d.spread else None for d in own]),
            baseline=_mean([score_of(d.baseline) for d in own]),
            worst_gap=min((d.gap.difference.value for d in own if d.gap), default=None),
        )
        for model, own in by_model.items()
        # Several conditions of one task are not several tasks.
        if 1 < len(own) == len({d.task for d in own})
    ]


def _mean(values: Sequence[float | None]) -> float | None:
    """None unless every task has the figure, so that columns are over the same tasks."""
    return costs.ratio(total(values), len(values))
