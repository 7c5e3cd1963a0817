"""A dry run: the tables ask for what they need, and it is counted in place of being run."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness_search.experiments.enough_cases import too_few_cases
from harness_search.experiments.grid import (
    EVAL,
    START,
    CaseScores,
    Cell,
    Grid,
    SearchOutcome,
    Workflow,
)
from harness_search.experiments.plan import Variant, folder_name
from harness_search.experiments.rows import Row
from harness_search.harness.edit import ChangeRules, Edit, apply_all
from harness_search.harness.schema import Harness
from harness_search.models.prices import price_of
from harness_search.models.usage import Usage
from harness_search.reports.table import Table
from harness_search.runs.roles import MODEL
from harness_search.task.case import Split

ASSUMED_EDITS = 3
ASSUMED_TOKENS = 5_000, 500
"""Input and output, of a rollout with a few calls."""


class Estimator:
    def __init__(self, grid: Grid) -> None:
        self._grid, self._plan = grid, grid.plan
        self._tokens = self._plan.tokens_per_rollout or ASSUMED_TOKENS
        self._rollouts: dict[object, tuple[str, int]] = {}
        self._searches: dict[Path, tuple[str, Variant]] = {}

    def measure(
        self, cell: Cell, harness: Harness, split: Split, folder: Path, role: str = MODEL
    ) -> CaseScores:
        cases = len(cell.workflow.split(split))
        self._rollouts[folder, harness.hash, split, role] = cell.model, cases * self._plan.trials
        return CaseScores([[0.0]] * cases)

    def search(self, cell: Cell, seed: int, variant: str | None, folder: Path) -> SearchOutcome:
        self._searches[folder] = cell.model, self._plan.settings(variant)
        edits = [_stand_in(f"{folder} {number}") for number in range(ASSUMED_EDITS)]
        best, baseline = self.build(cell, edits), Cell(cell.workflow, self._plan.baseline)
        for tested, harness in ((cell, START), (cell, best), (baseline, START)):
            self.measure(tested, harness, "test", tested.folder(EVAL))
        return SearchOutcome(folder, best, edits)

    def routes(self, cell: Cell) -> list[list[str]]:
        return []

    def reference_routes(self, workflow: Workflow) -> list[list[str]]:
        return []

    def build(self, cell: Cell, edits: Sequence[Edit]) -> Harness:
        return apply_all(START, edits)

    def table(self) -> Table:
        rollouts: Counter[str] = Counter()
        for model, count in self._rollouts.values():
            rollouts[model] += count
        rows: list[Row] = []
        for model in (*self._plan.models, self._plan.baseline):
            searches = [settings for own, settings in self._searches.values() if own == model]
            limits = [one.max_rollouts for one in searches if one.max_rollouts]
            rows.append(
                {
                    "model": folder_name(model),
                    "searches": len(searches),
                    "their rollouts, at most": sum(limits)
                    if len(limits) == len(searches)
                    else None,
                    "their $, at most": sum(one.budget_usd for one in searches),
                    "measured rollouts": rollouts[model],
                    "their $, about": self._cost(model, rollouts[model]),
                }
            )
        return Table.of("Estimate", self._note(), rows)

    def _note(self) -> str:
        read, written = self._tokens
        note = (
            "No model was called. The searches cannot pass their budgets. The rest assumes an "
            f"empty folder, no caching, no judge, {ASSUMED_EDITS} edits from each search, and "
            f"rollouts of {read:,} input and {written:,} output tokens."
        )
        if self._plan.tokens_per_rollout is None:
            note += " That size is a guess: give yours as `tokens_per_rollout = [INPUT, OUTPUT]`."
        if any(one.embedding_model is None for one in self._plan.every_search):
            note += (
                " A search of labels or calls downloads a small model that compares texts, unless "
                '`search` has `embedding_model = "none"`.'
            )
        return note + (too_few_cases(self._grid) if "main" in self._plan.tables else "")

    @property
    def total_usd(self) -> float | None:
        costs = [self._cost(model, count) for model, count in self._rollouts.values()]
        costs += [settings.budget_usd for _, settings in self._searches.values()]
        return None if self._grid.unpriced else sum(filter(None, costs))

    def _cost(self, model: str, rollouts: int) -> float | None:
        if (price := price_of(self._grid.models[model])) is None:
            return None
        read, written = self._tokens
        return round(rollouts * price.cost(Usage(input_tokens=read, output_tokens=written)), 4)


def _stand_in(name: str) -> Edit:
    operations = (ChangeRules(add=(name,)),)
    return Edit(summary=name, failure_class="planning", prediction=name, operations=operations)
