"""How long a run has left, judging by its pace so far."""

from dataclasses import dataclass

from harness_search.runs.progress import Progress

LEAST_S = 5
"""A pace that was seen for less says little."""


@dataclass(frozen=True)
class _Mark:
    at_s: float
    progress: Progress


class TimeLeft:
    """A measurement has a known end. A search has not, so it is timed to its nearest limit."""

    def __init__(self, now_s: float) -> None:
        self._began_s = now_s
        self._run: _Mark | None = None
        self._activity: _Mark | None = None

    def words(self, progress: Progress, now_s: float) -> str:
        """Call it with every change of progress."""
        mark = _Mark(now_s, progress)
        if self._activity is None or progress.activity != self._activity.progress.activity:
            self._activity = mark
        if self._run is None or progress.total is not None or not progress.rollouts:
            self._run = mark  # so that loading, and an experiment's earlier runs, do not count
        if progress.total is not None:
            since = self._activity
            left = _left_s(now_s - since.at_s, since.progress.done, progress.done, progress.total)
            count = f"{min(progress.done, progress.total)} of {progress.total}"
            return count if left is None else f"{count}, about {_duration(left)} left"
        seconds, first = now_s - self._run.at_s, self._run.progress
        limits = (
            _left_s(seconds, first.rollouts, progress.rollouts, progress.max_rollouts),
            _left_s(seconds, first.spent_usd or 0, progress.spent_usd or 0, progress.budget_usd),
        )
        so_far = f"{_duration(now_s - self._began_s)} so far"
        left = min((one for one in limits if one is not None), default=None)
        return so_far if left is None else f"{so_far}, limit in about {_duration(left)}"


def _left_s(seconds: float, before: float, now: float, end: float | None) -> float | None:
    if end is None or seconds < LEAST_S or now <= before:
        return None
    return max(end - now, 0) * seconds / (now - before)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
