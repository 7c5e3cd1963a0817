"""Finds runs and reads them. Nothing of a task is loaded, and no run is changed or waited for."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter

from harness_search.common.data import digest
from harness_search.common.errors import BadInput, describe
from harness_search.common.statistics import Scores, shared_cases
from harness_search.harness.edit import Candidate
from harness_search.harness.schema import Harness
from harness_search.harness.trajectory import HANDED_OVER
from harness_search.runs import entries
from harness_search.runs.journal import FILE, Journal, RolloutKey
from harness_search.runs.late_prices import LatePrices
from harness_search.runs.no_model import NO_MODEL, NoModelRecord
from harness_search.runs.records import Graded
from harness_search.runs.roles import MODEL
from harness_search.runs.unwanted import Unwanted
from harness_search.task.task import AGENTS, Task

TASK_PARTS = ("instructions", "cases", "tools", "grader", "teacher settings")
MAX_JSON_MB = 32
_AGENT_BY_HASH = {digest(name): name for name in AGENTS}


@dataclass(frozen=True)
class FallbackPoint:
    share: float
    accuracy: float
    usd_per_case: float | None = None
    random_accuracy: float | None = None


@dataclass(frozen=True)
class FallbackFigures:
    model: str
    threshold: float | None
    curve: tuple[FallbackPoint, ...]


@dataclass(frozen=True)
class _StoredResult:
    fallback: FallbackFigures | None = None


@dataclass(frozen=True, eq=False)
class RunRecord:
    folder: Path
    label: str
    about: entries.About
    agent: str
    task_key: tuple[str | None, ...]
    """Equal for runs whose scores on a case can be compared."""
    plan: entries.Plan | None
    search: entries.Search | None
    proposed: Sequence[entries.Proposed]
    harnesses: Mapping[Candidate, str]
    verdicts: Mapping[int, str]
    steps: Sequence[entries.BestSoFar]
    graded: Mapping[RolloutKey, Graded]
    failed_checks: Mapping[RolloutKey, Sequence[str]]
    spending: Mapping[str, float | None]
    fallback: FallbackFigures | None
    no_model: NoModelRecord | None

    @property
    def model(self) -> str:
        return self.about.models[MODEL].name

    @property
    def finished(self) -> bool:
        return self.plan is not None and self.plan.finished

    @property
    def best(self) -> Candidate:
        """The edits that the search chose or, if it has not stopped, now prefers."""
        if self.search and self.search.best is not None:
            return self.search.best
        return self.steps[-1].best if self.steps else ()

    @property
    def validation(self) -> float | None:
        """The search's own last estimate of its best harness."""
        return next((step.score for step in reversed(self.steps) if step.best == self.best), None)

    @cached_property
    def samples(self) -> dict[str, "Sample"]:
        """The final measurements that have any rollouts yet, by name."""
        if (plan := self.plan) is None:
            return {}
        samples = (
            self.sample(name, role, harness, plan.cases, plan.trials)
            for name, (role, harness) in plan.subjects.items()
        )
        return {sample.name: sample for sample in samples if sample.graded}

    @cached_property
    def shared_cases(self) -> set[str]:
        return shared_cases([one.scores for one in self.samples.values()])

    @cached_property
    def without_model(self) -> "Sample | None":
        if not (self.no_model and self.no_model.graded):
            return None
        return Sample(NO_MODEL, self, NO_MODEL, self.no_model.harness, self.no_model.graded)

    def stored_harness(self, name: str | None) -> Harness | None:
        """By its hash. None if the run has not stored it yet."""
        with Journal.reading(self.folder) as journal:
            return journal.harness(name) if name and journal.has_harness(name) else None

    def sample(
        self, name: str, role: str, harness: str, cases: Sequence[entries.CaseText], trials: int
    ) -> "Sample":
        keys = ((role, harness, case.id, trial) for case in cases for trial in range(trials))
        graded = [self.graded[key] for key in keys if key in self.graded]
        return Sample(name, self, role, harness, graded)


