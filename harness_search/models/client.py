"""Every model call passes through here: the cache, the budget, then retries."""

import copy
import hashlib
import json
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness_search.common.data import digest
from harness_search.common.errors import BadInput, Outage
from harness_search.models.content import IMAGE_TOKENS, image_urls
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import CallFailed, Embedding, Reply, Request, RequestRefused
from harness_search.models.ledger import Ledger
from harness_search.models.model import Model, resolve_model
from harness_search.models.pacing import Retries
from harness_search.models.usage import Usage

EMBEDDING = "embedding"
"""The role of an embedding model."""
TEMPLATE_TOKENS = 1024
"""Allowed for what a server adds to a request, such as its chat template."""


@dataclass(frozen=True)
class _Call:
    endpoint: Endpoint
    request: Request
    size: int
    """The most tokens that the request can make: one for each byte, but for images."""
    key: str
    role: str
    refusal_stands: bool = False
    """The server has just answered this request without what the harness added to it."""

    def at_most_usd(self) -> float | None:
        """It rises when the server is seen to bill more than a request allows."""
        endpoint = self.endpoint
        if self.request.embedding:
            return endpoint.price.at_most(self.size, 0) if endpoint.price else None
        input_tokens = self.size + TEMPLATE_TOKENS + endpoint.hidden_tokens
        output_tokens = max(self.request.settings["max_tokens"], endpoint.runaway_tokens)
        return endpoint.price.at_most(input_tokens, output_tokens) if endpoint.price else None


