"""What searches and evaluations share: their cases, their models and their end."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

from harness_search.common.errors import BadInput
from harness_search.harness.schema import Harness
from harness_search.models.model import Model, resolve_model
from harness_search.runs import outputs
from harness_search.runs.entries import Plan
from harness_search.runs.results import (
    Evaluation,
    Incomplete,
    SearchResult,
    measure_all,
    reuse_warning,
)
from harness_search.runs.roles import BASELINE, MODEL
from harness_search.runs.run import Run, Subject
from harness_search.task.case import SPLITS, Case
from harness_search.task.task import Task

type Location = str | PathLike[str]


def select(cases: Sequence[Case], split: str, limit: int | None, trials: int) -> list[Case]:
    if split not in (*SPLITS, "all"):
        raise BadInput(f"there is no split {split!r}: choose from {', '.join(SPLITS)}, all")
    if trials < 1 or (limit is not None and limit < 1):
        raise BadInput("--limit and --trials must be 1 or more")
    chosen = [case for case in cases if split in (case.split, "all")][:limit]
    if not chosen:
        raise BadInput(f"none of the {len(cases)} cases is in the {split} split; add cases")
    return chosen


def resolve_models(
    task: Task,
    model: str | Model,
    base_url: str | None,
    price: Sequence[float] | None,
    others: Mapping[str, str | Model | None],
) -> dict[str, Model]:
    resolve = partial(resolve_model, folder=task.folder)
    small = resolve(model, base_url=base_url, price=price)
    return {MODEL: small} | {role: resolve(other) for role, other in others.items() if other}


def baseline_subject(run: Run, harness: Harness) -> dict[str, Subject]:
    return {"baseline": Subject(harness, BASELINE)} if BASELINE in run.models else {}


def conclude[R: Evaluation | SearchResult](
    run: Run,
    result_type: Callable[..., R],
    subjects: Mapping[str, Subject],
    cases: Sequence[Case],
    trials: int,
    warnings: Sequence[str] = (),
    caveats: Sequence[str] = (),
) -> R:
    """`caveats` are the warnings that a report repeats."""
    measured = measure_all(run, subjects, cases, trials)
    (plan,) = run.journal.entries(Plan)
    caveats = [*caveats, *run.tool_crashes.warnings().values()]
    caveats += [reuse_warning(plan.test_uses)] * (plan.test_uses > 1)
    run.journal.record(replace(plan, warnings=tuple(caveats)))
    spent = run.ledger.spent_usd, run.journal.spending()
    result = result_type(
        *(run.task.name, run.folder, run.rollouts, *spent, measured),
        warnings=(*warnings, *caveats),
        test_uses=plan.test_uses,
    )
    outputs.write(run.folder / outputs.RESULT, json.dumps(result.as_json(), indent=2) + "\n")
    if causes := [cause for one in measured.values() for cause in one.ungraded]:
        raise Incomplete(result, causes)
    return result
