"""Takes the live version's step for a client, and then any shadow's."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from functools import partial

from harness_search.agents.client_apis.protocol import ClientReply, ClientRequest
from harness_search.agents.client_step import step_for, why_unsuited
from harness_search.common.data import digest
from harness_search.deploy.counts import Counts
from harness_search.deploy.failures import never_failing
from harness_search.deploy.proxy.errors import NoAnswer
from harness_search.deploy.proxy.exchange import Exchange
from harness_search.deploy.shadows import Shadows
from harness_search.deploy.source import HarnessSource, Served, ServedVersion
from harness_search.deploy.supervisors import Capped
from harness_search.deploy.web import reason_headers
from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.current_model import OUTAGE, Fallback, SmallModelDown
from harness_search.harness.step.harnessed_model import HarnessedModel, Step
from harness_search.harness.step.messages import read_call
from harness_search.harness.trajectory import Trajectory
from harness_search.models.exchange import Reply, Request
from harness_search.runs.roles import FALLBACK, MODEL
from harness_search.runs.solver import LiveModels
from harness_search.task.task import Task

MOST_CAUSES = 50
"""A cause names tools, of which clients may send any number."""
_exchange: ContextVar[Exchange] = ContextVar("exchange")
"""A turn outlives the request that began it, so its calls look up the one that they now serve."""


class Steps:
    """Many threads call it at once."""

    def __init__(
        self,
        models: LiveModels,
        source: HarnessSource,
        searched_for: SearchedFor | None,
        counts: Counts,
    ) -> None:
        self._models, self._source, self._searched_for = models, source, searched_for
        self._counts, self._shadows, self._lock = counts, Shadows(), threading.Lock()
        self._explained: set[str | None] = set()
        self._label = (version := source.versions().live).label
        self._live = self._harnessed(version, self._ask)

    def close(self) -> None:
        self._shadows.close()
        self._live.close()

    def take(self, exchange: Exchange, request: ClientRequest) -> ClientReply | None:
        """None if the harness was not made for this request. Raises NoAnswer."""
        _exchange.set(exchange)
        with self._lock:
            versions = self._source.versions()
            if versions.live.label != self._label:
                self._live.close()  # its conversations go on from their messages
                self._label = versions.live.label
                self._live = self._harnessed(versions.live, self._ask)
            model = self._live
        if (step := step_for(model, request)) is None:
            self._explain(why_unsuited(model, request))
            return None
        exchange.headers["X-Harness"], turn = versions.live.label, step.trajectory
        reason = turn and turn.handover
        if exchange.role == FALLBACK:
            self._counts.add("handovers")
            self._counts.add("outages", exchange.met_outage)
            reason = OUTAGE if exchange.met_outage else reason or "true"
        exchange.headers.update(reason_headers(reason or None, step.unfamiliar))
        if turn:
            self._counts.add_turn(turn)
        if versions.shadow:
            with never_failing(f"the shadow of {exchange.id}"):
                self._source.served(_served(exchange, versions.live, step))
                work = partial(self._shadow, exchange, request, versions.shadow)
                self._shadows.submit(exchange.id, work)
        if turn and turn.failure:
            raise NoAnswer(turn)
        return ClientReply(exchange.id, step.message, step.usage, step.cut_off)

    def _explain(self, cause: str | None) -> None:
        with self._lock:
            if cause in self._explained or len(self._explained) >= MOST_CAUSES:
                return
            self._explained.add(cause)
        model = self._models.fallback or self._models.model
        logging.getLogger(__name__).warning(
            "A request went unchanged to %s, as %s. More of its kind are only counted, in /health.",
            *(model.name, cause),
        )

    def _shadow(self, exchange: Exchange, request: ClientRequest, version: ServedVersion) -> None:
        """Its calls are compared with the live ones, and never reach the client."""
        supervisor = Capped(exchange.supervisor.max_usd)

        def ask(role: str, asked: Request) -> Reply:
            return self._models.ask(role, supervisor, asked, live=False)

        with closing(self._harnessed(version, ask)) as model:
            if step := step_for(model, request):
                self._source.shadowed(_served(exchange, version, step))

    def _harnessed(
        self, version: ServedVersion, ask: Callable[[str, Request], Reply]
    ) -> HarnessedModel:
        large = Fallback(partial(ask, FALLBACK), version.threshold)
        return HarnessedModel(
            version.harness,
            partial(ask, MODEL),
            max_steps=(self._searched_for and self._searched_for.max_steps) or Task.max_steps,
            fallback=large if self._models.fallback else None,
            searched_for=self._searched_for,
        )

    def _ask(self, role: str, request: Request) -> Reply:
        exchange = _exchange.get()
        exchange.role = role
        try:
            return self._models.ask(role, exchange.supervisor, request)
        except SmallModelDown:
            exchange.met_outage = True
            raise


def _served(exchange: Exchange, version: ServedVersion, step: Step) -> Served:
    """Two steps agree if they make the same calls, or else say the same."""
    calls = map(read_call, step.message.get("tool_calls") or ())
    made = digest([(call.name, call.arguments) for call in calls])
    turn = step.trajectory or Trajectory((), made, "answered", step.usage)
    return Served(exchange.id, "", {}, version.label, turn)
