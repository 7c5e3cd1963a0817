"""Runs the rollouts that a search or an evaluation reports, and saves the result."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

from harness_search.common.money import total
from harness_search.harness.schema import Harness
from harness_search.runs import agreement, outputs
from harness_search.runs.entries import Plan
from harness_search.runs.late_prices import LatePrices
from harness_search.runs.no_model import NoModelRecord
from harness_search.runs.preflight import MODEL_UNUSED
from harness_search.runs.results import (
    Evaluation,
    Incomplete,
    Measurement,
    NoModel,
    SearchResult,
    measure_all,
    reuse_warning,
)
from harness_search.runs.roles import BASELINE, FALLBACK_ALONE
from harness_search.runs.run import Run, Subject
from harness_search.task.case import Case

type Location = str | PathLike[str]

_YARDSTICKS = ("start", BASELINE, FALLBACK_ALONE)


def baseline_subject(run: Run, harness: Harness) -> dict[str, Subject]:
    return {"baseline": Subject(harness, BASELINE)} if BASELINE in run.models else {}


def measure_and_save[R: Evaluation | SearchResult](
    run: Run,
    result_type: Callable[..., R],
    subjects: Mapping[str, Subject],
    cases: Sequence[Case],
    trials: int,
    warnings: Sequence[str] = (),
    caveats: Sequence[str] = (),
    *,
    every: Sequence[Case] = (),
    no_model: Callable[[Mapping[str, Measurement]], NoModel | None] | None = None,
) -> R:
    """`caveats` are the warnings that a report repeats, and `every` is the cases of all splits."""
    run.journal.forget(NoModelRecord)  # it compares with an earlier measurement
    measured = measure_all(run, subjects, cases, trials, every)
    if no_model:
        result_type = partial(result_type, no_model=no_model(measured))
    (plan,) = run.journal.entries(Plan)
    caveats = [*caveats, *agreement.caveats(run, cases), *run.tool_crashes.warnings().values()]
    if any(one.hash == Harness().hash for name, one in subjects.items() if name in _YARDSTICKS):
        from harness_search.api.label_check import untold_labels  # it loads a part of the search

        caveats += untold_labels(run.task, every or cases)  # any other harness may name them
    caveats += [reuse_warning(plan.test_uses)] * (plan.test_uses > 1)
    reached = any(one.tokens_per_case or one.model_share < 1 for one in measured.values())
    if run.task.has_program and not reached:
        caveats.append(MODEL_UNUSED)
    run.journal.record(replace(plan, warnings=tuple(caveats)))
    by_role = LatePrices.of(run.journal).spending
    spent = total(by_role.values()), by_role
    result = result_type(
        *(run.task.name, run.folder, run.rollouts, *spent, measured),
        warnings=(*warnings, *caveats),
        test_uses=plan.test_uses,
        is_agreement=plan.is_agreement,
    )
    outputs.write(run.folder / outputs.RESULT, json.dumps(result.as_json(), indent=2) + "\n")
    if causes := [cause for one in measured.values() for cause in one.ungraded]:
        raise Incomplete(result, causes)
    return result
