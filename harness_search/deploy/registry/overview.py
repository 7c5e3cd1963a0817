"""Reading a registry, which needs no role."""

from typing import Self

from harness_search.common.data import Json
from harness_search.deploy.registry.gate import Gate
from harness_search.deploy.registry.lessons import Lesson, lessons_of
from harness_search.deploy.registry.policy import CORE, Policy
from harness_search.deploy.registry.store import AuditEvent, ReportedCase, Store, Version
from harness_search.runs.records import from_json, to_json


class Overview:
    def __init__(self, store: Store) -> None:
        self._store = store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def version(self, version: int) -> Version:
        return self._store.version(version)

    def live(self, scope: str = CORE) -> Version:
        return self._store.live(scope)

    def policy(self, scope: str = CORE) -> Policy:
        return self._store.policy(scope)

    def evidence(self, version: int) -> Gate | None:
        """The newest result, which may be stale."""
        events = self._store.events(version, "gate", "recheck")
        return (
            from_json(Gate, to_json(events[-1].detail | {"version": version})) if events else None
        )

    def lessons(self, scope: str = CORE) -> list[Lesson]:
        return lessons_of(self._store, self.live(scope))

    def reports(self, scope: str = CORE) -> list[ReportedCase]:
        return self._store.reports(scope)

    def log(self, version: int | None = None) -> list[AuditEvent]:
        """The audit trail."""
        return self._store.events(version)

    def status(self) -> list[Json]:
        """A row for each version."""
        return [self._row(version) for version in self._store.versions()]

    def _row(self, version: Version) -> Json:
        gate = self.evidence(version.id)
        counts = self._store.sql("SELECT agreed, cases FROM shadows WHERE version = ?", version.id)
        return {
            "version": version.id,
            "scope": version.scope,
            "state": self._store.state(version),
            "parent": version.parent,
            "author": version.author,
            "gate": gate and ("passed" if gate.passed else "failed"),
            "shadow": {"agreed": counts[0][0], "cases": counts[0][1]} if counts else None,
            "summary": version.summary,
        }
