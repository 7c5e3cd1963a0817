"""The warehouse: SQLite, in which the model's SQL can only read, and only for so long."""

import json
import sqlite3
import time
from itertools import batched, chain, islice
from typing import Annotated, Any

from pydantic import Field

import harness_search as hs

from .world import Cloud, Reading

TABLE = "factory.sensor_readings"
QUERY_CPU_S = 2.0
MAX_RESULT_CHARACTERS = 4_000_000
_FIELDS = {"timestamp": "TEXT", "machine_id": "TEXT", "sensor_type": "TEXT", "reading": "REAL"}
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION}


def load(readings: list[Reading]) -> sqlite3.Connection:
    # A call that times out leaves its thread, and the rollout goes on in another.
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute("ATTACH ':memory:' AS factory")
    fields = ", ".join(f"{name} {kind}" for name, kind in _FIELDS.items())
    database.execute(f"CREATE TABLE {TABLE} ({fields})")
    for batch in batched(readings, 200):  # quicker than a statement for each row
        slots = ", ".join(["(?, ?, ?, ?)"] * len(batch))
        database.execute(f"INSERT INTO {TABLE} VALUES {slots}", list(chain(*batch)))
    # Models quote the whole name, as cloud warehouses allow.
    database.execute(f"CREATE TEMP VIEW `{TABLE}` AS SELECT * FROM {TABLE}")
    database.commit()
    database.set_authorizer(_authorize)
    # The time limit is checked between steps, so no single step may be long.
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 64_000)
    database.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 200)
    database.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, 100)
    return database


def _authorize(action: int, name: str | None, *_: str | None) -> int:
    describes = action == sqlite3.SQLITE_PRAGMA and name == "table_info"
    allowed = describes or action in _READS or action == sqlite3.SQLITE_RECURSIVE
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


@hs.tool(side_effects=False)
def warehouse_run_query(
    state: Cloud, query: str, max_results: Annotated[int, Field(ge=1, le=20_000)] = 1000
) -> str:
    """Run a SELECT statement, in SQLite's dialect, and return its rows."""
    deadline = time.thread_time() + QUERY_CPU_S
    state.warehouse.set_progress_handler(lambda: time.thread_time() > deadline, 200)
    rows: list[dict[str, Any]] = []
    size = 0
    cursor = state.warehouse.cursor()
    try:
        cursor.execute(query)
        names = [column[0] for column in cursor.description or ()]
        for row in islice(cursor, max_results):
            rows.append(dict(zip(names, row, strict=True)))
            size += len(str(rows[-1]))
            if size > MAX_RESULT_CHARACTERS:
                raise hs.ToolError("The result is too large. Select fewer rows or columns.")
        truncated = cursor.fetchone() is not None
    except sqlite3.Error as error:
        late = time.thread_time() > deadline
        raise hs.ToolError(f"Query failed: {'it took too long' if late else error}") from error
    finally:
        cursor.close()
    result = {"row_count": len(rows), "truncated": truncated, "rows": rows}
    return json.dumps(result, indent=2, default=bytes.hex)


@hs.tool(side_effects=False)
def warehouse_describe_table(table: str) -> dict[str, Any]:
    """List a table's columns and their types."""
    if table.strip("`") not in (TABLE, TABLE.partition(".")[2]):
        raise hs.ToolError(f"There is no table called {table!r}.")
    return {"table": TABLE, "columns": _FIELDS}


TOOLS = (warehouse_run_query, warehouse_describe_table)
