"""What a tool returns reaches the model whole, and keys do not."""

import json
import sqlite3
from collections import deque
from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from typing import Any

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from scripted import finish
from tool_use import measure, use

import harness_search as hs
from harness_search.common.data import digest


def returning(server, make, **options):
    def fetch():
        return make()

    return use(server, fetch, "fetch", **options)


def query(text):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute(text)


@dataclass
class Record:
    value: Any


class Model(BaseModel):
    value: Any


class Plain:
    def __init__(self, value):
        self.value = value


class Opaque:
    def __init__(self, value):
        self._value = value


WIDE = [{f"column{n}": row * n for n in range(30)} for row in range(70)]
RESULTS = {
    "a wide table": (lambda: pd.DataFrame(WIDE), WIDE),
    "an index": (
        lambda: pd.DataFrame({"sku": ["a", "a"], "qty": [1, 2]}).groupby("sku").sum(),
        [{"sku": "a", "qty": 3}],
    ),
    "a series": (lambda: pd.Series({"a": 1}), {"a": 1}),
    "gaps": (
        lambda: pd.DataFrame(
            {"at": pd.to_datetime(["2027-01-08", None]), "n": pd.array([1, None])}
        ),
        [{"at": "2027-01-08T00:00:00", "n": 1}, {"at": None, "n": None}],
    ),
    "NaT": (lambda: [pd.NaT, Record(pd.NaT), Model(value=pd.NaT)], [None, *[{"value": None}] * 2]),
    "an array": (lambda: np.arange(2000), list(range(2000))),
    "numpy scalars": (lambda: {np.int64(1): np.int64(2), "b": np.True_}, {"1": 2, "b": True}),
    "numpy times": (lambda: np.array(["2027-01-08", "NaT"], "M8[D]"), ["2027-01-08", None]),
    "arrow": (lambda: pa.Table.from_pylist(WIDE), WIDE),
    "a row": (lambda: query("select 1 id, 'a' sku").fetchone(), {"id": 1, "sku": "a"}),
    "a cursor": (lambda: {"rows": query("select 1 id")}, {"rows": [{"id": 1}]}),
    "a join": (lambda: query("select 1 id, 2 id").fetchone(), [["id", 1], ["id", 2]]),
    "bytes": (lambda: b"on time", "on time"),
    "a response": (lambda: httpx.Response(200, text="ok"), {"status_code": 200, "text": "ok"}),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_a_result_keeps_its_data(server, kind):
    make, expected = RESULTS[kind]
    assert json.loads(returning(server, make).told) == expected


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "make", [object, cycle, lambda: 10**5000, lambda: (n for n in range(2**20))]
)
def test_a_result_that_cannot_be_shown_fails_its_call_alone(server, make):
    seen = returning(server, make)
    assert "The tool ran, but" in seen.told and seen.calls[0].error


def test_the_grader_gets_the_object_that_the_tool_returned(server):
    record = Record(date(2027, 1, 8))
    assert returning(server, lambda: record).calls[0].result is record


CONTAINERS = [
    *(list, tuple, deque, iter, Record, Plain, Opaque),
    lambda items: pd.Series(items, dtype=object),
    lambda items: Model(value=items),
    lambda items: SimpleNamespace(value=items),
    lambda items: MappingProxyType(dict(enumerate(items))),
    lambda items: {date(2027, 1, 1 + n): item for n, item in enumerate(items)}.values(),
    lambda items: pd.DataFrame({"item": pd.Series(items, dtype=object), "at": pd.NaT}),
    lambda items: (item for item in items),
]
LEAVES = [
    int,
    str,
    Decimal,
    np.int64,
    lambda n: f"{n}{chr(0xD800)}" + "x" * 80,
    lambda n: b"%d" % n,
]
SHAPES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.tuples(st.sampled_from(CONTAINERS), st.lists(inner, min_size=1, max_size=4)),
    max_leaves=8,
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(shape=SHAPES)
def test_any_result_reaches_the_model_whole_or_fails_that_call(server, shape):
    numbers, used = [], []

    def build(part):
        if isinstance(part, tuple):
            used.append(part[0])
            return part[0](list(map(build, part[1])))
        numbers.append(7000 + len(numbers))
        return part(numbers[-1])

    seen = returning(server, lambda: build(shape))
    if Opaque in used:
        assert "cannot be shown" in seen.calls[0].error
    else:
        assert all(str(number) in seen.told for number in numbers)
        assert "..." not in seen.told


def test_an_unused_column_may_hold_anything(server):
    table = pd.DataFrame({"input": ["a", "b"], "expected": "done", "split": "test"})
    table["closed"] = pd.to_datetime(["2027-01-08", None])
    table["owner"] = Plain(cycle())
    task = hs.Task("", table.to_dict("records"))
    assert measure(task, server.model("small", lambda request: finish())).accuracy == 1


def test_the_hashes_in_stored_runs_still_hold():
    data = {"b": [1, 2.5, None], "a": (date(2027, 1, 8), Decimal("1.10"), b"x", {"s"}, np.int64(3))}
    stored_case = make_dataclass("Case", ["id", "input", "expected", "data", "split", "group"])
    assert (
        digest(stored_case("a", "é", data, data, None, None), Model(value=data))
        == "6609e13394047cec0a306e96ec62831c"
    )


@pytest.mark.parametrize(
    "key", ["anything", "not-needed", "lm-studio", "password", "12345678", "irrelevant"]
)
def test_a_placeholder_key_changes_no_text(server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    text = f"Is there {key} else?"
    assert returning(server, lambda: text).told == text
    model = server.model("small", lambda request: finish(text), api_key_env="OPENAI_API_KEY")
    assert hs.solve(hs.Task("", []), None, "Hello.", model=model) == text


@pytest.mark.parametrize(
    ("key", "before"),
    [
        *(
            (key, "it is ")
            for key in (f"sk-{'a1B2' * 12}", "correct-horse", "qzxwvkjh", "80417266")
        ),
        ("supersecret", "it is "),
        ("marigold", "Authorization: Bearer "),
        ("marigold", "SHOP_TOKEN="),
    ],
)
def test_a_real_key_stays_hidden(server, monkeypatch, key, before):
    monkeypatch.setenv("SHOP_TOKEN", key)
    assert returning(server, lambda: before + key).told == f"{before}[key]"