class ModelClient:
    def __init__(self, ledger: Ledger, folder: Path | None = None) -> None:
        self.ledger, self.folder = ledger, folder
        """The task's folder, whose `models.toml` may name an embedding model."""
        self.halt = threading.Event()
        self.is_hurried = False
        """Another model stands by, so an outage is raised soon, and halts nothing."""
        self._lock = threading.Lock()
        self._endpoints: dict[str, Endpoint] = {}
        self._recalled: set[tuple[Endpoint, str]] = set()
        self._in_flight: set[str] = set()
        self._finished = threading.Condition()
        self._transport: Callable[[Endpoint, Request], Reply] = Endpoint.send
        self._keys: list[str] | None = None
        self._requests: list[tuple[str, Request]] | None = None
        self._on_refusal: Callable[[], None] | None = None

    def noting_keys(self, keys: list[str]) -> "ModelClient":
        """The same client, which adds the cache key of each request to the list."""
        client = copy.copy(self)
        client._keys = keys
        return client

    def noting_requests(self, requests: list[tuple[str, Request]]) -> "ModelClient":
        """The same client, which adds each request to the list, with its model's role."""
        client = copy.copy(self)
        client._requests = requests
        return client

    def forget_noted(self) -> None:
        """Empty both lists, for a rollout that starts again."""
        for noted in (self._keys, self._requests):
            if noted:
                noted.clear()

    def sending_by(self, transport: Callable[[Endpoint, Request], Reply]) -> "ModelClient":
        """The same client, whose calls leave from elsewhere, such as a cluster's node."""
        client = copy.copy(self)
        client._transport = transport
        return client

    def halting_alone(self) -> "ModelClient":
        """The same client, where an outage stops only the calls that are made through this copy."""
        client = copy.copy(self)
        client.halt = threading.Event()
        return client

    def bearing_refusals(self, on_refusal: Callable[[], None]) -> "ModelClient":
        """The same client, where a request that the server refuses gets an empty reply."""
        client = copy.copy(self)
        client._on_refusal = on_refusal
        return client

    def admit(self, model: Model) -> Endpoint:
        """Check the model, without calling it."""
        with self._lock:
            if (endpoint := self._endpoints.get(name := repr(model))) is None:
                endpoint = self._endpoints[name] = Endpoint(model)
        needs_price = self.ledger.budget_usd < math.inf and not self.ledger.allow_unpriced
        if needs_price and endpoint.price is None:
            raise BadInput(
                f"{model.name} has no known price, so the budget cannot hold; give --price IN,OUT "
                "or a price in models.toml (0,0 if it is free)"
            )
        return endpoint

    def ask(
        self,
        model: Model,
        request: Request,
        *,
        role: str,
        scope: object,
        shared_scope: object = None,
    ) -> Reply:
        """Equal requests within one `scope`, such as a case and trial, are paid for once.

        Within a `shared_scope`, the second reply is reused for every later case. The first
        may have met a cold prefix cache, and its time would then count for every case.
        """
        if request.embedding:
            return self.embed(request)
        if self._requests is not None:
            self._requests.append((role, request))
        endpoint, store = self.admit(model), self.ledger.store
        settings = endpoint.defaults | request.settings
        request = replace(request, settings=settings, chosen=tuple(request.settings))
        messages, tools = request.as_json
        body = f"[{messages}, {tools}, {json.dumps(settings, default=str)}]".encode()
        held = ascii(request.held).encode() if request.held else b""
        content, owners = hashlib.sha256(body + held).hexdigest(), self._owners(model, role)
        keys = [digest(model.identity, *owner, scope, content) for owner in owners]
        shared = [] if shared_scope is None else [digest(model.identity, shared_scope, content)]
        if self._keys is not None:
            self._keys.append(keys[0])
        with self._alone((shared or keys)[0]):
            for key in keys + shared:
                if cached := store.cached_reply(key, role):
                    return cached
            key = shared[0] if shared and store.note(f"asked/{shared[0]}") else keys[0]
            self._recall_excess(endpoint, role)
            is_capped = self.ledger.budget_usd < math.inf and endpoint.price is not None
            with endpoint.first_call_alone(is_capped=is_capped):
                size = len(body) + sum(IMAGE_TOKENS - len(u) for u in image_urls(request.messages))
                reply = self._send_and_verify(_Call(endpoint, request, size, key, role))
            if shared:
                store.set_note(f"asked/{shared[0]}", True)
            return reply

    def embed(self, request: Request) -> Reply:
        """Equal texts are paid for once in a run, and count in the cost of each case."""
        from harness_search.models.embeddings import embed, remote, wire

        asked = request.embedding
        assert asked is not None
        model = resolve_model(asked.model, folder=self.folder)
        if model.is_local:
            return Reply({"vectors": embed(model.name, asked.texts, keep=asked.keep)}, Usage())
        endpoint = self.admit(model)

        def call(texts: Sequence[str]) -> Reply:
            key = digest(model.identity, EMBEDDING, texts)
            part = Request((), embedding=Embedding(asked.model, texts, asked.keep))
            with self._alone(key):
                cached = self.ledger.store.cached_reply(key, EMBEDDING)
                size = wire.most_tokens(texts)
                return cached or self._send(_Call(endpoint, part, size, key, EMBEDDING))

        return remote.embed_remotely(endpoint, asked, call)

    def _owners(self, model: Model, role: str) -> list[tuple[str, ...]]:
        """Whose stored replies and notes a call may read. It writes as the first.

        Two servers may give their models one name, and a server may move between resumes, so
        models are told apart by role; judges, who share a role, by address too. The tested model
        needs no mark. Older runs marked nothing, and are read where the name is unambiguous.
        """
        if role == "model":
            return [()]
        own = (role, digest(model.base_url)) if role == "judge" else (role,)
        with self._lock:
            admitted = [endpoint.model for endpoint in self._endpoints.values()]
        if any(one.name == model.name and one.base_url != model.base_url for one in admitted):
            return [own]
        return [own, ()]

    def _send_and_verify(self, call: _Call) -> Reply:
        """A refusal is the harness's fault only if the request succeeds without its additions."""
        try:
            return self._send(call)
        except RequestRefused as refused:
            self._send(replace(call, request=refused.control, key=f"{call.key}/control"))
        return self._send(replace(call, refusal_stands=True))  # the server may have recovered

    def _send(self, call: _Call) -> Reply:
        retries = Retries(call.endpoint.pace, is_hurried=self.is_hurried)
        while True:
            try:
                with call.endpoint.pace.slot(self.halt):
                    return self._attempt(call)
            except CallFailed as failure:
                if failure.is_refusal and self._on_refusal:
                    self._on_refusal()
                    return Reply({}, Usage(), refusal=str(failure))
                try:
                    self.halt.wait(retries.wait_s(failure))
                except Outage:
                    # A search can go on without an embedding model.
                    if call.role != EMBEDDING and not self.is_hurried:
                        self.halt.set()  # so that no other rollout tries a bad key or a dead server
                    raise

    def _attempt(self, call: _Call) -> Reply:
        ticket = self.ledger.reserve(call.key, call.role, call.at_most_usd)
        cost, reply = call.at_most_usd(), None
        embedding = call.request.embedding
        try:
            reply = self._transport(call.endpoint, call.request)
            if not embedding:
                self._learn_excess(call, reply)  # before the waiting calls are let through
            cost = call.at_most_usd() if reply.is_estimated else reply.usage.cost_usd
        except RequestRefused as refused:
            cost = 0.0
            if not call.refusal_stands:
                raise
            reply = refused.reply
        except CallFailed as failure:
            cost = call.at_most_usd() if failure.maybe_billed else failure.billed_usd
            raise
        finally:
            # A bank's vectors are large, and have a store of their own.
            self.ledger.settle(ticket, cost, None if embedding and embedding.keep else reply)
        if reply.usage.input_tokens:
            call.endpoint.billing_is_known = True  # last, as it lets other calls through
        return reply

    def _learn_excess(self, call: _Call, reply: Reply) -> None:
        """What a server bills beyond a request's limits is reserved for every other call."""
        endpoint, usage = call.endpoint, reply.usage
        hidden = usage.input_tokens - call.size
        is_over = usage.output_tokens > call.request.settings["max_tokens"]
        note = _excess_note(endpoint.model, self._owners(endpoint.model, call.role)[0])
        with self._lock:
            is_new = endpoint.allow_for(hidden, usage.output_tokens if is_over else 0)
            if usage.input_tokens and (is_new or not endpoint.billing_is_known):
                self.ledger.store.set_note(note, (endpoint.hidden_tokens, endpoint.runaway_tokens))

    def _recall_excess(self, endpoint: Endpoint, role: str) -> None:
        """What was learnt before a resume."""
        if (endpoint, role) in self._recalled:
            return
        for owner in self._owners(endpoint.model, role):
            with self._lock:
                if excess := self.ledger.store.note(_excess_note(endpoint.model, owner)):
                    endpoint.allow_for(*excess)
                    endpoint.billing_is_known = True
        self._recalled.add((endpoint, role))

    @contextmanager
    def _alone(self, key: str) -> Iterator[None]:
        """An equal request that is in flight is waited for, and then found in the cache."""
        with self._finished:
            self._finished.wait_for(lambda: key not in self._in_flight)
            self._in_flight.add(key)
        try:
            yield
        finally:
            with self._finished:
                self._in_flight.remove(key)
                self._finished.notify_all()


def _excess_note(model: Model, owner: tuple[str, ...]) -> str:
    return "/".join(["excess tokens", model.name, *owner])
