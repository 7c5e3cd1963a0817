"""For one server: how many calls to send at once, when to try again, and when to give up."""

import math
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness_search.common.errors import HarnessSearchError, Outage
from harness_search.models.exchange import CallFailed

FIRST_WAIT_S = 0.25
LONGEST_WAIT_S = 15.0
PATIENCE_S = 60.0
NEVER_UP_S = 2.0
"""The patience for a server that has refused every connection of this run."""
LONGEST_RETRY_AFTER_S = 120.0
TIMEOUTS_IN_A_ROW = 3
RECOVERY = 0.25
"""What each reply adds to the number of calls allowed at once."""
_POLL_S = 0.2


class Halted(HarnessSearchError):
    """The run is stopping for another reason, so the call was not made."""


class Pace:
    """Shared by all calls to a server. A rate limit halves their number, and replies restore it."""

    def __init__(self) -> None:
        self.replies = 0
        self.limit = math.inf
        self._in_flight = 0
        self._slowed_at = self._resume_at = -math.inf
        self._changed = threading.Condition()

    @property
    def is_paused(self) -> bool:
        """The server has asked us to wait."""
        return time.monotonic() < self._resume_at

    @contextmanager
    def slot(self, halt: threading.Event) -> Iterator[None]:
        with self._changed:
            while True:
                if halt.is_set():
                    raise Halted("the run was stopped")
                started = time.monotonic()
                if started >= self._resume_at and self._in_flight + 1 <= self.limit:
                    break
                pause_s = self._resume_at - started
                self._changed.wait(min(pause_s, _POLL_S) if pause_s > 0 else _POLL_S)
            self._in_flight += 1
        try:
            yield
        except CallFailed as failure:
            self._slow_down(failure, started)
            raise
        else:
            with self._changed:
                self.replies += 1
                self.limit += RECOVERY
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(2)

    def _slow_down(self, failure: CallFailed, started: float) -> None:
        with self._changed:
            now = time.monotonic()
            if failure.retry_after_s:
                self._resume_at = max(self._resume_at, now + failure.retry_after_s)
            # Calls that were already in flight report the same overload.
            if failure.kind == "rate_limit" and started > self._slowed_at:
                self.limit, self._slowed_at = max(1, min(self.limit, self._in_flight) / 2), now


class Retries:
    """One call's failures."""

    def __init__(self, pace: Pace, *, is_hurried: bool = False) -> None:
        """`is_hurried` where another model stands by: there are then two attempts at most."""
        self._pace, self._replies, self._is_hurried = pace, pace.replies, is_hurried
        self._failures = self._timeouts = 0
        self._since = math.inf

    def wait_s(self, failure: CallFailed) -> float:
        """How long to wait before the next attempt. Raises Outage if there is to be none."""
        now = time.monotonic()
        if self._pace.replies > self._replies:  # the server is alive
            self._replies, self._timeouts = self._pace.replies, 0
            if failure.kind == "rate_limit":  # and merely busy, which may last the whole run
                self._since = now
        self._since = min(self._since, now)
        self._failures += 1
        self._timeouts = self._timeouts + 1 if failure.kind == "timeout" else 0
        never_up = failure.kind == "unreachable" and not self._pace.replies
        left_s = self._since + (NEVER_UP_S if never_up else PATIENCE_S) - now
        if self._is_hurried and (self._failures > 1 or self._timeouts or failure.retry_after_s):
            left_s = 0
        if failure.kind == "final" or left_s <= 0 or self._timeouts == TIMEOUTS_IN_A_ROW:
            raise Outage(str(failure)) from failure
        backoff_s = min(FIRST_WAIT_S * 2 ** min(self._failures - 1, 20), LONGEST_WAIT_S)
        return min(backoff_s * random.uniform(0.5, 1), left_s)
