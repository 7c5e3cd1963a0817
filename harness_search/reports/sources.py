"""What a report is about: its runs, sorted into pairs of a task and a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness_search.common.errors import BadInput
from harness_search.common.statistics import DEFAULT_MARGIN
from harness_search.reports.runs import RunRecord, Sample, find_runs, read_json, read_run
from harness_search.reports.table import Table
from harness_search.runs.roles import BASELINE, FALLBACK_ALONE, WITH_FALLBACK

EXPERIMENT_FILE = "experiment.json"


@dataclass(frozen=True)
class _StoredExperiment:
    version: Literal[1]
    title: str | None = None
    tables: tuple[Table, ...] = ()
    chosen: tuple[str, ...] = ()
    margin: float = DEFAULT_MARGIN


@dataclass(frozen=True)
class Pair:
    """One task on one model: its searches, or one evaluation."""

    runs: Sequence[RunRecord]
    chosen: RunRecord
    baseline: Sample | None

    @property
    def start(self) -> Sample | None:
        return self.chosen.samples.get("start")

    @property
    def small(self) -> Sample | None:
        samples = self.chosen.samples
        return samples.get("best") or samples.get(WITH_FALLBACK) or samples.get("harness")


@dataclass(frozen=True)
class Sources:
    title: str
    runs: Sequence[RunRecord]
    pairs: Sequence[Pair]
    tables: Sequence[Table]
    margin: float
    """The strictest of the runs' margins: each has its experiment's, or the default."""
    skipped: Sequence[str]
    """Runs that have recorded nothing to report."""


def read_sources(paths: Sequence[Path], baseline_model: str | None = None) -> Sources:
    folders = list(dict.fromkeys(folder for path in paths for folder in find_runs(path)))
    named = ", ".join(map(str, paths))
    if not folders:
        raise BadInput(f"there is no run in or below {named}; name a search's or an eval's folder")
    roots = [path.resolve() for path in paths]
    top = Path(os.path.commonpath([root.parent if root in folders else root for root in roots]))
    read = {folder: read_run(folder, folder.relative_to(top).as_posix()) for folder in folders}
    runs = [run for run in read.values() if run]
    if not runs:
        raise BadInput(f"{named} has recorded nothing to report; resume it with --run-dir")
    experiments = _experiments(roots, folders)
    chosen = {(root / name).resolve() for root, one in experiments.items() for name in one.chosen}
    titles = [one.title for one in experiments.values() if one.title]
    pairs = _pairs(runs, chosen, _baselines(runs, baseline_model), named=bool(baseline_model))
    # An experiment makes claims for its chosen searches. Its tables tell of its other runs.
    decided = [root for root, one in experiments.items() if one.chosen]
    claimed = [
        pair
        for pair in pairs
        if pair.chosen.folder in chosen or not any(map(pair.chosen.folder.is_relative_to, decided))
    ]
    return Sources(
        title=", ".join(titles or dict.fromkeys(run.about.task for run in runs)),
        runs=runs,
        pairs=claimed or pairs,
        margin=min(_margin_of(run, experiments) for run in runs),
        tables=[table for one in experiments.values() for table in one.tables],
        skipped=[folder.relative_to(top).as_posix() for folder, run in read.items() if not run],
    )


def _experiments(roots: Sequence[Path], runs: Sequence[Path]) -> dict[Path, _StoredExperiment]:
    """Those in or below the roots that hold any of these runs."""
    above = dict.fromkeys(folder for run in runs for folder in (run, *run.parents))
    within = (folder for folder in above if any(map(folder.is_relative_to, roots)))
    found = {folder: read_json(folder / EXPERIMENT_FILE, _StoredExperiment) for folder in within}
    return {folder: one for folder, one in found.items() if one}


def _margin_of(run: RunRecord, experiments: Mapping[Path, _StoredExperiment]) -> float:
    own = (one for folder, one in experiments.items() if run.folder.is_relative_to(folder))
    return next((one.margin for one in own), DEFAULT_MARGIN)


def _baselines(runs: Sequence[RunRecord], model: str | None) -> list[Sample]:
    """What can stand as the baseline for a run that measured none of its own."""
    found = [
        sample
        for run in runs
        if run.finished
        for sample in run.samples.values()
        if (sample.name == BASELINE and not model)
        or (sample.name in (BASELINE, "harness") and sample.rates.name == model)
    ]
    if model and not found:
        raise BadInput(f"no finished run measured {model}; add its `eval` run, or drop --baseline")
    return found


def _pairs(
    runs: Sequence[RunRecord], chosen: set[Path], baselines: list[Sample], *, named: bool
) -> list[Pair]:
    """Searches side by side in a folder are repeats; those elsewhere may be other conditions."""
    groups: dict[object, list[RunRecord]] = {}
    for run in runs:
        if run.search:
            groups.setdefault((run.folder.parent, run.task_key, run.model), []).append(run)
    searched = {run.about.task for run in runs if run.search}
    references = {sample.run for sample in baselines if sample.name != BASELINE}
    # Beside a search, an evaluation is a control, unless it has a baseline of its own.
    evaluations = [
        [run]
        for run in runs
        if not run.search
        and (_compares_models(run) or not (run.about.task in searched or run in references))
    ]
    pairs = []
    for group in [*groups.values(), *evaluations] or [[run] for run in runs]:
        best = max(group, key=lambda run: (run.folder in chosen, run.finished, run.validation or 0))
        pairs.append(Pair(group, best, _baseline_of(best, baselines, named=named)))
    return pairs


def _compares_models(run: RunRecord) -> bool:
    return len(run.plan.subjects if run.plan else run.about.models) > 1


def _baseline_of(run: RunRecord, baselines: Sequence[Sample], *, named: bool) -> Sample | None:
    """`named` is whether the user chose the baselines' model."""
    if BASELINE in run.about.models or run.plan is None:
        return run.samples.get(BASELINE)
    if (alone := run.samples.get(FALLBACK_ALONE)) and not named:
        return alone
    cases = {case.id for case in run.plan.cases}
    fitting = [one for one in baselines if one.run.task_key == run.task_key and one.run is not run]
    best = max(fitting, key=lambda one: len(cases & one.scores.keys()), default=None)
    return best if best and not cases.isdisjoint(best.scores) else alone
