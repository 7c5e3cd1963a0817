import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from harness_search.common.data import Json
from harness_search.common.errors import one_line

type Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
_HASHED_ID = re.compile(r"[0-9a-f]{12}(-\d+)?")


@dataclass(frozen=True, slots=True)
class Case:
    """One request to the workflow. The model sees `input` and nothing else of it."""

    id: str
    input: str
    expected: Any = None
    data: Mapping[str, Any] = field(default_factory=dict)
    split: Split | None = None
    group: str | None = None
    messages: Sequence[Json] = ()
    """Where the case begins within a conversation: all of it so far, in OpenAI's chat format.

    The model then sees these, and `input` is the text of the user's last one.
    """
    step_kind: Literal["call", "text"] | None = None
    """For a logged step: whether the log goes on with calls (`data["calls"]`) or with a text."""


def named(case: Case) -> str:
    """For messages. An id that is a hash is in no file, so the input goes with it."""
    is_hash = _HASHED_ID.fullmatch(case.id)
    return f"{case.id} ({one_line(case.input, 80)!r})" if is_hash else case.id
