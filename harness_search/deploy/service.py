"""Runs a server's cases on its threads: the live one, then any shadow."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from harness_search.deploy.chat import Answer
from harness_search.deploy.counts import Counts
from harness_search.deploy.failures import failure_of, never_failing
from harness_search.deploy.guard import ServerLimits, too_busy
from harness_search.deploy.repeats import Cases, Outcome, RequestKey, Running
from harness_search.deploy.shadows import Shadows
from harness_search.deploy.source import HarnessSource, Served, ServedVersion
from harness_search.deploy.supervisors import Live, Shadow
from harness_search.harness.step.current_model import OUTAGE
from harness_search.runs.solver import Solver, Supervisor
from harness_search.task.case import Case
from harness_search.task.score import Call


class Service:
    def __init__(self, solver: Solver, source: HarnessSource, limits: ServerLimits) -> None:
        self._solver, self._source, self._limits = solver, source, limits
        self._cases, self.counts = Cases(), Counts(solver.ledger)
        self._workers = ThreadPoolExecutor(limits.max_concurrent)
        self._shadows = Shadows()

    def close(self) -> None:
        for case in self._cases.running:
            case.supervisor.stop()
        self._workers.shutdown(wait=False)
        self._shadows.close()

    async def outcome(
        self, key: RequestKey, case: Case, gone: asyncio.Future[None]
    ) -> Outcome | None:
        """That of a new case, or of the one that the request repeats. None once `gone` is done."""
        found = self._cases.repeated_by(key) or self._start(key, case)
        if not isinstance(found, Running):
            return found
        found.supervisor.join()
        try:
            either: list[asyncio.Future[Any]] = [found.outcome, gone]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            found.supervisor.leave()
        return found.outcome.result() if found.outcome.done() else None

    def _start(self, key: RequestKey, case: Case) -> Running:
        if len(self._cases.running) >= self._limits.max_concurrent:
            for waiting in self._cases.abandoned():  # so that there is room when this one retries
                waiting.supervisor.stop()
            raise too_busy()
        live = Live(self._solver.task, self._limits.max_request_usd)
        outcome = asyncio.wrap_future(self._workers.submit(self._answer, case, live))
        self._cases.add(running := Running(key, live, outcome))
        return running

    def _answer(self, case: Case, live: Live) -> Outcome:
        try:
            versions = self._source.versions()
            served = self._run(versions.live, case, live)
        except Exception as error:
            self.counts.add("errors")
            return failure_of(case.id, error)
        self.counts.add("handovers", served.trajectory.went_to_fallback)
        self.counts.add_turn(served.trajectory)
        self.counts.add("outages", served.trajectory.handover == OUTAGE)
        with never_failing(f"the log of {case.id}"):
            self._source.served(served)
            if versions.shadow:
                work = partial(self._shadow, versions.shadow, case, live.unmarked_calls)
                self._shadows.submit(case.id, work)
        return Answer.of(served)

    def _shadow(self, version: ServedVersion, case: Case, live_calls: list[Call]) -> None:
        shadow = Shadow(self._solver.task, self._limits.max_request_usd, live_calls)
        self._source.shadowed(self._run(version, case, shadow))

    def _run(self, version: ServedVersion, case: Case, supervisor: Supervisor) -> Served:
        live = isinstance(supervisor, Live)
        done = self._solver.solve(
            version.harness, case, version.threshold, live=live, supervisor=supervisor
        )
        return Served(case.id, case.input, case.data, version.label, done, case.messages)
