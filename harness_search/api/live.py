"""Puts a harness to work."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from harness_search.agents.loading import Place
from harness_search.common.errors import BadInput
from harness_search.models.model import Model
from harness_search.runs.solver import Solver, no_answer
from harness_search.task.case import Case
from harness_search.task.inputs.tasks import load_task
from harness_search.task.session import Ungraded
from harness_search.task.task import Task


def solve(
    task: Task | str | PathLike[str],
    harness: Place,
    request: str,
    *,
    model: str | Model,
    fallback: str | Model | None = None,
    threshold: float | None = None,
    agent: str | None = None,
    data: Mapping[str, Any] | None = None,
    budget_usd: float | None = None,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
) -> str:
    """Answer one new request. This is no measurement: tools with side effects do run."""
    server: dict[str, Any] = {"base_url": base_url, "price": price, "budget_usd": budget_usd}
    solver = Solver(load_task(task, agent=agent), model=model, fallback=fallback, **server)
    loaded, threshold = solver.prepare(harness, threshold)
    try:
        done = solver.solve(loaded, Case("request", request, data=data or {}), threshold)
    except Ungraded as error:
        raise BadInput(f"{error}; pass what `setup` needs as `data`") from error
    if failure := no_answer(done):
        raise failure
    return done.answer
