"""Answers a client's request: by a step of the harness, or by passing it on unchanged."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeGuard

from harness_search.agents.client_apis.protocol import ClientReply, ClientRequest
from harness_search.agents.client_apis.reading import parse_body
from harness_search.common.data import Json
from harness_search.common.errors import BadInput
from harness_search.deploy.counts import Counts
from harness_search.deploy.failures import Failure, never_failing
from harness_search.deploy.proxy.errors import failure_for
from harness_search.deploy.proxy.exchange import CHAT_PATH, Exchange
from harness_search.deploy.proxy.recording import Recording
from harness_search.deploy.proxy.steps import Steps
from harness_search.deploy.source import HarnessSource
from harness_search.harness.searched_for import SearchedFor
from harness_search.models.exchange import Reply
from harness_search.models.wire.forward import Forwarder, Stream
from harness_search.runs.roles import FALLBACK, MODEL
from harness_search.runs.solver import LiveModels

_STREAM = {"stream": True, "stream_options": {"include_usage": True}}

type Answer = Json | Generator[str]
"""A whole reply, or server-sent events."""


class Proxy:
    """Many threads call it at once."""

    def __init__(
        self,
        models: LiveModels,
        source: HarnessSource | None,
        searched_for: SearchedFor | None = None,
        record: Path | None = None,
    ) -> None:
        self.models, self.counts = models, Counts(models.ledger)
        self._steps = Steps(models, source, searched_for, self.counts) if source else None
        self._forwarders = {
            role: Forwarder(endpoint, models.ledger, role)
            for role, endpoint in models.endpoints.items()
        }
        self._secrets = [key for one in self._forwarders.values() for key in one.secrets]
        self._recording = Recording(record, self._secrets) if record else None

    def close(self) -> None:
        if self._steps:
            self._steps.close()
        if self._recording:
            self._recording.close()

    def answer(self, exchange: Exchange) -> Answer:
        """It and its events raise whatever `failure` explains."""
        api, body = exchange.api, parse_body(exchange.body)
        is_unread = self._steps is None and api.path == CHAT_PATH
        request = _unread(body) if is_unread else api.read(body)
        self.counts.add("requests")
        if self._steps:
            if reply := self._steps.take(exchange, request):
                return self._write(exchange, request, reply)
            exchange.role = FALLBACK if self.models.fallback else MODEL
            self.counts.add("unchanged")
        return self._pass_on(exchange, request)

    def failure(self, exchange: Exchange, error: Exception) -> Failure:
        self.counts.add("errors")
        return failure_for(exchange.id, error, self.models.by_role[exchange.role], self._secrets)

    def _pass_on(self, exchange: Exchange, request: ClientRequest) -> Answer:
        forwarder, is_chat = self._forwarders[exchange.role], exchange.api.path == CHAT_PATH
        if forwarder.model.is_local and request.tools:  # its template may have no place for them
            request = exchange.api.read(request.body)
            reply = self.models.ask(
                exchange.role, exchange.supervisor, request.for_model(forwarder.model.name)
            )
            return self._write(exchange, request, _for_client(exchange, reply))
        if request.stream:
            if is_chat:
                return self._relay(exchange, request, *forwarder.stream(request.body))
            begun = forwarder.translated(
                request.for_model(forwarder.model.name),
                lambda body: forwarder.stream(body | _STREAM),
            )
            return self._relay(exchange, request, *begun)
        if is_chat:
            completion, reply = forwarder.whole(request.body)
            self._record(exchange, request, reply)
            return completion
        _, reply = forwarder.translated(request.for_model(forwarder.model.name), forwarder.whole)
        return self._write(exchange, request, _for_client(exchange, reply))

    def _relay(
        self, exchange: Exchange, request: ClientRequest, first: Json, stream: Stream
    ) -> Generator[str]:
        def chunks() -> Iterator[Json]:
            yield first
            reply = yield from stream
            self._record(exchange, request, reply)

        with closing(stream):
            if exchange.api.path == CHAT_PATH:
                yield from (f"data: {json.dumps(chunk)}\n\n" for chunk in chunks())
                yield "data: [DONE]\n\n"
            else:
                yield from exchange.api.relay_events(request, chunks())

    def _write(self, exchange: Exchange, request: ClientRequest, reply: ClientReply) -> Answer:
        self._record(exchange, request, reply)
        if request.stream:
            return (events for events in ["".join(exchange.api.write_events(request, reply))])
        return exchange.api.write(request, reply)

    def _record(
        self, exchange: Exchange, request: ClientRequest, reply: Reply | ClientReply
    ) -> None:
        if self._recording and reply.message:
            model = self.models.by_role[exchange.role].name
            with never_failing(f"the recording of {exchange.id}"):
                # Beside a harness, only the fallback's unchanged replies are a frontier model's.
                is_own = bool(self._steps) and (
                    exchange.role == MODEL or "X-Harness" in exchange.headers
                )
                self._recording.add(exchange.id, request, reply, model, exchange.keys, is_own)


def _unread(body: Json) -> ClientRequest:
    """What we pass on as it is, the model's server may judge."""
    messages, tools = body.get("messages"), body.get("tools") or []
    if not (messages and _are_objects(messages) and _are_objects(tools)):
        raise BadInput("give messages, and any tools, as a list of objects")
    if not all(_are_objects(c) for one in messages if isinstance(c := one.get("content"), list)):
        raise BadInput("give a message's content as text, or as a list of objects")
    return ClientRequest(messages, tools, stream=bool(body.get("stream")), body=body)


def _are_objects(values: object) -> TypeGuard[list[Json]]:
    return isinstance(values, list) and all(isinstance(value, dict) for value in values)


def _for_client(exchange: Exchange, reply: Reply) -> ClientReply:
    if reply.overflow or reply.refusal:
        raise BadInput(reply.refusal or "the prompt is too long for the model's context window")
    return ClientReply(exchange.id, reply.message, reply.usage, reply.cut_off)
