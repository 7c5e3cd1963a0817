"""Runs an experiment's searches and measurements, each in a folder that resumes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from harness_search.agents.loading import load_harness
from harness_search.agents.rollout import Rollout
from harness_search.api.measurement import measure_and_save
from harness_search.api.search import SearchOptions, search
from harness_search.common.errors import BudgetExhausted
from harness_search.experiments.budget import Budget
from harness_search.experiments.diversity import reference_routes
from harness_search.experiments.grid import (
    EVAL,
    START,
    CaseScores,
    Cell,
    Grid,
    SearchOutcome,
    Workflow,
)
from harness_search.harness.edit import Edit, apply_all
from harness_search.harness.pruning import pruned
from harness_search.harness.schema import Harness
from harness_search.runs.journal import Journal
from harness_search.runs.progress import Progress, Watcher
from harness_search.runs.results import Evaluation
from harness_search.runs.roles import BASELINE, MODEL
from harness_search.runs.run import Limits, Subject, open_run
from harness_search.task.case import Split
from harness_search.task.inputs.cases import load_cases

ENDED = "ended"
"""A file in a search's folder, with a hash of the settings under which it came to its end."""
KEYS = {
    "--max-rollouts": "`search.max_rollouts`",
    "--budget-usd": "`search.budget_usd`",
    "--limit": "`cases`",
    "--instructions": "the task the `instructions`",
}
"""The keys of an experiment's file that stand for a search's flags."""


class Runs:
    def __init__(
        self,
        grid: Grid,
        root: Path,
        budget: Budget,
        watcher: Watcher | None,
        workers: int | None,
        executor: str,
    ) -> None:
        self._grid, self._plan, self._root, self._budget = grid, grid.plan, root, budget
        self._watcher, self._workers, self._executor = watcher, workers, executor
        self._measured: dict[object, CaseScores] = {}
        self._searched = cache(self._search)

    def measure(
        self, cell: Cell, harness: Harness, split: Split, folder: Path, role: str = MODEL
    ) -> CaseScores:
        key = folder, harness.hash, split, role
        if key not in self._measured:
            self._measured[key] = self._measure(cell, harness, split, folder, role)
        return self._measured[key]

    def search(self, cell: Cell, seed: int, variant: str | None, folder: Path) -> SearchOutcome:
        return self._searched(cell, seed, variant, folder)

    def routes(self, cell: Cell) -> list[list[str]]:
        return [[call.name for call in one.trajectory.calls] for one in self._tested(cell, START)]

    def reference_routes(self, workflow: Workflow) -> list[list[str]]:
        return reference_routes(workflow.task, workflow.split("test"))

    def build(self, cell: Cell, edits: Sequence[Edit]) -> Harness:
        return pruned(apply_all(START, edits), cell.workflow.task.specs)

    def _measure(
        self, cell: Cell, harness: Harness, split: Split, folder: Path, role: str
    ) -> CaseScores:
        """As `evaluate` does, but the model may have another role."""
        workflow, run_dir = cell.workflow, self._root / folder
        models = dict.fromkeys((MODEL, role), self._grid.models[cell.model])
        limits = Limits(self._budget.allowance(run_dir), workers=self._workers)
        subjects = {"harness": Subject(load_harness(harness, workflow.task), role)}
        cases, watcher = load_cases(workflow.task), partial(self._relay, folder)
        try:
            with open_run(
                workflow.task, cases, models, {}, run_dir, limits, watcher, self._executor
            ) as run:
                evaluation, chosen = partial(Evaluation, split=split), workflow.split(split)
                done: Evaluation = measure_and_save(
                    run, evaluation, subjects, chosen, self._plan.trials
                )
        except BudgetExhausted as error:
            self._budget.count(run_dir)
            raise self._budget.exhausted(f"the next call of {folder}") from error
        finally:
            self._budget.count(run_dir)
        result = done.measurements["harness"]
        units = [[result.scores[case] for case in unit] for unit in workflow.units(split)]
        return CaseScores(units, result.usd_per_case, result.tokens_per_case)

    def _search(self, cell: Cell, seed: int, variant: str | None, folder: Path) -> SearchOutcome:
        # First, so that a bad key or task shows before a search is paid for.
        for needed in (replace(cell, model=self._plan.baseline), cell):
            self.measure(needed, START, "test", needed.folder(EVAL))
        run_dir, settings = self._root / folder, self._plan.settings(variant)
        ended, mark = run_dir / ENDED, settings.hash
        budget_usd, left = settings.budget_usd, self._budget.allowance(run_dir)
        if left is not None and left < budget_usd:
            if self._budget.is_default:  # only a judge is billed, and may need far less
                budget_usd = left
            elif not (ended.exists() and ended.read_text() == mark):
                # A search that had less to spend than the others could not be compared with them.
                raise self._budget.exhausted(f"the ${budget_usd:g} of {folder}")

        def test(subject: Subject) -> Iterator[Rollout]:
            ended.write_text(mark)
            self._budget.count(run_dir)
            model = self._plan.baseline if subject.role == BASELINE else cell.model
            return self._tested(replace(cell, model=model), subject.harness)

        workflow = cell.workflow.with_at_most({"train": settings.train} if settings.train else {})
        diagnosis = settings.diagnosis_model
        try:
            options = SearchOptions(
                workflow.task,
                model=self._grid.models[cell.model],
                meta_model=self._grid.models.get(self._plan.meta_model or ""),
                baseline=self._grid.models[self._plan.baseline],
                seed=seed,
                trials=self._plan.trials,
                budget_usd=budget_usd,
                workers=self._workers,
                executor=self._executor,
                run_dir=run_dir,
                on_progress=partial(self._relay, folder),
                # As in the paper, the miner does not go first.
                proposer=settings.proposer or ("meta" if self._plan.meta_model else None),
                diagnosis_model=self._grid.models.get(diagnosis or "", diagnosis),
                **settings.model_dump(
                    exclude={"train", "budget_usd", "proposer", "diagnosis_model"}
                ),
            )
            result = search(options, shared_test=test)
        finally:
            self._budget.count(run_dir)
        if budget_usd < settings.budget_usd and result.stop_reason == "budget":
            raise self._budget.exhausted(f"the rest of {folder}")
        return SearchOutcome(folder, result.best, result.edits)

    def _tested(self, cell: Cell, harness: Harness) -> Iterator[Rollout]:
        """From the cell's one shared folder, where no rollout is paid for twice."""
        folder, harness_hash = cell.folder(EVAL), harness.hash
        self.measure(cell, harness, "test", folder)
        with Journal.reading(self._root / folder) as journal:
            for trial in range(self._plan.trials):
                for case in cell.workflow.split("test"):
                    if rollout := journal.rollout((MODEL, harness_hash, case.id, trial)):
                        yield rollout

    def _relay(self, folder: Path, progress: Progress) -> None:
        """Show the experiment's money in place of the run's."""
        if self._watcher:
            spent = self._budget.spent_beside(self._root / folder) + (progress.spent_usd or 0.0)
            activity, total = f"{folder}: {progress.activity}", self._budget.total_usd
            progress = replace(progress, news=progress.news and self._reworded(progress.news))
            self._watcher(replace(progress, activity=activity, spent_usd=spent, budget_usd=total))

    def _reworded(self, news: str) -> str:
        """With keys in place of flags, and no advice to change a file that is not the user's."""
        text = news
        for flag, key in KEYS.items():
            text = text.replace(flag, key)
        if self._grid.is_bundled and text != news and ";" in text:
            return f"{text.removeprefix('warning: ').partition(';')[0]}."
        return text
