"""What a proposer is given and gives back. Nothing here leads to a validation or test case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness_search.core.case import Case
from harness_search.core.edit import Edit
from harness_search.core.harness import Harness
from harness_search.core.task import Task
from harness_search.core.trajectory import Rollout, Usage


@dataclass(frozen=True)
class Attempt:
    """An earlier edit, and how it fared."""

    edit: Edit
    parent_hash: str
    verdict: str = ""
    score: float | None = None
    """The mean over the rollouts in which it was the newest edit, if there were any."""
    cost: float = 0.0
    """Their mean cost, in a unit that holds for the run."""


@dataclass(frozen=True)
class Brief:
    task: Task
    harness: Harness
    """The harness to edit."""
    train: Mapping[str, Case]
    shown: Sequence[Rollout]
    """The rollouts that the strategy wants mended."""
    target: str | None
    """The failure mode to aim at, if the strategy has one in mind."""
    attempts: Sequence[Attempt]
    number: int
    """Counts the run's proposals from 1."""
    earlier: Callable[[], Sequence[Rollout]]
    """Every rollout of a train case so far, under any harness."""
    try_case: Callable[[Harness, str], Rollout | None]
    """Runs a train case within the run's budget. None if it could not be graded."""


@dataclass(frozen=True)
class Offer:
    edit: Edit | None
    usage: Usage = field(default_factory=Usage)
    exhausted: bool = False
    problem: str = ""
    """Why there is no edit."""


class Proposer(Protocol):
    def propose(self, brief: Brief) -> Offer: ...
