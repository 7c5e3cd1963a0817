"""The hard budget: a call's greatest possible cost is set aside before it is sent."""

import itertools
import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from harness_search.common.errors import BudgetExhausted
from harness_search.models.exchange import Reply

DEFAULT_BUDGET_USD = 20.0
"""The limit on calls to models with a known price, where the user gives none."""

type Bound = Callable[[], float | None]
"""The most that a call can cost, or None if it has no price. It may rise during the call."""


class CallStore(Protocol):
    """Where calls outlive the process."""

    def cached_reply(self, key: str, role: str) -> Reply | None:
        """Only a reply that was paid for in this role."""

    def open_call(self, key: str, role: str, reserved_usd: float | None) -> int:
        """Record a call before it is sent. Until it is closed it costs what was reserved."""

    def close_call(self, ticket: int, cost_usd: float | None, reply: Reply | None) -> None: ...

    def note(self, key: str) -> Any: ...

    def set_note(self, key: str, value: object) -> None: ...

    def spending(self) -> Mapping[str, float | None]:
        """Dollars by role; None where a price is unknown."""


class Ledger:
    def __init__(
        self, store: CallStore, budget_usd: float | None = None, *, allow_unpriced: bool = False
    ) -> None:
        """With `allow_unpriced`, the budget limits the priced models, and the others run freely."""
        self.store = store
        self.allow_unpriced = allow_unpriced
        self.budget_usd = math.inf if budget_usd is None else budget_usd
        self.held_back_usd = 0.0
        """Kept for later, such as the final test."""
        self.largest_reservation_usd: dict[str, float] = {}
        earlier = store.spending().values()
        self._spent = sum(amount or 0.0 for amount in earlier)
        self._unpriced = None in earlier
        self._reserved: dict[int, Bound] = {}
        self._changed = threading.Condition()

    @property
    def spent_usd(self) -> float | None:
        """None once a model with no price has been called."""
        return None if self._unpriced else self._spent

    @property
    def priced_usd(self) -> float:
        """What the models that have a price have cost."""
        return self._spent

    def reserve(self, key: str, role: str, bound: Bound) -> int:
        """Wait until the call fits, as those in flight mostly cost less than they reserved."""
        with self._changed:
            while amount := bound():
                largest = self.largest_reservation_usd
                largest[role] = max(largest.get(role, 0.0), amount)
                left = self.budget_usd - self.held_back_usd - self._spent
                if amount > left:
                    raise BudgetExhausted(
                        f"the budget of ${self.budget_usd:g} has ${max(left, 0):.4g} left and the "
                        f"next call could cost ${amount:.4g}; raise --budget-usd"
                    )
                if amount <= left - sum(other() or 0.0 for other in self._reserved.values()):
                    break
                self._changed.wait()
            self.largest_reservation_usd.setdefault(role, 0.0)
            ticket = self.store.open_call(key, role, amount)
            self._reserved[ticket] = bound
            return ticket

    def settle(self, ticket: int, cost_usd: float | None, reply: Reply | None = None) -> None:
        # The store first, so that it never holds more than the budget.
        try:
            self.store.close_call(ticket, cost_usd, reply)
        finally:
            with self._changed:
                del self._reserved[ticket]
                self._spent += cost_usd or 0.0
                self._unpriced |= cost_usd is None
                self._changed.notify_all()


class Unrecorded:
    """A store of calls that has no cache, and does not grow."""

    def __init__(self) -> None:
        self._tickets = itertools.count()

    def cached_reply(self, key: str, role: str) -> None:
        return None

    def open_call(self, key: str, role: str, reserved_usd: float | None) -> int:
        return next(self._tickets)

    def close_call(self, ticket: int, cost_usd: float | None, reply: Reply | None) -> None:
        pass

    def note(self, key: str) -> None:
        return None

    def set_note(self, key: str, value: object) -> None:
        pass

    def spending(self) -> dict[str, float | None]:
        return {}
