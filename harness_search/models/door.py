"""Every model call passes through here: the cache, the budget, then retries."""

import copy
import hashlib
import itertools
import json
import math
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from harness_search.core.data import digest
from harness_search.core.errors import BadInput, HarnessSearchError, Outage
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import CallFailed, Reply, Request
from harness_search.models.ledger import Ledger
from harness_search.models.model import Model

ATTEMPTS = 10
FIRST_WAIT_S = 0.25
LONGEST_WAIT_S = 20.0
TEMPLATE_TOKENS = 1024
"""Allowed for what a server adds to a request, such as its chat template."""


class Halted(HarnessSearchError):
    """The run is stopping for another reason, so the call was not made."""


class Door:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.halt = threading.Event()
        self._lock = threading.Lock()
        self._endpoints: dict[str, Endpoint] = {}
        self._in_flight: set[str] = set()
        self._landed = threading.Condition()
        self._transport: Callable[[Endpoint, Request], Reply] = Endpoint.send
        self._keys: list[str] | None = None

    def noting_keys(self, keys: list[str]) -> "Door":
        """The same door, which adds the cache key of each request to the list."""
        door = copy.copy(self)
        door._keys = keys
        return door

    def sending_by(self, transport: Callable[[Endpoint, Request], Reply]) -> "Door":
        """The same door, whose calls leave from elsewhere, such as a cluster's node."""
        door = copy.copy(self)
        door._transport = transport
        return door

    def admit(self, model: Model) -> Endpoint:
        """Check the model, without calling it."""
        with self._lock:
            if (endpoint := self._endpoints.get(repr(model))) is None:
                endpoint = self._endpoints[repr(model)] = Endpoint(model)
                endpoint.hidden_tokens = self.ledger.store.note(_hidden_note(model)) or 0
        if endpoint.price is None and self.ledger.budget_usd < math.inf:
            raise BadInput(
                f"{model.name} has no known price, so the budget cannot hold; give --price IN,OUT "
                "or a price in models.toml (0,0 if it is free)"
            )
        return endpoint

    def ask(self, model: Model, request: Request, *, role: str, scope: object) -> Reply:
        """Equal requests within one `scope`, such as a case and trial, are paid for once."""
        endpoint = self.admit(model)
        request = replace(request, settings=endpoint.defaults | request.settings)
        body = json.dumps([request.messages, request.tools, request.settings], default=str).encode()
        key = digest(model.identity, scope, hashlib.sha256(body).hexdigest())
        if self._keys is not None:
            self._keys.append(key)
        with self._alone(key):
            if cached := self.ledger.store.cached_reply(key):
                return cached
            with endpoint.turn(probing=self.ledger.budget_usd < math.inf):
                return self._send(endpoint, body, key, role)

    def _send(self, endpoint: Endpoint, body: bytes, key: str, role: str) -> Reply:
        size = len(body)
        for attempt in itertools.count(1):
            if self.halt.is_set():
                raise Halted("the run was stopped")
            request = Request(*json.loads(body))  # a copy, since litellm edits what it is given
            # No tokenizer makes more tokens than there are bytes.
            input_tokens = size + TEMPLATE_TOKENS + endpoint.hidden_tokens
            price = endpoint.price
            at_most = price.at_most(input_tokens, request.settings["max_tokens"]) if price else None
            ticket = self.ledger.reserve(key, role, at_most)
            try:
                reply = self._transport(endpoint, request)
            except CallFailed as failure:
                self.ledger.settle(ticket, at_most if failure.maybe_billed else 0.0)
                self._wait_to_retry(failure, attempt, endpoint)
                continue
            except BaseException:
                self.ledger.settle(ticket, at_most)
                raise
            if (hidden := reply.usage.input_tokens - size) > endpoint.hidden_tokens:
                endpoint.hidden_tokens = hidden
                self.ledger.store.set_note(_hidden_note(endpoint.model), hidden)
            guessed = "missing usage" in reply.repairs
            self.ledger.settle(ticket, at_most if guessed else reply.usage.cost_usd, reply)
            return reply
        raise AssertionError("unreachable")

    def _wait_to_retry(self, failure: CallFailed, attempt: int, endpoint: Endpoint) -> None:
        never_up = failure.refused and not endpoint.has_answered and attempt > 2
        if not failure.transient or never_up or attempt == ATTEMPTS:
            self.halt.set()  # so that no other rollout tries a bad key or a dead server again
            raise Outage(str(failure)) from failure
        backoff = min(FIRST_WAIT_S * 2 ** (attempt - 1), LONGEST_WAIT_S) * random.uniform(0.5, 1)
        self.halt.wait(max(backoff, failure.retry_after_s or 0))

    @contextmanager
    def _alone(self, key: str) -> Iterator[None]:
        """An equal request that is in flight is waited for, and then found in the cache."""
        with self._landed:
            self._landed.wait_for(lambda: key not in self._in_flight)
            self._in_flight.add(key)
        try:
            yield
        finally:
            with self._landed:
                self._in_flight.remove(key)
                self._landed.notify_all()


def _hidden_note(model: Model) -> str:
    return f"hidden tokens/{model.name}"
