"""Every model call passes through here: the cache, the budget, then retries."""

import copy
import hashlib
import json
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from harness_search.core.data import digest
from harness_search.core.errors import BadInput, Outage
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import CallFailed, Reply, Request
from harness_search.models.ledger import Ledger
from harness_search.models.model import Model
from harness_search.models.pacing import Halted as Halted
from harness_search.models.pacing import Retries

TEMPLATE_TOKENS = 1024
"""Allowed for what a server adds to a request, such as its chat template."""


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

    def halting_alone(self) -> "Door":
        """The same door, where an outage stops only the calls that are made through this copy."""
        door = copy.copy(self)
        door.halt = threading.Event()
        return door

    def admit(self, model: Model) -> Endpoint:
        """Check the model, without calling it."""
        with self._lock:
            if (endpoint := self._endpoints.get(repr(model))) is None:
                endpoint = self._endpoints[repr(model)] = Endpoint(model)
                if excess := self.ledger.store.note(_excess_note(model)):
                    endpoint.is_proven = True
                    endpoint.hidden_tokens, endpoint.runaway_tokens = excess
        needs_price = self.ledger.budget_usd < math.inf and not self.ledger.allow_unpriced
        if needs_price and endpoint.price is None:
            raise BadInput(
                f"{model.name} has no known price, so the budget cannot hold; give --price IN,OUT "
                "or a price in models.toml (0,0 if it is free)"
            )
        return endpoint

    def ask(
        self, model: Model, request: Request, *, role: str, scope: object, wider: object = None
    ) -> Reply:
        """Equal requests within one `scope`, such as a case and trial, are paid for once.

        Within a `wider` scope they are paid for twice, and the second reply is shared: the first
        may have met a cold prefix cache, and its time would then count for every case.
        """
        endpoint, store = self.admit(model), self.ledger.store
        settings = endpoint.defaults | request.settings
        request = replace(request, settings=settings, chosen=tuple(request.settings))
        messages, tools = request.as_json
        body = f"[{messages}, {tools}, {json.dumps(settings, default=str)}]".encode()
        content = hashlib.sha256(body).hexdigest()
        key = digest(model.identity, scope, content)
        shared = None if wider is None else digest(model.identity, wider, content)
        if self._keys is not None:
            self._keys.append(key)
        with self._alone(shared or key):
            if cached := store.cached_reply(key) or (shared and store.cached_reply(shared)):
                return cached
            if shared and store.note(f"asked/{shared}"):
                key = shared
            is_capped = self.ledger.budget_usd < math.inf and endpoint.price is not None
            with endpoint.turn(probing=is_capped):
                reply = self._send(endpoint, request, len(body), key, role)
            if shared:
                store.set_note(f"asked/{shared}", True)
            return reply

    def _send(self, endpoint: Endpoint, request: Request, size: int, key: str, role: str) -> Reply:
        retries = Retries(endpoint.pace)
        while True:
            try:
                with endpoint.pace.slot(self.halt):
                    return self._attempt(endpoint, request, size, key, role)
            except CallFailed as failure:
                try:
                    self.halt.wait(retries.wait_s(failure))
                except Outage:
                    self.halt.set()  # so that no other rollout tries a bad key or a dead server
                    raise

    def _attempt(
        self, endpoint: Endpoint, request: Request, size: int, key: str, role: str
    ) -> Reply:
        # No tokenizer makes more tokens than there are bytes.
        input_tokens = size + TEMPLATE_TOKENS + endpoint.hidden_tokens
        output_tokens = max(request.settings["max_tokens"], endpoint.runaway_tokens)
        at_most = endpoint.price.at_most(input_tokens, output_tokens) if endpoint.price else None
        ticket = self.ledger.reserve(key, role, at_most)
        cost, reply = at_most, None
        try:
            reply = self._transport(endpoint, request)
            cost = at_most if reply.is_estimated else reply.usage.cost_usd
        except CallFailed as failure:
            cost = at_most if failure.maybe_billed else failure.billed_usd
            raise
        finally:
            self.ledger.settle(ticket, cost, reply)
        # Only now, so that the calls which this lets through find the cost counted.
        self._learn(endpoint, reply, request, size)
        return reply

    def _learn(self, endpoint: Endpoint, reply: Reply, request: Request, size: int) -> None:
        """What a server bills beyond a request's limits is reserved for every later call."""
        usage, known = reply.usage, (endpoint.hidden_tokens, endpoint.runaway_tokens)
        runaway = usage.output_tokens if usage.output_tokens > request.settings["max_tokens"] else 0
        excess = max(known[0], usage.input_tokens - size), max(known[1], runaway)
        if usage.input_tokens and (excess != known or not endpoint.is_proven):
            endpoint.hidden_tokens, endpoint.runaway_tokens = excess
            endpoint.is_proven = True  # last, as it lets other calls through
            self.ledger.store.set_note(_excess_note(endpoint.model), excess)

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


def _excess_note(model: Model) -> str:
    return f"excess tokens/{model.name}"
