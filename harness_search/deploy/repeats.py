"""Finds the case that a repeated request belongs to, so that it acts once."""

import asyncio
import hashlib
import sys
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Self

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from harness_search.common.data import digest
from harness_search.deploy.chat import Answer
from harness_search.deploy.failures import Failure
from harness_search.deploy.supervisors import Live
from harness_search.task.case import Case

KEY_LIFE_S = 86_400.0
RETRY_LIFE_S = 900.0
"""Longer than the 600 s that OpenAI's clients wait for a reply."""
MAX_BYTES = 64_000_000
_ENTRY_BYTES = 1000


type Outcome = Answer | Failure


@dataclass(frozen=True)
class RequestKey:
    """A request's `Idempotency-Key`, or else its whole body."""

    name: str
    is_explicit: bool
    is_retry: bool
    case: str

    @classmethod
    def of(cls, headers: Headers, body: bytes, case: Case) -> Self:
        given = headers.get("idempotency-key")
        name = digest(given) if given else hashlib.sha256(body).hexdigest()
        is_retry = headers.get("x-stainless-retry-count", "0") != "0"
        asked = digest(case.input, case.data, case.messages)
        return cls(f"{bool(given)}/{name}", bool(given), is_retry, asked)


@dataclass(frozen=True, eq=False)
class Running:
    key: RequestKey
    supervisor: Live
    outcome: asyncio.Future[Outcome]


@dataclass(frozen=True)
class _Ended:
    key: RequestKey
    outcome: Outcome
    expires_at: float

    @property
    def size(self) -> int:
        text = self.outcome.text if isinstance(self.outcome, Answer) else ""
        return _ENTRY_BYTES + sys.getsizeof(text)


class Cases:
    """Those in flight, and the newest outcomes. Used from the event loop alone."""

    def __init__(self) -> None:
        self.running: list[Running] = []
        self._ended: OrderedDict[str, _Ended] = OrderedDict()
        self._bytes = 0

    def repeated_by(self, key: RequestKey) -> Running | Outcome | None:
        if not (key.is_explicit or key.is_retry):
            return None
        # Of equal requests in flight, a retry belongs to one whose client has gone.
        same = (one for one in self.running if one.key.name == key.name)
        running = min(same, key=lambda one: one.supervisor.clients, default=None)
        ended = self._ended.get(key.name)
        found = running or (ended if ended and ended.expires_at > time.monotonic() else None)
        if found and found.key.case != key.case:
            raise HTTPException(
                422, "this Idempotency-Key was used for another request; send a new one"
            )
        return found.outcome if isinstance(found, _Ended) else found

    def add(self, case: Running) -> None:
        self.running.append(case)
        case.outcome.add_done_callback(lambda _: self._end(case))

    def abandoned(self) -> list[Running]:
        return [one for one in self.running if not one.supervisor.clients]

    def _end(self, case: Running) -> None:
        self.running.remove(case)
        key, live, outcome = case.key, case.supervisor, case.outcome.result()
        is_answered = isinstance(outcome, Answer) and not outcome.failure
        # Any other case can do no harm by running again.
        if live.may_have_acted or (is_answered and (key.is_explicit or not live.clients)):
            life_s = KEY_LIFE_S if key.is_explicit else RETRY_LIFE_S
            self._keep(_Ended(key, outcome, time.monotonic() + life_s))

    def _keep(self, ended: _Ended) -> None:
        if earlier := self._ended.pop(ended.key.name, None):
            self._bytes -= earlier.size
        self._ended[ended.key.name] = ended
        self._bytes += ended.size
        while self._bytes > MAX_BYTES:
            self._bytes -= self._ended.popitem(last=False)[1].size
