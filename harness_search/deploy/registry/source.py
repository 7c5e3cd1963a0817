"""A registry as a server's source of harnesses."""

import logging
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from harness_search.agents.loading import fit_now
from harness_search.agents.search_record import searched_for
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.common.limits import check_value
from harness_search.deploy.registry.evaluator import Evaluator
from harness_search.deploy.registry.gate import changed
from harness_search.deploy.registry.policy import CORE
from harness_search.deploy.registry.store import MESSAGES, Store
from harness_search.deploy.source import Feedback, Served, ServedVersion, Versions
from harness_search.harness.schema import Harness
from harness_search.harness.searched_for import SearchedFor
from harness_search.models.model import Model
from harness_search.runs.fingerprint import fingerprint
from harness_search.runs.records import to_json
from harness_search.task.task import Task

LOGGED_CASES = 100_000
AWAITED_SHADOWS = 10_000
REFIT_AFTER_S = 60.0
"""How long a version that could not be fitted waits for its next attempt."""
_log = logging.getLogger(__name__)


class RegistrySource:
    def __init__(
        self,
        path: str | PathLike[str],
        scope: str = CORE,
        *,
        log: bool = False,
        threshold: float = 0.0,
        fit: Callable[[Harness], None] = fit_now,
    ) -> None:
        self._scope, self._logs, self._threshold, self._fit = scope, log, threshold, fit
        # Two connections, so that a write which has to wait never holds up `versions`.
        self._reader, self._writer = Store(Path(path)), Store(Path(path))
        self._writer.sql("PRAGMA synchronous = NORMAL")
        self._lock = threading.Lock()
        self._live_answers: OrderedDict[str, int] = OrderedDict()
        self._retry_at = math.inf
        self._versions = self._newest = self._fitted(self._read())

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def require_same(self, task: Task, model: Model) -> None:
        """Evidence holds only for the task, agent and model that it was measured on."""
        evaluator, served = Evaluator(self._reader, self._scope), fingerprint(task, [])
        compared = {name: served[name] for name in ("instructions", "tools", "agent")}
        self._require(evaluator, changed(evaluator.basis, compared), model)

    def _require(self, evaluator: Evaluator, others: list[str], model: Model) -> None:
        """`others` are the parts of the task that differ."""
        policy = evaluator.policy
        if others := others + ["model"] * (model.identity != policy.model.identity):
            raise BadInput(
                f"the versions of {self._scope} are gated with other {' and '.join(others)}; "
                f"serve {policy.task} on {policy.model.name}, or use `registry set`"
            )

    def searched_for(self, model: Model) -> SearchedFor | None:
        """The requests that the versions were measured on, for a server that has no task."""
        gated = Evaluator(self._reader, self._scope)
        self._require(gated, [], model)
        return searched_for(gated.task, gated.cases)

    def versions(self) -> Versions:
        """The request that finds a new version fits it. Others meanwhile get the one before."""
        try:
            with self._lock:
                if self._newest_event() == self._loaded_at and time.monotonic() < self._retry_at:
                    return self._versions
                self._newest = new = self._read()
                self._retry_at = math.inf
                if not any(one and one.harness.needs_bank for one in (new.live, new.shadow)):
                    self._versions = new
                    return new
            self._switch_to(new)
        except HarnessSearchError as error:
            _log.error("%s; still serving %s", error, self._versions.live.label)
        return self._versions

    def _switch_to(self, new: Versions) -> None:
        """The live version first: a rollback must not wait for a shadow."""
        try:
            for versions in (Versions(new.live), new):
                self._fitted(versions)
                with self._lock:
                    if self._newest is new:
                        self._versions = versions
        except HarnessSearchError:
            self._retry_at = time.monotonic() + REFIT_AFTER_S
            raise

    def served(self, case: Served) -> None:
        if self._versions.shadow:
            with self._lock:
                self._live_answers[case.id] = hash(case.answer)
                if len(self._live_answers) > AWAITED_SHADOWS:
                    self._live_answers.popitem(last=False)
        if self._logs:
            tools = dict.fromkeys(call.name for call in case.trajectory.calls)
            label = " ".join([case.trajectory.ending, *tools])
            data = {name: value for name, value in case.data.items() if name != MESSAGES}
            data |= {MESSAGES: case.messages} if case.messages else {}
            texts = case.input, to_json(data), case.answer, label
            with self._writer.transaction():
                insert = "INSERT INTO served VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
                row = self._writer.value(insert, case.id, self._scope, case.version, *texts)
                self._writer.sql("DELETE FROM served WHERE id <= ?", row - LOGGED_CASES)

    def shadowed(self, case: Served) -> None:
        with self._lock:
            live_answer = self._live_answers.pop(case.id, None)
        if live_answer is not None:
            self._writer.sql(
                "INSERT INTO shadows VALUES (?, 1, ?) "
                "ON CONFLICT DO UPDATE SET cases = cases + 1, agreed = agreed + excluded.agreed",
                int(case.version.removeprefix("v")),
                live_answer == hash(case.answer),
            )

    def feedback(self, feedback: Feedback) -> bool:
        """A case's first report stands, so that no client can change what an owner reviewed."""
        if not self._logs:
            raise BadInput("this server keeps no log, so takes no feedback; start it with --log")
        check_value(feedback.expected, "expected")
        served, key = "FROM served WHERE request = ? AND scope = ?", (feedback.id, self._scope)
        if feedback.verdict == "wrong":
            self._writer.sql(
                "INSERT OR IGNORE INTO reports "
                "(at, expected, request, scope, input, data, answer, label) "
                f"SELECT ?, ?, request, scope, input, data, answer, label {served}",
                *(self._writer.clock(), to_json(feedback.expected), *key),
            )
        return bool(self._writer.sql(f"SELECT 1 {served}", *key))

    def _newest_event(self) -> object:
        return self._reader.value("SELECT max(id) FROM events")

    def _read(self) -> Versions:
        with self._reader.transaction("DEFERRED"):  # all from one moment
            newest = self._newest_event()
            found = filter(None, [self._reader.live(self._scope), self._reader.shadow(self._scope)])
        self._loaded_at = newest
        return Versions(*(ServedVersion(v.harness, f"v{v.id}", self._threshold) for v in found))

    def _fitted(self, versions: Versions) -> Versions:
        for version in filter(None, (versions.live, versions.shadow)):
            self._fit(version.harness)
        return versions
