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
    news: str | None = None
    """Something that has just happened, and is worth a line of its own."""


type Watcher = Callable[[Progress], None]
