"""Measures a small model that falls back to a larger one, at every threshold.

A case can be handed over only at a step whose confidence is the lowest so far. It is run once for
each such step, and the run's cache gives the small model's part again for nothing.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from statistics import fmean

from harness_search.agents.rollout import (
    Rollout,
    graded,
    make_ask,
    open_session,
    run_agent,
    run_rollout,
)
from harness_search.common.errors import BadInput
from harness_search.harness.schema import Harness
from harness_search.harness.step.current_model import Fallback
from harness_search.models.client import ModelClient
from harness_search.models.model import Model
from harness_search.models.usage import Usage
from harness_search.runs.records import Graded
from harness_search.runs.results import FallbackCurve, Point, require_graded
from harness_search.runs.roles import FALLBACK, FALLBACK_ALONE, MODEL, WITH_FALLBACK
from harness_search.runs.run import Job, Run, Subject
from harness_search.task.case import Case

GAP_TO_CLOSE = 0.75
"""Without a target: this much of the way from the small model's accuracy to the large one's."""
MAX_POINTS = 100


@dataclass(frozen=True)
class _Paths:
    """What becomes of one case and trial at each threshold."""

    alone: Graded
    handed_over: Mapping[float, Graded]
    """By the confidence at that step, which falls from one to the next."""

    @property
    def lowest(self) -> float:
        return min(self.handed_over)

    def at(self, threshold: float) -> Graded:
        reached = (one for level, one in self.handed_over.items() if level <= threshold)
        return next(reached, self.alone)


class Cascade:
    """Becomes the run's executor, as these rollouts also note the small model's confidence."""

    def __init__(self, run: Run, harness: Harness, trials: int) -> None:
        self._run, self._harness, self._trials = run, harness, trials
        self._models = run.models
        self._thresholds: dict[str, float] = {}  # by role, so that the journal keeps them apart
        run.executor = self._execute

    def fit(
        self, val: Sequence[Case], cases: Sequence[Case], target: float | None
    ) -> tuple[dict[str, Subject], FallbackCurve]:
        """Fit the threshold on `val`, and draw the curve on `cases`."""
        fitting = self._paths(val)
        if target is None:
            small, large = _accuracy(fitting, -1), _accuracy(fitting, 1)
            target = small + GAP_TO_CLOSE * max(large - small, 0)
        threshold = _fit(fitting, target)
        paths = self._paths(cases)
        subjects = {
            "harness": Subject(self._harness),
            WITH_FALLBACK: self._subject(threshold),
            FALLBACK_ALONE: Subject(self._harness, FALLBACK),
        }
        direct = self._run.measure(self._jobs(subjects[FALLBACK_ALONE], cases))
        curve, name = list(_curve(paths, direct, threshold)), self._models[FALLBACK].name
        val_accuracy = _accuracy(fitting, threshold)
        return subjects, FallbackCurve(name, threshold, target, val_accuracy, curve)

    def _jobs(self, subject: Subject, cases: Sequence[Case]) -> list[Job]:
        return [Job(subject, case, trial) for trial in range(self._trials) for case in cases]

    def _paths(self, cases: Sequence[Case]) -> list[_Paths]:
        jobs = self._jobs(Subject(self._harness), cases)
        self._run.report(activity="measuring the small model", total=len(jobs))
        graded = self._run.measure(jobs)
        handovers = [self._handovers(job) for job in jobs]
        self._run.report(activity="measuring the fallback", total=sum(map(len, handovers)))
        results = iter(self._run.measure([job for each in handovers for job in each.values()]))
        return [
            _Paths(one, {level: next(results) for level in each} or {1.0: one})
            for one, each in zip(graded, handovers, strict=True)
        ]

    def _handovers(self, job: Job) -> dict[float, Job]:
        if (rollout := self._run.rollout(job)) is None:  # it could not be graded
            return {}
        if not rollout.trajectory.confidence:
            raise BadInput(f"{self._run.folder} was run without --fallback; use a new --run-dir")
        levels = accumulate(rollout.trajectory.confidence, min)
        return {level: Job(self._subject(level), job.case, job.trial) for level in levels}

    def _subject(self, threshold: float) -> Subject:
        role = f"{FALLBACK} at {threshold!r}"
        self._models[role], self._thresholds[role] = self._models[MODEL], threshold
        return Subject(self._harness, role)

    def _execute(
        self,
        harness: Harness,
        case: Case,
        trial: int,
        *,
        client: ModelClient,
        model: Model,
        role: str,
    ) -> Rollout:
        task, threshold = self._run.task, self._thresholds.get(role)
        if threshold is None and role != MODEL:
            return run_rollout(task, harness, case, trial, client=client, model=model, role=role)
        ask = partial(make_ask, client, harness=harness, case=case, trial=trial)
        small = ask(model, MODEL)
        large = None if threshold is None else ask(self._models[FALLBACK], FALLBACK)
        with open_session(task, case, trial, client) as session:
            trajectory = run_agent(harness, session, small, Fallback(large, threshold or 0.0))
            return graded(session, trajectory, trial, client, model)


def _levels(paths: Sequence[_Paths]) -> list[float]:
    """A threshold for each number of cases sent on, halfway between two cases."""
    lowest = sorted({one.lowest for one in paths} - {0.0})
    return [0.0, *((low + high) / 2 for low, high in pairwise(lowest)), 1.0]


def _fit(paths: Sequence[_Paths], target: float) -> float:
    """The lowest threshold that reaches the target or, failing that, comes nearest."""
    reached = {level: _accuracy(paths, level) for level in _levels(paths)}
    needed = min(target, max(reached.values())) - 1e-9
    return next(level for level, accuracy in reached.items() if accuracy >= needed)


def _at(paths: Sequence[_Paths], threshold: float) -> list[Graded]:
    return [one.at(threshold) for one in paths]


def _means(results: Sequence[Graded]) -> tuple[float, float | None]:
    """Accuracy and cost, of the rollouts that could be graded."""
    graded = [one for one in require_graded([*results]) if one.score is not None]
    usd = sum((one.usage for one in graded), Usage()).cost_usd
    return fmean(one.score or 0.0 for one in graded), usd and usd / len(graded)


def _accuracy(paths: Sequence[_Paths], threshold: float) -> float:
    return _means(_at(paths, threshold))[0]


def _curve(paths: Sequence[_Paths], large: Sequence[Graded], threshold: float) -> Iterator[Point]:
    (worse, cheap), (better, dear) = _means([one.alone for one in paths]), _means(large)
    levels = _levels(paths)
    shown = {*levels[:: math.ceil(len(levels) / MAX_POINTS)], threshold, 1.0}
    for level in sorted(shown):
        accuracy, usd = _means(_at(paths, level))
        share = at_random = fmean(one.lowest <= level for one in paths)
        if usd is not None and cheap is not None and dear is not None and dear > cheap:
            # Random routing asks one model only, so the same money sends more cases on.
            at_random = min(max((usd - cheap) / (dear - cheap), 0), 1)
        yield Point(level, share, accuracy, usd, worse + at_random * (better - worse))
