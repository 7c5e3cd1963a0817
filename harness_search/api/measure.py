"""Measures a harness, or checks the server of a model."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness_search.api.wiring import (
    Location,
    baseline_subject,
    conclude,
    resolve_models,
    select,
)
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.harness.schema import Harness
from harness_search.models.model import Model
from harness_search.runs import outputs
from harness_search.runs.fallback_curve import Cascade
from harness_search.runs.preflight import Findings, Preflight
from harness_search.runs.progress import Watcher
from harness_search.runs.results import Evaluation
from harness_search.runs.roles import BASELINE, FALLBACK, META, MODEL
from harness_search.runs.run import Limits, Run, Subject, open_run
from harness_search.runs.solver import load_harness
from harness_search.runs.threshold import Fitted
from harness_search.task.case import SPLITS, Case
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.tasks import load_task
from harness_search.task.task import Task


def evaluate(
    task: Task | Location,
    harness: Harness | Location | None = None,
    *,
    model: str | Model,
    baseline: str | Model | None = None,
    fallback: str | Model | None = None,
    target_accuracy: float | None = None,
    split: str = "test",
    limit: int | None = None,
    trials: int = 1,
    budget_usd: float | None = None,
    max_rollouts: int | None = None,
    workers: int | None = None,
    executor: str = "local",
    base_url: str | None = None,
    price: Sequence[float] | None = None,
    run_dir: Location | None = None,
    on_progress: Watcher | None = None,
) -> Evaluation:
    """Measure a harness. The baseline runs with the task's own instructions and tools."""
    task = load_task(task)
    subject, cases = Subject(load_harness(harness, task)), load_cases(task)
    chosen = select(cases, split, limit, trials)
    _check_fallback(fallback, target_accuracy, executor)
    val = select(cases, "val", limit, trials) if fallback else []
    models = resolve_models(task, model, base_url, price, {BASELINE: baseline, FALLBACK: fallback})
    limits = Limits(budget_usd, max_rollouts, workers)
    if run_dir and outputs.holds_search(Path(run_dir)):
        run_dir = Path(run_dir, "eval")  # the search keeps its result and its report
    with open_run(task, cases, models, {}, run_dir, limits, on_progress, executor) as run:
        subjects, routing = {"harness": subject}, None
        if fallback:
            cascade = Cascade(run, subject.harness, trials)
            subjects, routing = cascade.fit(val, chosen, target_accuracy)
            _require_graded(run, val)
            fitted = Fitted.of(subject.harness, models[MODEL], models[FALLBACK], routing.threshold)
            run.report(fitted.save_beside(harness))
        result = partial(Evaluation, split=split, fallback=routing)
        return conclude(run, result, subjects | baseline_subject(run, Harness()), chosen, trials)


def check_model(
    task: Task | Location,
    *,
    model: str | Model,
    meta_model: str | Model | None = None,
    limit: int | None = None,
    budget_usd: float | None = None,
    max_rollouts: int | None = None,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
) -> Findings:
    """Run a few train cases to find faults of the server. The limits are the planned search's."""
    task = load_task(task)
    cases = load_cases(task)
    models = resolve_models(task, model, base_url, price, {META: meta_model})
    train, val, test = (select(cases, split, limit, 1) for split in SPLITS)
    limits = Limits(budget_usd, max_rollouts)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="harness-search-") as folder,
            open_run(task, cases, models, {}, folder, limits, None) as run,
        ):
            return Preflight(run, train, len(val), len(test)).check(Harness())
    except HarnessSearchError as error:
        return Findings(problems=[str(error)], spent_usd=error.spent_usd)
    except KeyboardInterrupt:
        raise KeyboardInterrupt from None  # there is no folder to resume from


def _require_graded(run: Run, val: Sequence[Case]) -> None:
    """A threshold that is fitted on some of the cases could be wrong for the others."""
    ids = {case.id for case in val}
    if causes := [one.mode for one in run.ungraded.values() if one.case in ids]:
        raise BadInput(
            f"no threshold can be fitted: {len(causes)} validation rollouts have no score, as "
            f"{causes[0]}; fix the task"
        )


def _check_fallback(fallback: object, target_accuracy: float | None, executor: str) -> None:
    if target_accuracy is not None and not (fallback and 0 <= target_accuracy <= 1):
        raise BadInput("--target-accuracy is a number from 0 to 1, and needs --fallback")
    if fallback and executor != "local":
        raise BadInput("--fallback is measured on this machine; leave out --executor")
