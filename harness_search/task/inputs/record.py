"""One row of any source, and the names of its columns."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from harness_search.common.errors import BadInput, one_line
from harness_search.task.case import Split

FIELDS = ("id", "input", "expected", "split", "group")

_SPLIT_SPELLINGS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


@dataclass(frozen=True, slots=True)
class Record:
    where: str
    """For messages, such as "cases.csv, row 7"."""
    value: Any
    split: Split | None = None
    """The split of the sheet or part that it is in."""
    requests: int = 0
    """Where each request to a model is logged: how many of its last replies it stands for."""
    dropped: str | None = None
    """If it is left out, what kind of record it is, in the plural."""
    cut_off: bool = False
    """Its last reply ended at a token limit."""


@lru_cache(maxsize=256)
def _folded(name: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", name).lower().split())


def fold(name: object) -> str:
    """A name without its letter case and spacing: " Order ID" is "order_id"."""
    return _folded(str(name))


class Columns(dict[str, Any]):
    """A table's row. Its keys are folded, and any spelling of a header finds its cell."""

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(fold(name))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(fold(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(fold(name), default)


def split_named(name: object) -> Split | None:
    return _SPLIT_SPELLINGS.get(fold(name))


def joined_splits(parts: Mapping[str, Iterable[Record]], where: str) -> Iterator[Record]:
    """The records of parts called train, validation and test.

    A search needs all three. Of two parts, the later is the test and the other is left to be
    divided; a lone part is divided whatever its name.
    """
    splits = {name: split_named(name) for name in parts}
    if len(parts) > 1 and None in splits.values():
        raise BadInput(f"{where} has the splits {listed(parts)}; choose one with ?split=NAME")
    present = set(splits.values())
    held_out = "test" if "test" in present else "val"
    for name, records in parts.items():
        split = splits[name]
        if len(present) < 3:
            split = "test" if len(present) == 2 and split == held_out else None
        yield from (replace(record, split=split) for record in records)


def no_column(where: str, name: str, found: Iterable[object], role: str = "input") -> BadInput:
    return BadInput(
        f"{where}: there is no column {name!r}, only {listed(found)}; "
        f"rename one, or name it with ?{role}=COLUMN after the path"
    )


def listed(names: Iterable[object]) -> str:
    return one_line(", ".join(repr(name) for name in names)) or "(none)"
