"""A task's cases, validated and split."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from harness_search.core.case import Case, Split
from harness_search.core.data import Json, as_text, digest
from harness_search.core.errors import BadInput, one_line
from harness_search.core.exact import exact
from harness_search.core.splits import assign_splits
from harness_search.core.task import Task
from harness_search.inputs.limits import check_value
from harness_search.inputs.messages import first_turn, messages_in
from harness_search.inputs.record import FIELDS, Columns, Record, fold, no_column, split_named
from harness_search.inputs.sources import read_source

LOGGED_ANSWER = "logged_answer"
"""The key in `case.data` that a case has if it came from a log."""


def load_cases(task: Task) -> list[Case]:
    """The cases, in an order that depends on their ids alone: any prefix is a fair sample."""
    source = read_source(task, "cases")
    drafts = [as_case(record, source.columns) for record in source.records]
    cases: dict[str, Case] = {}
    places: dict[str, str] = {}
    for record, case in zip(source.records, _with_ids(drafts), strict=True):
        if case.id in cases:
            raise BadInput(
                f"{record.where}: the id {one_line(case.id, 60)!r} is also that of "
                f"{places[case.id].removeprefix(f'{source.name}, ')}; make ids unique, or drop them"
            )
        if task.grade in (None, exact) and _is_blank(case.expected):
            raise BadInput(
                f"{record.where}: there is no `expected` to compare the answer with; "
                "add it, or give the task a grader of its own"
            )
        cases[case.id], places[case.id] = case, record.where
    ordered = [cases[key] for key in sorted(cases, key=digest)]
    return assign_splits(ordered, stateful=task.setup is not None)


def as_case(record: Record, columns: Mapping[str, str]) -> Case:
    """The record as a case, whose id is empty if the record has none."""
    where = record.where
    fields, data = _fields(record, columns)
    check_value([*fields.values(), *data.values()], where)
    if _is_blank(fields.get("input")) and (messages := messages_in(data)):
        turn = first_turn(messages, where)
        calls = [call.model_dump() for call in turn.calls]
        check_value(calls, where)  # their arguments were text until now
        data = {key: value for key, value in data.items() if key not in ("messages", "tools")}
        data |= {"calls": calls, LOGGED_ANSWER: turn.answer}
        fields["input"] = turn.input
        if _is_blank(fields.get("expected")):
            fields["expected"] = turn.answer
    if "input" not in fields:
        raise no_column(where, "input", [*fields, *data])
    if _is_blank(fields["input"]):
        raise BadInput(f"{where}: `input` is empty; fill it in, or delete the row")
    expected = fields.get("expected")
    if _is_blank(expected) and (isinstance(data, Columns) or not isinstance(expected, str)):
        expected = None
    return Case(
        id=_label(fields.get("id"), "id", where),
        input=_text(fields["input"], "input", where),
        expected=_text(expected, "expected", where) if isinstance(expected, str) else expected,
        data=data,
        split=_split(fields.get("split"), where) or record.split,
        group=_label(fields.get("group"), "group", where) or None,
    )


def _fields(record: Record, columns: Mapping[str, str]) -> tuple[Json, Json]:
    """A case's own fields, and the other columns."""
    row = record.value
    if isinstance(row, Case):
        kind = Columns if isinstance(row.data, Columns) else dict
        return {name: getattr(row, name) for name in FIELDS}, kind(row.data)
    if not isinstance(row, Mapping):
        if messages_in(row):
            return {}, {"messages": row}
        raise BadInput(
            f"{record.where}: this {type(row).__name__} is no case; "
            'write an object such as {"input": "...", "expected": "..."}'
        )
    spellings = {fold(key): key for key in row}
    keys = {}
    for field in FIELDS:
        column = columns.get(field, field)
        if fold(column) in spellings:
            exactly = column in row and not isinstance(row, Columns)
            keys[field] = column if exactly else spellings[fold(column)]
        elif columns.get(field):
            raise no_column(record.where, column, row, field)
    others = ((str(key), value) for key, value in row.items() if key not in keys.values())
    data = Columns(others) if isinstance(row, Columns) else dict(others)
    return {field: row[key] for field, key in keys.items()}, data


def _with_ids(cases: list[Case]) -> Iterator[Case]:
    """An id comes from the input, so that mending an answer or adding a column keeps it."""
    inputs = Counter(case.input for case in cases if not case.id)
    copies: Counter[str] = Counter()
    for case in cases:
        if case.id:
            yield case
            continue
        rest = (case.expected, case.data, case.split, case.group) if inputs[case.input] > 1 else ()
        name = digest(case.input, *rest)[:12]
        copies[name] += 1
        yield replace(case, id=name if copies[name] == 1 else f"{name}-{copies[name]}")


def _is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def _text(value: object, field: str, where: str) -> str:
    try:
        text = value if isinstance(value, str) else as_text(to_jsonable_python(value))
    except ValueError as error:
        raise BadInput(f"{where}: `{field}` has no JSON form; give it as text") from error
    return unicodedata.normalize("NFC", text)


def _label(value: Any, field: str, where: str) -> str:
    if isinstance(value, float) and value.is_integer():  # pandas, for a column with gaps
        value = int(value)
    return "" if _is_blank(value) else _text(value, field, where).strip()


def _split(value: object, where: str) -> Split | None:
    if _is_blank(value):
        return None
    if split := split_named(value):
        return split
    raise BadInput(
        f"{where}: {one_line(value, 40)!r} is no split; write train, val or test, or leave it empty"
    )
