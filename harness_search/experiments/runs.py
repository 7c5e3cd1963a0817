"""Runs an experiment's searches and measurements, each in a folder that resumes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness_search.agents.rollout import Rollout
from harness_search.api import evaluate, optimize
from harness_search.common.data import digest
from harness_search.common.errors import BudgetExhausted
from harness_search.experiments.budget import Budget
from harness_search.experiments.diversity import reference_routes
from harness_search.experiments.grid import (
    EVAL,
    START,
    Cell,
    Grid,
    Measured,
    Searched,
    Workflow,
)
from harness_search.harness.edit import Edit, apply_all
from harness_search.harness.pruning import pruned
from harness_search.harness.schema import Harness
from harness_search.runs.journal import Journal
from harness_search.runs.progress import Progress, Watcher
from harness_search.runs.roles import BASELINE, MODEL
from harness_search.runs.run import Subject
from harness_search.task.case import Split

ENDED = "ended"
"""A file in a search's folder, with a hash of the settings under which it came to its end."""


class Runs:
    def __init__(
        self, grid: Grid, root: Path, budget: Budget, watcher: Watcher | None, **machine: Any
    ) -> None:
        """`machine` holds `workers` and `executor`."""
        self._grid, self._plan, self._root, self._budget = grid, grid.plan, root, budget
        self._watcher, self._machine = watcher, machine
        self._measured: dict[object, Measured] = {}
        self._searched = cache(self._search)

    def measure(self, cell: Cell, harness: Harness, split: Split, folder: Path) -> Measured:
        key = folder, harness.hash, split
        if key not in self._measured:
            self._measured[key] = self._measure(cell, harness, split, folder)
        return self._measured[key]

    def search(self, cell: Cell, seed: int, variant: str | None, folder: Path) -> Searched:
        return self._searched(cell, seed, variant, folder)

    def routes(self, cell: Cell) -> list[list[str]]:
        return [[call.name for call in one.trajectory.calls] for one in self._tested(cell, START)]

    def reference_routes(self, workflow: Workflow) -> list[list[str]]:
        return reference_routes(workflow.task, workflow.split("test"))

    def build(self, cell: Cell, edits: Sequence[Edit]) -> Harness:
        return pruned(apply_all(START, edits), cell.workflow.task.specs)

    def _measure(self, cell: Cell, harness: Harness, split: Split, folder: Path) -> Measured:
        run_dir = self._root / folder
        try:
            result = evaluate(
                cell.workflow.task,
                harness,
                split=split,
                budget_usd=self._budget.allowance(run_dir),
                **self._keywords(cell, folder),
            ).measurements["harness"]
        except BudgetExhausted as error:
            self._budget.count(run_dir)
            raise self._budget.exhausted(f"the next call of {folder}") from error
        finally:
            self._budget.count(run_dir)
        units = [[result.scores[case] for case in unit] for unit in cell.workflow.units(split)]
        return Measured(units, result.usd_per_case, result.tokens_per_case)

    def _search(self, cell: Cell, seed: int, variant: str | None, folder: Path) -> Searched:
        # First, so that a bad key or task shows before a search is paid for.
        for needed in (replace(cell, model=self._plan.baseline), cell):
            self.measure(needed, START, "test", needed.folder(EVAL))
        run_dir, settings = self._root / folder, self._plan.settings(variant)
        ended, mark = run_dir / ENDED, digest(settings)
        allowance = self._budget.allowance(run_dir)
        # A search that had less to spend than the others could not be compared with them.
        short = allowance is not None and allowance < settings.budget_usd
        if short and not (ended.exists() and ended.read_text() == mark):
            raise self._budget.exhausted(f"the ${settings.budget_usd:g} of {folder}")

        def test(subject: Subject) -> Iterator[Rollout]:
            ended.write_text(mark)
            self._budget.count(run_dir)
            model = self._plan.baseline if subject.role == BASELINE else cell.model
            return self._tested(replace(cell, model=model), subject.harness)

        workflow = cell.workflow.with_at_most({"train": settings.train} if settings.train else {})
        try:
            result = optimize(
                workflow.task,
                meta_model=self._grid.models.get(self._plan.meta_model or ""),
                baseline=self._grid.models[self._plan.baseline],
                seed=seed,
                tested_by=test,
                **settings.model_dump(exclude={"train"}),
                **self._keywords(cell, folder),
            )
        finally:
            self._budget.count(run_dir)
        return Searched(folder, result.best, result.edits)

    def _tested(self, cell: Cell, harness: Harness) -> Iterator[Rollout]:
        """From the cell's one shared folder, where no rollout is paid for twice."""
        folder, harness_hash = cell.folder(EVAL), harness.hash
        self.measure(cell, harness, "test", folder)
        with Journal.reading(self._root / folder) as journal:
            for trial in range(self._plan.trials):
                for case in cell.workflow.split("test"):
                    if rollout := journal.rollout((MODEL, harness_hash, case.id, trial)):
                        yield rollout

    def _keywords(self, cell: Cell, folder: Path) -> dict[str, Any]:
        return self._machine | {
            "model": self._grid.models[cell.model],
            "trials": self._plan.trials,
            "run_dir": self._root / folder,
            "on_progress": partial(self._relay, folder),
        }

    def _relay(self, folder: Path, progress: Progress) -> None:
        """Show the experiment's money in place of the run's."""
        if self._watcher:
            spent = self._budget.spent_beside(self._root / folder) + (progress.spent_usd or 0.0)
            activity, total = f"{folder}: {progress.activity}", self._budget.total_usd
            self._watcher(replace(progress, activity=activity, spent_usd=spent, budget_usd=total))
