"""Measures a harness, or checks the server of a model."""

import tempfile
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from harness_search.agents.loading import load_harness
from harness_search.api.measurement import Location, baseline_subject, measure_and_save
from harness_search.api.options import RunOptions, takes
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.harness.schema import Harness
from harness_search.harness.searched_for import SearchedFor
from harness_search.models.model import Model
from harness_search.runs import outputs
from harness_search.runs.fallback_curve import Cascade
from harness_search.runs.preflight import Findings, Preflight
from harness_search.runs.results import Evaluation
from harness_search.runs.roles import BASELINE, FALLBACK, META, MODEL
from harness_search.runs.run import Run, Subject
from harness_search.runs.teacher import teach
from harness_search.runs.threshold import Fitted
from harness_search.task.case import SPLITS, Case
from harness_search.task.inputs.logged_tools import logged_tools
from harness_search.task.task import Task, TaskKeepingPrompt


@dataclass(frozen=True)
class EvalOptions(RunOptions):
    """harness: a Harness or its folder. By default, the task's instructions and all its tools.
    fallback: a larger model for the cases that look unreliable.
    target_accuracy: what the fallback's threshold is fitted to reach.
    split: "train", "val", "test" or "all".
    """

    harness: Harness | Location | None = None
    _: KW_ONLY
    fallback: str | Model | None = None
    target_accuracy: float | None = None
    split: str = "test"

    @cached_property
    def loaded_task(self) -> Task:
        """As in the proxy, a stored harness replaces only the prompt that it was searched for."""
        task = super().loaded_task
        if self.harness is None or isinstance(self.harness, Harness):
            return task
        place = Path(self.harness)
        record = SearchedFor.load(place.parent if place.is_file() else place)
        if (record and record.replaced([task.instructions])) or not (
            task.has_program or logged_tools(task.tools)
        ):
            return task
        return TaskKeepingPrompt.of(task)


@takes(EvalOptions)
def evaluate(options: EvalOptions) -> Evaluation:
    """Measure a harness. The baseline runs with the task's own instructions and tools."""
    harness, fallback, trials = options.harness, options.fallback, options.trials
    subject = Subject(load_harness(harness, options.loaded_task))
    chosen = options.select(options.split)
    _check_fallback(fallback, options.target_accuracy, options.executor)
    val = options.select("val") if fallback else []
    models = options.models({BASELINE: options.baseline, FALLBACK: fallback})
    run_dir = options.run_dir
    if run_dir and outputs.holds_search(Path(run_dir)):
        run_dir = Path(run_dir, "eval")  # the search keeps its result and its report
    with options.open(models, {}, run_dir) as run:
        taught = teach(run, Harness(), chosen + val)
        chosen, val = taught.labelled(chosen), taught.labelled(val)
        subjects, routing = {"harness": subject}, None
        if fallback:
            cascade = Cascade(run, subject.harness, trials)
            subjects, routing = cascade.fit(val, chosen, options.target_accuracy)
            _require_graded(run, val)
            fitted = Fitted.of(subject.harness, models[MODEL], models[FALLBACK], routing.threshold)
            run.report(fitted.save_beside(harness))
        result = partial(Evaluation, split=options.split, fallback=routing)
        every = chosen if run.taught_cases else options.cases
        subjects |= baseline_subject(run, Harness())
        return measure_and_save(
            run, result, subjects, chosen, trials, caveats=taught.warnings, every=every
        )


def check_model(
    task: Task | Location, *, meta_model: str | Model | None = None, **keywords: Any
) -> Findings:
    """Run a few train cases to find faults of the server.

    The keywords are those of `RunOptions`, and the limits are the planned search's.
    """
    options = RunOptions(task, **keywords)
    models = options.models({META: meta_model})
    train, val, test = map(options.select, SPLITS)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="harness-search-") as folder,
            options.open(models, {}, folder) as run,
        ):
            found = Preflight(run, train, len(val), len(test)).check(Harness())
            found.warnings += [
                f"{model.name} has no known price, so a search cannot count its cost, compare it "
                "with a baseline's or run under --budget-usd; give a price in models.toml"
                f"{' or --price IN,OUT' * (role == MODEL)} (0,0 if it is free)"
                for role, model in models.items()
                if run.client.admit(model).price is None
            ]
            return found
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
            f"{causes[0]}"
        )


def _check_fallback(fallback: object, target_accuracy: float | None, executor: str) -> None:
    if target_accuracy is not None and not (fallback and 0 <= target_accuracy <= 1):
        raise BadInput("--target-accuracy is a number from 0 to 1, and needs --fallback")
    if fallback and executor != "local":
        raise BadInput("--fallback is measured on this machine; leave out --executor")
