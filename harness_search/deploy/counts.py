"""What a server has done since it started."""

import threading

from harness_search.common.data import Json
from harness_search.harness.trajectory import HANDED_OVER, Trajectory
from harness_search.models.ledger import Ledger

NAMES = "requests", "handovers", "outages", "errors", "unchanged", "declined", "unfamiliar"


class Counts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._lock = ledger, threading.Lock()
        self._counts = dict.fromkeys(NAMES, 0)

    def add(self, name: str, number: int = 1) -> None:
        with self._lock:
            self._counts[name] += number

    def add_turn(self, turn: Trajectory) -> None:
        """Count what the harness was not made for."""
        self.add("declined", turn.ending == HANDED_OVER)
        self.add("unfamiliar", bool(turn.unfamiliar))

    def as_json(self) -> Json:
        return self._counts | {"spent_usd": self._ledger.spent_usd}
