"""The tasks and models that a plan names, and what is known of each pair of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from harness_search.api.search import NO_DIAGNOSIS
from harness_search.common.errors import BadInput
from harness_search.common.paths import BUNDLED
from harness_search.common.statistics import Units
from harness_search.experiments.plan import ExperimentPlan, TaskEntry, folder_name
from harness_search.harness.edit import Edit
from harness_search.harness.schema import Harness
from harness_search.models.model import Model, resolve_model
from harness_search.models.prices import price_of
from harness_search.runs.roles import BASELINE, MODEL
from harness_search.search.banks import named_embedding_model
from harness_search.task.case import SPLITS, Case, Split
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.tasks import bundled_tasks, load_task
from harness_search.task.splits import tied_cases
from harness_search.task.task import Task

START = Harness()
EVAL = "eval"


@dataclass(frozen=True, eq=False)
class Workflow:
    """A task, with the cases that the experiment uses."""

    name: str
    task: Task
    cases: Sequence[Case]

    def split(self, split: Split) -> list[Case]:
        return [case for case in self.cases if case.split == split]

    def with_at_most(self, sizes: Mapping[Split, int]) -> "Workflow":
        """Cases come in the order of a hash, so a smaller sample is part of a larger."""
        cases = [case for split in SPLITS for case in self.split(split)[: sizes.get(split)]]
        return Workflow(self.name, replace(self.task, cases=cases), cases)

    def units(self, split: Split) -> list[list[str]]:
        return tied_cases(self.split(split), stateful=self.task.uses_case_data)


@dataclass(frozen=True)
class Cell:
    workflow: Workflow
    model: str

    @property
    def names(self) -> tuple[str, str]:
        return self.workflow.name, folder_name(self.model)

    def folder(self, name: str) -> Path:
        """Within the experiment's folder."""
        return Path(*self.names, name)


@dataclass(frozen=True)
class CaseScores:
    units: Units
    """Each case's mean over trials. Cases that are not independent share a unit."""
    usd_per_case: float | None = 0.0
    tokens_per_case: float = 0.0

    @property
    def cases(self) -> int:
        return sum(map(len, self.units))

    @property
    def score(self) -> float:
        return sum(map(sum, self.units)) / self.cases

    def minus(self, other: "CaseScores") -> list[list[float]]:
        """Paired by case."""
        pairs = zip(self.units, other.units, strict=True)
        return [[a - b for a, b in zip(mine, theirs, strict=True)] for mine, theirs in pairs]


@dataclass(frozen=True)
class SearchOutcome:
    folder: Path
    best: Harness
    edits: Sequence[Edit]


class Runner(Protocol):
    """Does the work, or only counts it. Folders are relative to the experiment's."""

    def measure(
        self, cell: Cell, harness: Harness, split: Split, folder: Path, role: str = MODEL
    ) -> CaseScores: ...

    def search(self, cell: Cell, seed: int, variant: str | None, folder: Path) -> SearchOutcome: ...

    def routes(self, cell: Cell) -> list[list[str]]:
        """The tools called in each test rollout of the starting harness, once it is measured."""

    def reference_routes(self, workflow: Workflow) -> list[list[str]]: ...

    def build(self, cell: Cell, edits: Sequence[Edit]) -> Harness: ...


class Grid:
    def __init__(self, plan: ExperimentPlan, folder: Path) -> None:
        """`folder` holds the plan's file."""
        self.plan, self._folder = plan, folder
        self.is_bundled = folder == BUNDLED / "experiments"
        diagnosing = [one.diagnosis_model for one in plan.every_search]
        names = [*plan.models, plan.baseline, plan.meta_model]
        names += [name for name in diagnosing if name != NO_DIAGNOSIS]
        self.models: dict[str, Model] = {n: resolve_model(n, folder=folder) for n in names if n}
        self.workflows = [self._load(entry) for entry in plan.tasks]
        self.cells = [Cell(one, model) for one in self.workflows for model in plan.models]

    @property
    def unpriced(self) -> list[str]:
        return [name for name, model in self.models.items() if price_of(model) is None]

    @cached_property
    def held_out(self) -> dict[str, Workflow]:
        """Each task with test cases from templates that its search never met."""
        return {entry.label: self._load(entry, held_out=True) for entry in self.plan.tasks}

    def _load(self, entry: TaskEntry, **options: Any) -> Workflow:
        beside = self._folder / entry.task
        source = entry.task if entry.task.startswith("hf://") else beside
        if not beside.exists():
            source = bundled_tasks().get(entry.task, source)
        task = load_task(source, **entry.keywords | options)
        task = replace(load_task(task, agent=entry.agent or self.plan.agent), name=entry.label)
        for settings in self.plan.every_search:  # before the first search is paid for
            named_embedding_model(settings.embedding_model, task)
        if task.has_program:
            raise BadInput(
                f"the agent of {entry.label} is a program, which an experiment cannot run; "
                "use `search` and `eval`"
            )
        workflow = Workflow(entry.label, task, load_cases(task)).with_at_most(self.plan.cases)
        if empty := [split for split in SPLITS if not workflow.split(split)]:
            raise BadInput(f"{entry.label} has no case in the {empty[0]} split; add cases")
        return workflow


class Study:
    """The results that tables need. Each is searched or measured when first asked for."""

    def __init__(self, grid: Grid, runner: Runner) -> None:
        self.grid, self.plan, self.runner = grid, grid.plan, runner

    def test(self, cell: Cell, harness: Harness = START, folder: str = EVAL) -> CaseScores:
        return self.runner.measure(cell, harness, "test", cell.folder(folder))

    def borrowed(self, cell: Cell, source: Cell) -> CaseScores:
        """The cell's model with another's harness, without the decoding that was searched for it.

        Frontier models refuse a small one's temperature, token limit or forced tool call.
        """
        harness = self.chosen(source).best
        role = MODEL if harness == START else BASELINE  # a baseline runs without decoding
        return self.runner.measure(cell, harness, "test", cell.folder(EVAL), role)

    def baseline(self, workflow: Workflow) -> Cell:
        return Cell(workflow, self.plan.baseline)

    def searches(self, cell: Cell, variant: str | None = None) -> list[SearchOutcome]:
        within = f"variants/{variant}/" if variant else ""
        return [
            self.runner.search(cell, n, variant, cell.folder(f"{within}search-{n}"))
            for n in range(1, self.plan.searches + 1)
        ]

    def chosen(self, cell: Cell, variant: str | None = None) -> SearchOutcome:
        """The best on fresh validation rollouts, as a search overrates its own. Ties go first."""
        searches = self.searches(cell, variant)
        if len({search.best.hash for search in searches}) == 1:
            return searches[0]
        folder = cell.folder(EVAL)
        return max(searches, key=lambda s: self.runner.measure(cell, s.best, "val", folder).score)

    def adapted(self, cell: Cell, variant: str | None = None) -> CaseScores:
        return self.test(cell, self.chosen(cell, variant).best)
