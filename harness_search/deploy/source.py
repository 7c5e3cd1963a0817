"""Where a server gets its harness, and where it logs what it served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from harness_search.common.data import Data, Json
from harness_search.harness.schema import Harness
from harness_search.harness.trajectory import Trajectory


@dataclass(frozen=True)
class ServedVersion:
    harness: Harness
    label: str
    threshold: float = 0.0
    """The confidence below which a case goes to the fallback model, if there is one."""


@dataclass(frozen=True)
class Versions:
    live: ServedVersion
    shadow: ServedVersion | None = None


@dataclass(frozen=True)
class Served:
    id: str
    """The completion's id."""
    input: str
    data: Mapping[str, Any]
    version: str
    trajectory: Trajectory
    messages: Sequence[Json] = ()
    """The conversation, if there was more to it than `input`."""

    @property
    def answer(self) -> str:
        """Empty if the model gave none."""
        return self.trajectory.answer


class Feedback(Data):
    id: str
    verdict: Literal["right", "wrong"]
    expected: Any = None


class HarnessSource(Protocol):
    """Many threads call it at once."""

    def versions(self) -> Versions:
        """Called once for each request, so that none is served by a mix of two."""

    def served(self, case: Served) -> None:
        """Called before the reply is sent, so that feedback always finds its case."""

    def shadowed(self, case: Served) -> None:
        """Called after `served`, with the same id and the shadow's version and answer."""

    def feedback(self, feedback: Feedback) -> bool:
        """False if no such case is in the log. Raises BadInput to refuse it."""


@dataclass(frozen=True)
class Fixed:
    """One harness, and no log."""

    version: ServedVersion

    def versions(self) -> Versions:
        return Versions(self.version)

    def served(self, case: Served) -> None:
        pass

    def shadowed(self, case: Served) -> None:
        pass

    def feedback(self, feedback: Feedback) -> bool:
        return False
