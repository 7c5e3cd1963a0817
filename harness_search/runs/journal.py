"""A run's record, in SQLite. Everything that was paid for is in it before it is used."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from harness_search.agents.rollout import Rollout
from harness_search.common.errors import BadInput, HarnessSearchError, describe
from harness_search.harness.schema import FITTED_PARTS, Harness
from harness_search.harness.trajectory import Trajectory
from harness_search.models.exchange import Reply
from harness_search.models.usage import Usage
from harness_search.runs.entries import Entry, Proposed
from harness_search.runs.harness_store import VERSION, HarnessStore
from harness_search.runs.records import Graded, from_json, to_json
from harness_search.runs.roles import TEACHER
from harness_search.task.score import Score

FILE = "journal.sqlite"
_ENTRIES = "story"
"""How the keys of the notes that hold entries begin."""
_SCHEMA = """
BEGIN;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, role TEXT NOT NULL,
    cost_usd REAL, settled INTEGER NOT NULL DEFAULT 0, reply TEXT
);
CREATE INDEX calls_by_key ON calls (key);
CREATE TABLE harnesses (hash TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE rollouts (
    role TEXT, harness TEXT, case_id TEXT, trial INTEGER,
    graded TEXT NOT NULL, score TEXT NOT NULL, trajectory TEXT NOT NULL,
    PRIMARY KEY (role, harness, case_id, trial)
);
PRAGMA user_version = 1;
COMMIT;
"""
_REQUESTS = """
CREATE TABLE IF NOT EXISTS requests (
    role TEXT, harness TEXT, case_id TEXT, trial INTEGER, keys TEXT NOT NULL, repeated INTEGER,
    PRIMARY KEY (case_id, trial, role, harness)
) WITHOUT ROWID
"""
"""The cache keys that each rollout asked for. `repeated` is null until its batch has ended."""
_STALE = """
CREATE TABLE IF NOT EXISTS stale (
    role TEXT, harness TEXT, case_id TEXT, trial INTEGER,
    PRIMARY KEY (role, harness, case_id, trial)
) WITHOUT ROWID
"""
"""The rollouts that ran before the task's files last changed."""
_MARK_STALE = "INSERT OR REPLACE INTO stale SELECT role, harness, case_id, trial FROM rollouts"
_IS_ONE = "role = ? AND harness = ? AND case_id = ? AND trial = ?"
_ONE_ROLLOUT = f"FROM rollouts WHERE {_IS_ONE}"

type RolloutKey = tuple[str, str, str, int]
"""The model's role, the harness's hash, the case and the trial."""


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """A transaction that is never committed: the file stays empty, and a kill frees it."""
    with closing(sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise BadInput(f"another command is using {folder}; wait for it") from error
        yield


class Journal:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder it is kept in memory."""
        self._folder = folder
        self._lock = threading.Lock()
        self._opened = ExitStack()
        self._harnesses = HarnessStore(self._sql)

    def __enter__(self) -> Self:
        with self._storage_errors(), ExitStack() as opening:
            if self._folder:
                self._folder.mkdir(parents=True, exist_ok=True)
                opening.enter_context(_locked(self._folder))
            path = self._folder / FILE if self._folder else ":memory:"
            self._db = sqlite3.connect(path, check_same_thread=False, autocommit=True)
            opening.callback(self._close)
            # A commit then survives the process being killed, without waiting for the disk.
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            ((version,),) = self._db.execute("PRAGMA user_version")
            if version == 0:
                self._db.executescript(_SCHEMA)
            elif version > VERSION:
                raise BadInput(f"{path} has format version {version}; upgrade harness-search")
            self._db.execute(_REQUESTS)
            self._db.execute(_STALE)
            self._opened = opening.pop_all()
        return self

    @classmethod
    @contextmanager
    def reading(cls, folder: Path) -> Iterator[Self]:
        """A snapshot that takes no lock and changes nothing, so the run may be in progress."""
        journal, path = cls(folder), folder.resolve() / FILE
        # With no log nobody is writing, and SQLite must not make one: the folder may be read-only.
        mode = "mode=ro" if path.with_name(f"{FILE}-wal").exists() else "immutable=1"
        with journal._storage_errors():
            journal._db = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, autocommit=True)
        try:
            journal._sql("BEGIN")
            if (version := journal._sql("PRAGMA user_version")[0][0]) > VERSION:
                raise BadInput(f"{path} has format version {version}; upgrade harness-search")
            yield journal
        finally:
            journal._close()

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def note(self, key: str) -> Any:
        rows = self._sql("SELECT value FROM notes WHERE key = ?", key)
        return from_json(Any, rows[0][0]) if rows else None

    def notes(self, pattern: str) -> list[Any]:
        """In the order of their keys."""
        rows = self._sql("SELECT value FROM notes WHERE key GLOB ? ORDER BY key", pattern)
        return [from_json(Any, value) for (value,) in rows]

    def set_note(self, key: str, value: object, *, replace: bool = True) -> None:
        insert = f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO notes VALUES (?, ?)"
        self._sql(insert, key, to_json(value))

    def record(self, entry: Entry, *, replace: bool = True) -> None:
        if isinstance(entry, Proposed) and entry.edit.parts.intersection(FITTED_PARTS):
            self._harnesses.upgrade()
        self.set_note(f"{_ENTRIES}/{entry.kind}/{entry.key}", entry, replace=replace)

    def entries[E: Entry](self, kind: type[E]) -> list[E]:
        """In the order of their keys."""
        select = "SELECT value FROM notes WHERE key GLOB ? ORDER BY key"
        return [
            from_json(kind, value) for (value,) in self._sql(select, f"{_ENTRIES}/{kind.kind}/*")
        ]

    def forget(self, kind: type[Entry]) -> None:
        self.forget_notes(f"{_ENTRIES}/{kind.kind}/*")

    def forget_notes(self, pattern: str) -> None:
        self._sql("DELETE FROM notes WHERE key GLOB ?", pattern)

    def forget_replies(self, keys: Iterable[str], role: str) -> None:
        """They still count as paid for."""
        for key in keys:
            self._sql("UPDATE calls SET reply = NULL WHERE key = ? AND role = ?", key, role)

    def cached_reply(self, key: str, role: str) -> Reply | None:
        select = "SELECT reply FROM calls WHERE key = ? AND role = ? AND reply IS NOT NULL"
        rows = self._sql(select, key, role)
        return from_json(Reply, rows[0][0]) if rows else None

    def open_call(self, key: str, role: str, reserved_usd: float | None) -> int:
        insert = "INSERT INTO calls (key, role, cost_usd) VALUES (?, ?, ?) RETURNING id"
        return int(self._sql(insert, key, role, reserved_usd)[0][0])

    def close_call(self, ticket: int, cost_usd: float | None, reply: Reply | None) -> None:
        update = "UPDATE calls SET cost_usd = ?, reply = ?, settled = 1 WHERE id = ?"
        self._sql(update, cost_usd, reply and to_json(reply), ticket)

    def spending(self) -> dict[str, float | None]:
        total = "CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END"
        return dict(self._sql(f"SELECT role, {total} FROM calls GROUP BY role"))

    def priced_and_not(self, role: str) -> tuple[float, Usage]:
        """The dollars of its calls that had a price, and the tokens of the others."""
        tokens = "total(json_extract(reply, '$.usage.{}_tokens')) FILTER (WHERE cost_usd IS NULL)"
        sums = f"total(cost_usd), {tokens.format('input')}, {tokens.format('output')}"
        ((usd, read, written),) = self._sql(f"SELECT {sums} FROM calls WHERE role = ?", role)
        return usd, Usage(input_tokens=int(read), output_tokens=int(written))

    def answered_usd(self) -> float:
        """Without the calls that a kill has lost, so a resumed run has the same sum."""
        paid = "SELECT max(cost_usd) AS usd FROM calls WHERE reply IS NOT NULL GROUP BY key, role"
        return float(self._sql(f"SELECT total(usd) FROM ({paid})")[0][0])

    def add_harness(self, harness: Harness) -> None:
        insert = "INSERT OR IGNORE INTO harnesses VALUES (?, ?)"
        self._sql(insert, harness.hash, self._harnesses.dump(harness))

    def has_harness(self, name: str) -> bool:
        return bool(self._sql("SELECT 1 FROM harnesses WHERE hash = ?", name))

    def harness(self, name: str) -> Harness:
        ((content,),) = self._sql("SELECT content FROM harnesses WHERE hash = ?", name)
        return self._harnesses.load(content)

    def harnesses(self) -> dict[str, Harness]:
        """By their hashes."""
        rows = self._sql("SELECT hash, content FROM harnesses")
        return {name: self._harnesses.load(content) for name, content in rows}

    def add_rollout(
        self, key: RolloutKey, rollout: Rollout, requests: Sequence[str] = ()
    ) -> Graded:
        graded, keys = Graded.of(rollout), " ".join(requests)
        self._sql(
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?, NULL) "
            "ON CONFLICT DO UPDATE SET keys = excluded.keys",
            *key,
            keys,
        )
        stored = map(to_json, (graded, rollout.score, rollout.trajectory))
        self._sql("INSERT OR REPLACE INTO rollouts VALUES (?, ?, ?, ?, ?, ?, ?)", *key, *stored)
        self._sql(f"DELETE FROM stale WHERE {_IS_ONE}", *key)
        return graded

    def remove_rollout(self, key: RolloutKey) -> None:
        self._sql(f"DELETE {_ONE_ROLLOUT}", *key)

    def mark_all_stale(self) -> None:
        self._sql(_MARK_STALE)

    def mark_stale(self, cases: Sequence[str]) -> None:
        """For cases whose expected answers have changed."""
        where = "role != ? AND case_id IN (SELECT value FROM json_each(?))"
        self._sql(f"{_MARK_STALE} WHERE {where}", TEACHER, to_json(cases))

    def is_stale(self, key: RolloutKey) -> bool:
        return bool(self._sql(f"SELECT 1 FROM stale WHERE {_IS_ONE}", *key))

    def replies(self, key: RolloutKey) -> list[Reply]:
        """The model's replies in a rollout, in order. The journal's first version noted none."""
        rows = self._sql(f"SELECT keys FROM requests WHERE {_IS_ONE}", *key)
        found = (self.cached_reply(one, key[0]) for (keys,) in rows for one in keys.split())
        return [reply for reply in found if reply]

    def mark_repeats(self, batch: Iterable[RolloutKey]) -> int:
        """Mark and count the new rollouts that asked only what earlier ones had asked.

        "Earlier" goes by the order of batches and within them, not by who happened to send a
        request, so neither threads nor a kill and a resume can change the count.
        """
        earlier = "SELECT keys FROM requests WHERE case_id = ? AND trial = ? AND repeated = 0"
        repeats = 0
        for key in batch:
            new = self._sql(f"SELECT keys FROM requests WHERE {_IS_ONE} AND repeated IS NULL", *key)
            for (keys,) in new:
                asked = {one for (row,) in self._sql(earlier, *key[2:]) for one in row.split()}
                repeated = bool(keys) and asked.issuperset(keys.split())
                self._sql(f"UPDATE requests SET repeated = ? WHERE {_IS_ONE}", repeated, *key)
                repeats += repeated
        return repeats

    def graded(self, key: RolloutKey) -> Graded | None:
        rows = self._sql(f"SELECT graded {_ONE_ROLLOUT}", *key)
        return from_json(Graded, rows[0][0]) if rows else None

    def all_graded(self) -> dict[RolloutKey, Graded]:
        rows = self._sql("SELECT role, harness, case_id, trial, graded FROM rollouts")
        return {row[:4]: from_json(Graded, row[4]) for row in rows}

    def failed_checks(self) -> dict[RolloutKey, list[str]]:
        """Of each rollout without full marks."""
        failed = "FROM rollouts WHERE json_extract(graded, '$.score') < 1"
        rows = self._sql(f"SELECT role, harness, case_id, trial, score {failed}")
        return {row[:4]: from_json(Score, row[4]).failed_checks for row in rows}

    def rollout(self, key: RolloutKey) -> Rollout | None:
        rows = self._sql(f"SELECT trajectory, score {_ONE_ROLLOUT}", *key)
        if not rows:
            return None
        trajectory, score = rows[0]
        return Rollout(key[2], key[3], from_json(Trajectory, trajectory), from_json(Score, score))

    def has_results(self) -> bool:
        """A teacher's answers are none."""
        return bool(self._sql("SELECT 1 FROM rollouts WHERE role != ? LIMIT 1", TEACHER))

    def count_rollouts(self) -> int:
        """Without the repeats, which cost nothing."""
        counted = "SELECT count(*) FROM rollouts NATURAL LEFT JOIN requests WHERE repeated IS NOT 1"
        return int(self._sql(counted)[0][0])

    def _sql(self, statement: str, *values: object) -> Sequence[Any]:
        with self._lock, self._storage_errors():
            return self._db.execute(statement, values).fetchall()

    def _close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise HarnessSearchError(
                f"cannot use the run folder {self._folder} ({describe(error)}); check that it is "
                "a run's folder, that you may write to it and that the disk has room"
            ) from error
