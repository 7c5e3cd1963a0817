"""What a strategy and its driver say to each other.

A strategy yields batches of requests and is sent the results in request order. It is a pure
function of its seed and those results, so a driver resumes a run by replaying it.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from harness_search.harness.edit import Candidate


@dataclass(frozen=True, slots=True)
class Try:
    """Asks for one rollout, and is answered with a Result.

    The same request always gets the same result, free of charge; another `trial` is a new draw.
    """

    candidate: Candidate
    case: str
    trial: int = 0


@dataclass(frozen=True, slots=True)
class Result:
    score: float
    mode: str | None
    """A label for the failure, which can be wrong or useless; None at full marks."""
    cost: float = 1.0
    """What such a rollout costs in deployment, in a unit that holds for the whole run."""
    is_graded: bool = True


UNGRADED = Result(0.0, None, 0.0, is_graded=False)
"""The task's own code failed. It is no evidence on the harness, of its score or of its cost."""


@dataclass(frozen=True, slots=True)
class Propose:
    """Asks for an edit of `parent`, and is answered with a Proposal."""

    parent: Candidate
    shown: tuple[Try, ...] = ()
    """Finished rollouts of train cases, for the proposer to read.

    The built-in strategies show at least one failure, with `target` if that is set. `racing`
    shows one of `parent` first, unless the failed cases are all among its examples.
    """
    target: str | None = None
    verdicts: tuple[tuple[int, str], ...] = ()
    """For earlier edits, a few words on how they fared. Of validation, totals only."""


@dataclass(frozen=True, slots=True)
class Proposal:
    edit: int | None
    """The new edit's number, or None if the proposer found nothing valid."""
    examples: frozenset[str] = frozenset()
    """Train cases that the edit shows to the model. They say nothing of a harness that has it."""
    cost: float = 0.0
    """In the unit of `Result.cost`."""
    exhausted: bool = False
    """The proposer has nothing more for this parent, whatever it is shown."""
    must_gain: bool = False
    """No later edit will build on this one, so a tie is no reason to keep it."""
    ends_ties: bool = False
    """Another proposer takes over, which builds on no edit that has only tied."""
    at_once: bool = False
    """From now on, the proposals of a batch are made at once."""


type Steps[T] = Generator[Sequence[Try | Propose], Sequence[Any], T]


@dataclass(slots=True)
class SearchState:
    """What a user's strategy is told, and where it keeps its choice. Each run makes a new one."""

    train: tuple[str, ...]
    val: tuple[str, ...]
    """The ids of the cases."""
    seed: int
    best: Candidate = ()
    """What is tested if the search stops now."""
    best_score: float | None = None
    """An estimate of its accuracy, for the progress line and the report."""


class Strategy(Protocol):
    """A user's strategy. See docs/strategies.md."""

    def steps(self, state: SearchState, /) -> Steps[str | None]:
        """Yield lists of requests, keep `state.best` current, and return why the search ended."""


class Searcher(Protocol):
    """A strategy at work. The driver may stop it between two batches, and then takes `best`."""

    best: Candidate

    @property
    def best_score(self) -> float | None:
        """Its estimate of `best`'s accuracy, once it has one."""

    def steps(self) -> Steps[str]:
        """Search, and return the reason for stopping."""
