"""The registry's file. It checks no role and no evidence."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.deploy.registry.changes import Changes, changes_between, read_changes
from harness_search.deploy.registry.policy import Policy, widening
from harness_search.harness.schema import Harness
from harness_search.runs.harness_store import VERSION, HarnessStore
from harness_search.runs.records import to_json

APPLICATION = int.from_bytes(b"hsrg")
"""Tells a registry from any other SQLite file."""
MESSAGES = "_messages"
"""The key of a logged case's `data` that holds its conversation."""
_IMMUTABLE = [
    f"CREATE TRIGGER no_{change}_of_{table} BEFORE {change} ON {table} "
    f"BEGIN SELECT RAISE(ABORT, '{table} are immutable'); END;"
    for table in ("versions", "events", "uses")
    for change in ("update", "delete")
]


@dataclass(frozen=True)
class Version:
    id: int
    scope: str
    parent: int | None
    """The version that was live when it was proposed, and the only one that it can replace."""
    author: str
    summary: str
    harness: Harness = field(repr=False)
    edit: Changes = field(repr=False)


@dataclass(frozen=True)
class AuditEvent:
    id: int
    at: float
    user: str
    action: str
    scope: str
    version: int | None
    detail: Json


@dataclass(frozen=True)
class ReportedCase:
    """A served case that someone said had failed."""

    id: int
    at: float
    input: str
    data: Json
    answer: str
    expected: Any
    label: str
    """How the rollout ended, and the tools that it called."""
    split: str
    """train, test or drop."""
    searched: bool


class Store:
    def __init__(
        self, path: Path, clock: Callable[[], float] = time.time, *, new: bool = False
    ) -> None:
        self.path, self.clock, self._lock = path, clock, threading.RLock()
        self._harnesses = HarnessStore(self.sql)
        if not new and not path.is_file():
            raise BadInput(f"there is no registry at {path}; make one with `registry init`")
        with self._errors():
            if new:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o600, exist_ok=False)
            self._db = sqlite3.connect(path, 30, check_same_thread=False, autocommit=True)
            if new:
                self._db.executescript(
                    "PRAGMA journal_mode = WAL; BEGIN;"
                    f"{Path(__file__).with_name('schema.sql').read_text()}{''.join(_IMMUTABLE)}"
                    f"PRAGMA application_id = {APPLICATION}; PRAGMA user_version = 1;"
                    "COMMIT"
                )
        if self.value("PRAGMA application_id") != APPLICATION:
            raise BadInput(f"{path} is no registry; name a file that `registry init` made")
        if (version := self.value("PRAGMA user_version")) > VERSION:
            raise BadInput(f"{path} has format version {version}; upgrade harness-search")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def sql(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._errors():
            return self._db.execute(statement, values).fetchall()

    def value(self, statement: str, *values: object) -> Any:
        rows = self.sql(statement, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self, kind: str = "IMMEDIATE") -> Iterator[None]:
        with self._lock:
            self.sql(f"BEGIN {kind}")
            try:
                yield
                self.sql("COMMIT")
            finally:
                if self._db.in_transaction:
                    self.sql("ROLLBACK")

    def add_version(
        self, scope: str, parent: Version | None, author: str, summary: str, harness: Harness
    ) -> Version:
        edit = changes_between(parent.harness if parent else Harness(), harness)
        number = self.value(
            "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(scope, parent and parent.id, author, summary),
            *(self._harnesses.dump(harness, to_serve=True), to_json(edit), digest(edit)),
        )
        return self.version(number)

    def version(self, number: int) -> Version:
        if not (found := self.versions("id = ?", str(number))):
            raise BadInput(f"there is no version {number}; `registry status` lists them")
        return found[0]

    def versions(self, where: str = "true", *values: object) -> list[Version]:
        rows = self.sql(f"SELECT * FROM versions WHERE {where} ORDER BY id", *values)
        loaded = ((own, self._harnesses.load(text), edit) for *own, text, edit, _ in rows)
        return [
            Version(*own, harness, read_changes(edit, harness))  # type: ignore[call-arg]
            for own, harness, edit in loaded
        ]

    def with_edit(self, edit: Changes) -> list[Version]:
        return self.versions("edit_hash = ? AND parent IS NOT NULL", digest(edit))

    def lineage(self, version: Version) -> list[Version]:
        """The version, its parent, and so on."""
        line = [version]
        while line[-1].parent:
            line.append(self.version(line[-1].parent))
        return line

    def live(self, scope: str) -> Version:
        """The scope's own, or else that of the nearest wider scope that has one."""
        return self.version(next(filter(None, self._inherited("live", scope))))

    def shadow(self, scope: str) -> Version | None:
        """A shadow runs only beside the version that it would replace."""
        shadows = map(self.version, filter(None, self._inherited("shadow", scope)))
        return next((one for one in shadows if one.parent == self.live(scope).id), None)

    def state(self, version: Version) -> str:
        if self.live(version.scope).id == version.id:
            return "live"
        return "shadow" if self.shadow(version.scope) == version else "off"

    def settings(self, scope: str) -> list[Json]:
        """The scope's own, then those of each wider one."""
        return [json.loads(text or "{}") for text in self._inherited("settings", scope)]

    def policy(self, scope: str) -> Policy:
        return Policy.of(self.settings(scope))

    def set(self, scope: str, **columns: object) -> None:
        self.sql("INSERT OR IGNORE INTO scopes (name) VALUES (?)", scope)
        for column, value in columns.items():
            self.sql(f"UPDATE scopes SET {column} = ? WHERE name = ?", value, scope)

    def record(
        self, user: str, action: str, scope: str, version: int | None = None, /, **detail: object
    ) -> None:
        values = self.clock(), user, action, scope, version, to_json(detail)
        self.sql("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)

    def events(self, version: int | None = None, *actions: str) -> list[AuditEvent]:
        where, values = ("true", []) if version is None else ("version = ?", [version])
        rows = self.sql(f"SELECT * FROM events WHERE {where} ORDER BY id", *values)
        events = (AuditEvent(*own, json.loads(detail)) for *own, detail in rows)  # type: ignore[call-arg]
        return [event for event in events if not actions or event.action in actions]

    def reports(self, scope: str) -> list[ReportedCase]:
        widening(scope)  # refuses a malformed name
        columns = "id, at, input, data, answer, expected, label, split, searched"
        rows = self.sql(f"SELECT {columns} FROM reports WHERE scope = ? ORDER BY id", scope)
        return [
            ReportedCase(
                n, at, text, json.loads(data), said, json.loads(right), label, split, bool(seen)
            )
            for n, at, text, data, said, right, label, split, seen in rows
        ]

    def _inherited(self, column: str, scope: str) -> list[Any]:
        query = f"SELECT {column} FROM scopes WHERE name = ?"
        return [self.value(query, name) for name in widening(scope)]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileExistsError as error:
            raise BadInput(f"{error.filename} exists; name a new file with --registry") from error
        except UnicodeError as error:
            raise BadInput("a text holds half of a character; fix or remove it") from error
        except (sqlite3.Error, OSError) as error:
            raise HarnessSearchError(f"cannot use the registry {self.path}: {error}") from error
