from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """The state of a run, sent whenever it changes."""

    activity: str = "starting"
    rollouts: int = 0
    max_rollouts: int | None = None
    spent_usd: float | None = 0.0
    budget_usd: float | None = None
    best_score: float | None = None
    """The strategy's estimate of the best harness's accuracy."""
    news: str | None = None
    """Something that has just happened, and is worth a line of its own."""
    best_passed: int = 0
    best_rollouts: int = 0
    """How many rollouts of the best harness have passed, and how many the search has made."""
    done: int = 0
    total: int | None = None
    """The activity's rollouts so far, and all that it needs, if that is known."""
    priced_usd: float = 0.0
    """What the budget counts: all that is spent on the models that have a price."""


type Watcher = Callable[[Progress], None]
