from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

type Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Case:
    """One request to the workflow. The model sees `input` and nothing else of it."""

    id: str
    input: str
    expected: Any = None
    data: Mapping[str, Any] = field(default_factory=dict)
    split: Split | None = None
    group: str | None = None
