"""The start of a conversation, without a copy of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from harness_search.common.data import Json


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Prefix(Sequence[Json]):
    """The steps of a conversation share its messages, so memory grows only with its length."""

    _messages: Sequence[Json]
    _length: int
    digest: str
    """A hash of the content."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Json]:
        return islice(self._messages, self._length)

    def __getitem__(self, index: Any) -> Any:
        at = range(self._length)[index]
        return [self._messages[i] for i in at] if isinstance(at, range) else self._messages[at]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __hash__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        """A run's fingerprint hashes this text in place of the messages."""
        return f"Prefix({self._length} messages, {self.digest})"
