"""What a proposer is given and gives back. Nothing here leads to a validation or test case."""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, Self

from harness_search.agents.rollout import Rollout
from harness_search.harness.bank import Bank
from harness_search.harness.edit import Edit
from harness_search.harness.schema import Example, Harness
from harness_search.harness.trajectory import Trajectory
from harness_search.models.exchange import Request
from harness_search.models.usage import Usage
from harness_search.task.case import Case
from harness_search.task.labels import Label
from harness_search.task.score import Call, Score
from harness_search.task.task import Task

if TYPE_CHECKING:
    from harness_search.search.critic.writes import Writes

FIRST_EDIT_CHARS, LAST_EDIT_CHARS = 24_000, 4_000


@dataclass(frozen=True)
class PastEdit:
    """An earlier edit, and how it fared."""

    edit: Edit
    parent_hash: str
    verdict: str = ""
    score: float | None = None
    """The mean over the rollouts in which it was the newest edit, if there were any."""
    cost: float = 0.0
    """Their mean cost, in a unit that holds for the run."""
    rollouts: int = 0
    """How many they are."""
    by_model: bool = False
    """A model was paid to write it."""
    edited_hash: str = ""
    is_last: bool = False
    """Its author has no edit for the harness that it gave."""


@dataclass(frozen=True)
class Rejection:
    """An edit that the critic turned down."""

    edit: Edit
    reason: str


@dataclass(frozen=True)
class Declined:
    """A model's conversation that ended without an edit."""

    harness_hash: str
    is_final: bool
    """The model said that it has no edit for this harness."""


@dataclass(frozen=True)
class Failure:
    """A rollout of a train case that did not get full marks."""

    case: Case
    trajectory: Trajectory
    score: Score


@dataclass(frozen=True)
class Effect:
    """What an edit changed on the train cases that ran both with it and without."""

    fixed: tuple[str, ...]
    broken: tuple[str, ...]
    compared: int

    @classmethod
    def between(cls, before: Mapping[str, float], after: Mapping[str, float]) -> Self:
        """From the scores by case."""
        both = [case for case in after if case in before]
        fixed = tuple(case for case in both if after[case] > before[case])
        return cls(fixed, tuple(case for case in both if after[case] < before[case]), len(both))


@dataclass(frozen=True)
class TrainResults:
    rollouts: Mapping[str, Rollout]
    """Under the harness to edit, by case."""
    effects: Mapping[int, Effect] = field(default_factory=dict)
    """Of earlier edits, by their place in `Brief.attempts`."""


@dataclass(frozen=True)
class Replay:
    """What a stored trajectory leaves out."""

    trajectory: Trajectory
    requests: Sequence[Request]
    calls: Sequence[Call]
    """All that reached the task's tools, those of hooks and generated tools too."""


class TrainRunner(Protocol):
    """Runs train cases for one proposal. A harness is given without its bank."""

    @property
    def usd_left(self) -> float | None:
        """Without the final test's share. The proposer must take off its own model's calls."""

    def results(self) -> TrainResults:
        """Runs what is missing, within a share of the limits."""

    def measure(
        self, harness: Harness, cases: Sequence[str], *, capped: bool
    ) -> dict[str, Rollout | None]:
        """Without the cases that the limits have no room for. None if one has no grade."""

    def embedding(self) -> AbstractContextManager[None]:
        """Meanwhile the run pays for calls to an embedding model."""

    def replay(self, harness: Harness, case: Case) -> Replay:
        """Run a measured case again, with the model's replies from the cache."""

    def answer(self, harness: Harness, case: Case, *, capped: bool) -> Replay | None:
        """Run a case that the proposer wrote. None if the limits have no room."""


def allowed_edit_chars(spent: float) -> int:
    """Given the share of the budget that is spent. A large edit needs many rollouts to judge."""
    share = min(max(spent, 0.0), 1.0)
    return int(round(FIRST_EDIT_CHARS + share * (LAST_EDIT_CHARS - FIRST_EDIT_CHARS), -2))


@dataclass(frozen=True)
class Brief:
    task: Task
    """A copy with the train cases alone, and no teacher's logs."""
    harness: Harness
    """The harness to edit, without its bank."""
    train: Mapping[str, Case]
    shown: Sequence[Rollout]
    """The rollouts that the strategy wants the proposer to read."""
    target: str | None
    """The failure mode to aim at, if the strategy has one in mind."""
    attempts: Sequence[PastEdit]
    number: int
    """Counts the run's proposals from 1."""
    earlier: Callable[[], Sequence[Rollout]]
    """Every rollout of a train case so far, under any harness."""
    try_case: Callable[[Harness, str], Rollout | None]
    """Runs a train case within the run's budget. None if it could not be graded."""
    rejections: Sequence[Rejection] = ()
    max_edit_chars: int = FIRST_EDIT_CHARS
    shown_are_older: bool = False
    """They ran under earlier harnesses, as no train case has been seen to fail so under this."""
    labels: Sequence[Label] = ()
    """What the cases of all splits choose among. No edit may rule one out."""
    teacher: Mapping[str, Example] = field(default_factory=dict)
    """The teacher's traces of train cases."""
    report: Callable[[str], None] = lambda _: None
    """Shows the user a line."""
    start: Harness | None = None
    """The harness that the search began with."""
    misses: int = 0
    """How many proposals in a row, just before this one, gave no edit."""
    writes: "Writes | None" = None
    """What the search has learnt so far about the task's writes."""
    bank: Callable[[], Bank] | None = None
    """Gives the solved steps that the search adds to a harness with fitted parts."""
    review_lock: AbstractContextManager[object] = field(default_factory=threading.Lock)
    """Held while the critic works, as proposals in other threads share `writes`."""
    runner: TrainRunner | None = None
    """None while the search is stopped."""
    declined: Sequence[Declined] = ()
    spent: float = 0.0
    """The share of the search's limits that is used up."""
    place: int = 0
    """Among the proposals that are being made at once."""
    is_outdated: bool = False
    """An earlier proposal of its batch may lead the strategy to another harness."""
    ties_have_ended: bool = False
    """An earlier proposal had `ends_ties`, so the miner's turn is over."""

    @property
    def failures(self) -> list[Failure]:
        failed = (rollout for rollout in self.shown if not rollout.passed)
        return [Failure(self.train[one.case], one.trajectory, one.score) for one in failed]

    def __post_init__(self) -> None:
        task = copy.copy(self.task)  # unlike `replace`, it keeps the tools that are loaded
        vars(task).update(cases=tuple(self.train.values()), teacher=None)
        object.__setattr__(self, "task", task)
        traces = {case: trace for case, trace in self.teacher.items() if case in self.train}
        object.__setattr__(self, "teacher", traces)


@dataclass(frozen=True)
class ProposerResult:
    edit: Edit | None
    usage: Usage = field(default_factory=Usage)
    exhausted: bool = False
    problem: str = ""
    """Why there is no edit."""
    rejections: tuple[Rejection, ...] = ()
    must_gain: bool = False
    """See `Proposal`."""
    is_last: bool = False
    """See `PastEdit`."""
    ends_ties: bool = False
    """See `Proposal`."""


class Proposer(Protocol):
    def propose(self, brief: Brief) -> ProposerResult: ...
