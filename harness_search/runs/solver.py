"""Does cases for real, on the runtime that was measured, and keeps nothing of them."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness_search.agents.loading import Place, fit_now, load_harness
from harness_search.agents.rollout import run_agent
from harness_search.common.data import Json
from harness_search.common.errors import HarnessSearchError, Outage
from harness_search.harness.schema import Harness
from harness_search.harness.step.current_model import Fallback, SmallModelDown
from harness_search.harness.trajectory import Trajectory
from harness_search.models.client import ModelClient
from harness_search.models.embeddings import embedding_by
from harness_search.models.exchange import CallFailed, Reply, Request
from harness_search.models.ledger import DEFAULT_BUDGET_USD, Ledger, Unrecorded
from harness_search.models.model import Model, resolve_model
from harness_search.runs.roles import FALLBACK, MODEL
from harness_search.runs.threshold import threshold_for
from harness_search.task.case import Case
from harness_search.task.score import Call
from harness_search.task.session import Session, Ungraded
from harness_search.task.task import Task

DOWN_S = 5.0
"""For how long after an outage the fallback answers, before the small model is tried again."""


class Supervisor:
    """Stands between a case and its calls of models and tools. This one lets them all through."""

    def __init__(self) -> None:
        self.halt = threading.Event()
        """While it is set, a call to a model raises Halted in place of its next attempt."""

    def call_model(self, send: Callable[[], Reply]) -> Reply:
        return send()

    def call_tool(self, make: Callable[[str, Json], Call], name: str, arguments: Json) -> Call:
        return make(name, arguments)


class LiveModels:
    """A model and its fallback under one budget, with no cache."""

    def __init__(
        self,
        *,
        model: str | Model,
        fallback: str | Model | None = None,
        base_url: str | None = None,
        price: Sequence[float] | None = None,
        budget_usd: float | None = None,
        folder: Path | None = None,
    ) -> None:
        """Without `budget_usd`, the default budget limits the models that have a price."""
        self.model = resolve_model(model, folder=folder, base_url=base_url, price=price)
        self.fallback = resolve_model(fallback, folder=folder) if fallback else None
        limit_usd = DEFAULT_BUDGET_USD if budget_usd is None else budget_usd
        self.ledger = Ledger(Unrecorded(), limit_usd, allow_unpriced=budget_usd is None)
        # Shadows have their own client, so that their rate limits do not slow the live calls.
        self._clients = {live: ModelClient(self.ledger, folder) for live in (True, False)}
        self.by_role = {MODEL: self.model} | ({FALLBACK: self.fallback} if self.fallback else {})
        self.endpoints = {role: self._clients[True].admit(m) for role, m in self.by_role.items()}
        self._down_until = 0.0

    def ask(self, role: str, supervisor: Supervisor, request: Request, live: bool = True) -> Reply:
        client = self._clients[live].halting_alone()
        client.halt = supervisor.halt
        model, scope = self.by_role[role], uuid.uuid4().hex
        send = partial(client.ask, model, request, role=role, scope=scope)
        if live and self.fallback and role == MODEL and not request.embedding:
            client.is_hurried = True
            return supervisor.call_model(partial(self._unless_down, send))
        return supervisor.call_model(send)

    def _unless_down(self, send: Callable[[], Reply]) -> Reply:
        if time.monotonic() < self._down_until or self.endpoints[MODEL].pace.is_paused:
            raise SmallModelDown(f"{self.model.label} is down")
        try:
            return send()
        except Outage as error:
            if time.monotonic() >= self._down_until:
                logging.getLogger(__name__).warning("The fallback takes over: %s", error)
            # A refusal comes at once, and may concern this request alone.
            if isinstance(error.__cause__, CallFailed) and error.__cause__.kind != "final":
                self._down_until = time.monotonic() + DOWN_S
            raise SmallModelDown(str(error)) from error

    def fit(self, harness: Harness) -> None:
        """Fit its parts now. An embedding model's calls count against the budget."""
        with embedding_by(self._clients[True].halting_alone().embed):
            fit_now(harness)


class Solver(LiveModels):
    def __init__(self, task: Task, **models: Any) -> None:
        super().__init__(folder=task.folder, **models)
        self.task = task

    def prepare(self, place: Place, threshold: float | None = None) -> tuple[Harness, float]:
        """The harness, and the threshold that is given or else the one saved beside it."""
        harness = load_harness(place, self.task)
        self.fit(harness)
        return harness, threshold_for(place, harness, self.model, self.fallback, threshold)

    def solve(
        self,
        harness: Harness,
        case: Case,
        threshold: float = 0.0,
        *,
        live: bool = True,
        supervisor: Supervisor | None = None,
    ) -> Trajectory:
        """Unless `live`, side effects are only recorded. Raises Ungraded if `setup` fails."""
        supervisor = supervisor or Supervisor()
        small, large = partial(self.ask, MODEL, supervisor, live=live), None
        if self.fallback:
            large = Fallback(partial(self.ask, FALLBACK, supervisor, live=live), threshold)
        with _SupervisedSession(self.task, case, supervisor, live=live) as session:
            try:
                return run_agent(harness, session, small, large)
            except Ungraded as error:  # the user's program failed
                raise HarnessSearchError(str(error)) from error


class _SupervisedSession(Session):
    def __init__(self, task: Task, case: Case, supervisor: Supervisor, *, live: bool) -> None:
        super().__init__(task, case, live=live)
        self._supervisor = supervisor

    def call(self, name: str, arguments: Json) -> Call:
        return self._supervisor.call_tool(super().call, name, arguments)


def no_answer(done: Trajectory) -> HarnessSearchError | None:
    return HarnessSearchError(done.failure) if done.failure else None
