"""CSV, TSV, JSON and JSONL."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness_search.common.data import Json
from harness_search.common.errors import BadInput
from harness_search.common.limits import MAX_CASE_CHARS, MAX_DEPTH, check_count
from harness_search.task.inputs.messages import is_conversation
from harness_search.task.inputs.record import Record, fold, joined_splits, split_named
from harness_search.task.inputs.tables import CaseTable, Row

SEPARATORS = ",;\t|"
_HEAD_CHARS = 65_536
_VALUE_START = re.compile(r"\S")


def read_delimited(path: Path, input_column: str) -> Iterator[Record]:
    text = _read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CASE_CHARS))
    declared = re.match(r'"?sep=([^\s"]|\t)', text, re.IGNORECASE)

    def likeness(separator: str) -> tuple[int, ...]:
        rows = _rows(path, text[:_HEAD_CHARS], separator, strict=False)
        return CaseTable(rows, input_column).likeness

    # The separator is the one that reveals the header. Counting characters would be misled by
    # prose, which is full of commas.
    candidates = "\t" + SEPARATORS if path.suffix.lower() == ".tsv" else SEPARATORS
    separator = declared[1] if declared else max(candidates, key=likeness)
    return CaseTable(_rows(path, text, separator, strict=True), input_column).records()


def _rows(path: Path, text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    row = line = 1

    def where() -> str:
        return f"{path}, row {row}" + (f" (line {line})" if line != row else "")

    try:
        for cells in reader:
            yield Row(where(), cells)
            row, line = row + 1, reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise BadInput(
                f"{where()}: a cell is larger than the limit of {MAX_CASE_CHARS:,} characters; "
                "shorten it, or close its quote"
            ) from error
        raise BadInput(
            f"{where()}: a quote is unclosed or misplaced ({error}); put quotes around the "
            'whole value, and write a quote inside it as ""'
        ) from error


def read_json(path: Path, input_column: str) -> Iterator[Record]:
    """One JSON value or a series of them, whichever the extension says."""
    records = list(_values(path, _read_text(path)))
    if len(records) != 1:
        return iter(records)
    whole = records[0].value
    if isinstance(whole, list):
        return _items(f"{path},", whole)
    if isinstance(whole, dict) and fold(input_column) not in map(fold, whole):
        lists = {key: value for key, value in whole.items() if isinstance(value, list)}
        parts = {key: _items(f"{path}, {key}", value) for key, value in lists.items()}
        wrapped = len(parts) == 1 or all(map(split_named, parts))  # as in {"cases": [...]}
        if parts and wrapped and not any(is_conversation(v, input_column) for v in lists.values()):
            return joined_splits(parts, str(path))
    return iter(records)


def _items(where: str, values: list[Any]) -> Iterator[Record]:
    return (Record(f"{where} item {number}", value) for number, value in enumerate(values, 1))


def _values(path: Path, text: str) -> Iterator[Record]:
    line, counted, end, count = 1, 0, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", counted, found.start())
        counted, count = found.start(), count + 1
        check_count(count, str(path))
        where = f"{path}, line {line}"
        try:
            value, end = STRICT_JSON.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            begun = f" in the value from line {line}" if error.lineno != line else ""
            raise BadInput(
                f"{path}, line {error.lineno}, column {error.colno}: not JSON{begun} "
                f"({error.msg}); look for a comment, code fence, stray comma or cut-off line"
            ) from error
        except RecursionError as error:
            raise BadInput(f"{where}: nested deeper than the limit of {MAX_DEPTH}") from error
        except ValueError as error:
            raise BadInput(f"{where}: {error}") from error
        yield Record(where, value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} twice; keep one")
    return members


STRICT_JSON = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(
            f'{path}, line {line}: not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")'
        ) from error
