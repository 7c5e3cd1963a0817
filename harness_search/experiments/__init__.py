"""A resumable grid of tasks, models, searches and trials under one budget."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from harness_search.api import Location
from harness_search.common.data import Json
from harness_search.common.errors import BadInput, HarnessSearchError, Interrupted, describe
from harness_search.experiments import checks, questions
from harness_search.experiments.budget import Budget
from harness_search.experiments.estimate import Estimator
from harness_search.experiments.grid import Grid, Study
from harness_search.experiments.plan import TableName, find_plan, read_plan
from harness_search.experiments.runs import Runs
from harness_search.models.prices import price_of
from harness_search.reports.table import Table
from harness_search.runs import outputs
from harness_search.runs.progress import Watcher
from harness_search.runs.run import Limits, Spoilt
from harness_search.tools.workspace.sandbox_view import hide

FILE, VERSION = "experiment.json", 1
TABLES: dict[TableName, Callable[[Study], Iterator[Table]]] = {
    "main": questions.main,
    "diversity": questions.diversity_and_score,
    "ability": questions.ability,
    "edits": questions.edits,
    "ablation": questions.ablation,
    "held-out": checks.held_out,
    "transfer": checks.transfer,
    "variants": checks.variants,
    "controls": checks.controls,
}


@dataclass(frozen=True)
class ExperimentResult:
    title: str
    margin: float
    tables: Sequence[Table]
    chosen: Sequence[str] = ()
    """For each task and model, the folder of the search chosen on validation, within `run_dir`."""
    run_dir: Path | None = None
    """None for a dry run."""
    spent_usd: float = 0.0
    """By every run in the folder, those of earlier commands included."""
    estimate_usd: float | None = None
    """None if a model has no price."""
    unpriced: Sequence[str] = ()
    """Those models. Only a dry run goes ahead with any."""

    def as_json(self) -> Json:
        return {"version": VERSION} | asdict(self) | {"run_dir": self.run_dir and str(self.run_dir)}


def experiment(
    file: Location,
    *,
    dry_run: bool = False,
    budget_usd: float | None = None,
    workers: int | None = None,
    executor: str = "local",
    run_dir: Location | None = None,
    on_progress: Watcher | None = None,
) -> ExperimentResult:
    """Run or resume an experiment, given its TOML file or a bundled name."""
    path = find_plan(file)
    plan = read_plan(path)
    limits = Limits(plan.budget_usd if budget_usd is None else budget_usd, workers=workers)
    grid = Grid(plan, path.parent)
    estimator = Estimator(grid)
    _tabulate(Study(grid, estimator))  # so that a fault in the file shows before anything is paid
    result = partial(ExperimentResult, plan.title, plan.margin, estimate_usd=estimator.total_usd)
    if dry_run:
        return result([estimator.table()], unpriced=grid.unpriced)
    _check_prices(grid, limits.budget_usd, estimator.total_usd)
    root = Path("runs", path.stem) if run_dir is None else Path(run_dir)
    outputs.refuse_foreign(root)
    with _opened(root, limits.budget_usd) as budget:
        runs = Runs(grid, root, budget, on_progress, workers, executor)
        study = Study(grid, runs)
        chosen = [study.chosen(cell).folder.as_posix() for cell in grid.cells]
        done = result(_tabulate(study), chosen, root, budget.spent_usd)
        outputs.write(root / FILE, json.dumps(done.as_json(), indent=2) + "\n")
    return done


def _tabulate(study: Study) -> list[Table]:
    return [table for name in study.plan.tables for table in TABLES[name](study)]


def missing_prices(names: Sequence[str]) -> str:
    return (
        f"there is no known price for {', '.join(names)}; check the name, or give a `price` in "
        "models.toml ([0, 0] if it is free)"
    )


def _check_prices(grid: Grid, budget_usd: float | None, estimate_usd: float | None) -> None:
    if estimate_usd is None:
        raise BadInput(f"the budget cannot hold, as {missing_prices(grid.unpriced)}")
    for name, model in grid.models.items():
        if budget_usd is None and (price := price_of(model)) and price.at_most(1, 1) > 0:
            raise BadInput(
                f"{name} is billed; give --budget-usd, such as {math.ceil(estimate_usd)} "
                "(--dry-run explains that estimate)"
            )


@contextmanager
def _opened(root: Path, budget_usd: float | None) -> Iterator[Budget]:
    """The folder's budget, for this command alone. An error says what the whole of it has spent."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        locked = FileLock(root / "lock", timeout=0).acquire()
    except Timeout as busy:
        raise BadInput(f"another command is using {root}; wait for it") from busy
    except OSError as fault:
        raise BadInput(f"cannot use {root} ({describe(fault)}); give another --run-dir") from fault
    with locked:
        hide(root)
        budget = Budget(root, budget_usd)
        try:
            yield budget
        except (HarnessSearchError, KeyboardInterrupt) as stop:
            error = stop if isinstance(stop, HarnessSearchError | Interrupted) else Interrupted()
            error.spent_usd = budget.spent_usd
            error.run_dir = None if isinstance(error, Spoilt) else str(root)
            raise error from error.__cause__