@dataclass(frozen=True, eq=False)
class Sample:
    """The rollouts of one harness on one model."""

    name: str
    run: RunRecord
    role: str
    harness: str
    graded: Sequence[Graded]

    @property
    def rates(self) -> entries.Rates:
        """A role of no single model is the small one with a fallback, which has no list price."""
        if self.role == NO_MODEL:
            return entries.Rates("none", (0.0, 0.0))
        both = entries.Rates(f"{self.run.model} with a fallback", None)
        return self.run.about.models.get(self.role, both)

    @cached_property
    def by_case(self) -> dict[str, list[Graded]]:
        found = defaultdict(list)
        for one in self.graded:
            found[one.case].append(one)
        return dict(found)

    @cached_property
    def trials(self) -> dict[str, list[float]]:
        """Each case's scores."""
        return {case: [one.score or 0.0 for one in own] for case, own in self.by_case.items()}

    @cached_property
    def scores(self) -> dict[str, float]:
        return {case: fmean(scores) for case, scores in self.trials.items()}

    @cached_property
    def compared_scores(self) -> Mapping[str, float]:
        """Without the cases that another measurement of its finished run could not grade."""
        if not self.run.finished:
            return self.scores
        return {case: x for case, x in self.scores.items() if case in self.run.shared_cases}

    @property
    def unwanted(self) -> Unwanted:
        if self.role == NO_MODEL and self.run.no_model:
            return self.run.no_model.unwanted
        return self.run.plan.unwanted.get(self.name, {}) if self.run.plan else {}

    def faults(self, one: Graded) -> list[str]:
        """A rollout's failure mode, and every other check that it fails."""
        if one.mode in (None, HANDED_OVER):
            return [one.mode] if one.mode else []
        checks = self.run.failed_checks.get((self.role, self.harness, one.case, one.trial), ())
        return [*dict.fromkeys([str(one.mode), *(f"check: {name}" for name in checks)])]

    @cached_property
    def bounded_scores(self) -> Scores:
        """Of all the cases of its run's final measurement, those without a grade included."""
        plan = self.run.plan
        assert plan is not None
        by_case = {case.id: self.trials.get(case.id, []) for case in plan.cases}
        return Scores.of(by_case, plan.trials).on(self.compared_scores)


def find_runs(path: Path) -> Iterator[Path]:
    """The folder itself if it is a run, else the runs below it."""
    if not path.is_dir():
        raise BadInput(f"{path} is not a folder; name a run's folder, or one with runs below it")
    for folder, subfolders, files in path.resolve().walk():
        subfolders.sort(key=lambda name: (len(name), name))  # search-2 before search-10
        if FILE in files:
            subfolders.clear()
            yield folder


def read_run(folder: Path, label: str) -> RunRecord | None:
    """None if the run has recorded nothing about itself yet."""
    try:
        with Journal.reading(folder) as journal:
            if not (about := journal.entries(entries.About)):
                return None
            fingerprint = journal.note("fingerprint") or {}
            agent_hash = fingerprint.get("agent", digest(Task.agent))  # older runs have none
            plan = next(iter(journal.entries(entries.Plan)), None)
            finished = plan and plan.finished
            result = read_json(folder / "result.json", _StoredResult) if finished else None
            prices = LatePrices.of(journal)
            return RunRecord(
                folder=folder,
                label=label,
                about=about[0],
                agent=_AGENT_BY_HASH.get(agent_hash, "task's own"),
                task_key=(about[0].task, agent_hash, *map(fingerprint.get, TASK_PARTS)),
                plan=plan,
                search=next(iter(journal.entries(entries.Search)), None),
                proposed=journal.entries(entries.Proposed),
                harnesses={one.candidate: one.harness for one in journal.entries(entries.Tried)},
                verdicts={
                    n: v for one in journal.entries(entries.Verdicts) for n, v in one.by_edit
                },
                steps=journal.entries(entries.BestSoFar),
                graded={k: prices.priced(k[0], one) for k, one in journal.all_graded().items()},
                failed_checks=journal.failed_checks(),
                spending=prices.spending,
                fallback=result.fallback if result else None,
                no_model=next(iter(journal.entries(NoModelRecord)), None) if finished else None,
            )
    except ValueError as error:
        raise BadInput(f"{folder / FILE} is damaged ({describe(error)}); leave it out") from error


def read_json[T](file: Path, kind: type[T]) -> T | None:
    """None if there is no such file."""
    if not file.is_file():
        return None
    try:
        if file.stat().st_size > MAX_JSON_MB * 2**20:
            raise BadInput(f"{file} is over the limit of {MAX_JSON_MB} MB; remove it")
        content: Any = json.loads(file.read_bytes(), parse_constant=lambda _: None)
        return TypeAdapter(kind).validate_python(content)
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"cannot read {file} ({describe(error)}); fix or remove it") from error
