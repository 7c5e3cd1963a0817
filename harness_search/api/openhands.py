"""Gives a harness to a team's own OpenHands agent."""

import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness_search.agents.loading import read_harness
from harness_search.agents.openhands import import_sdk
from harness_search.api.measurement import Location
from harness_search.harness.schema import Harness
from harness_search.harness.step.current_model import Fallback
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model
from harness_search.runs.roles import FALLBACK, MODEL
from harness_search.runs.solver import Solver
from harness_search.runs.threshold import threshold_for
from harness_search.task.task import Task

if TYPE_CHECKING:
    from openhands.sdk import LLM


def openhands_llm(
    harness: Harness | Location | None,
    *,
    model: str | Model,
    fallback: str | Model | None = None,
    threshold: float | None = None,
    workspace: Location | None = None,
    max_steps: int = Task.max_steps,
    budget_usd: float | None = None,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
) -> "LLM":
    """The model with the harness around it, to pass as `Agent(llm=...)`.

    `workspace` is the folder that the harness's generated code may use.
    """
    import_sdk()
    from harness_search.agents.openhands.own_agent import OwnAgent

    task = Task("", [], max_steps=max_steps, folder=Path.cwd())  # the agent has the real one
    solver = Solver(
        task, model=model, fallback=fallback, base_url=base_url, price=price, budget_usd=budget_usd
    )
    loaded = read_harness(harness)
    solver.fit(loaded)
    threshold = threshold_for(harness, loaded, solver.model, solver.fallback, threshold)
    client = ModelClient(solver.ledger)

    def ask(asked: Model, role: str, request: Request) -> Reply:
        """An outage ends this call only, as the LLM may serve many conversations."""
        return client.halting_alone().ask(asked, request, role=role, scope=uuid.uuid4().hex)

    return OwnAgent(
        loaded,
        partial(ask, solver.model, MODEL),
        Fallback(partial(ask, solver.fallback, FALLBACK), threshold) if solver.fallback else None,
        max_steps=max_steps,
        workspace=Path(workspace) if workspace else None,
    ).llm
