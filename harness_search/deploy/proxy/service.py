"""Answers a client's request: by a step of the harness, or by passing it on unchanged."""

import json
import threading
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness_search.agents.client_apis.protocol import ClientApi, ClientReply, ClientRequest
from harness_search.agents.client_step import step_for
from harness_search.common.data import Json
from harness_search.common.errors import BadInput
from harness_search.deploy.counts import Counts
from harness_search.deploy.failures import Failure, never_failing
from harness_search.deploy.proxy.errors import NoAnswer, failure_for
from harness_search.deploy.proxy.recording import Recording
from harness_search.deploy.source import HarnessSource, ServedVersion
from harness_search.deploy.supervisors import Capped
from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.current_model import Fallback
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.models.exchange import Reply, Request
from harness_search.models.wire.forward import Forwarder
from harness_search.runs.roles import FALLBACK, MODEL
from harness_search.runs.solver import LiveModels, no_answer
from harness_search.task.task import Task

CHAT_PATH = "/v1/chat/completions"

type Answer = Json | Generator[str]
"""A whole reply, or server-sent events."""


@dataclass
class Exchange:
    """One request, and what is known of its reply."""

    api: ClientApi
    body: bytes
    keys: Sequence[str]
    supervisor: Capped
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    headers: dict[str, str] = field(default_factory=dict)
    role: str = MODEL
    """Of the model that was called last."""


_exchange: ContextVar[Exchange] = ContextVar("exchange")
"""A turn outlives the request that began it, so its calls look up the one that they now serve."""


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
        self._source, self._searched_for = source, searched_for
        self._forwarders = {
            role: Forwarder(endpoint, models.ledger, role)
            for role, endpoint in models.endpoints.items()
        }
        self._secrets = [key for one in self._forwarders.values() for key in one.secrets]
        self._recording = Recording(record, self._secrets) if record else None
        self._live: tuple[ServedVersion, HarnessedModel] | None = None
        self._lock = threading.Lock()

    def close(self) -> None:
        if self._live:
            self._live[1].close()
        if self._recording:
            self._recording.close()

    def answer(self, exchange: Exchange) -> Answer:
        """It and its events raise whatever `failure` explains."""
        _exchange.set(exchange)
        api, body = exchange.api, _parse(exchange.body)
        is_unread = self._source is None and api.path == CHAT_PATH
        request = _unread(body) if is_unread else api.read(body)
        self.counts.add("requests")
        if self._source:
            version = self._source.versions().live
            if reply := self._step(exchange, request, version):
                return self._write(exchange, request, reply)
            exchange.role = FALLBACK if self.models.fallback else MODEL
        self.counts.add("unchanged")
        return self._pass_on(exchange, request)

    def failure(self, exchange: Exchange, error: Exception) -> Failure:
        return failure_for(exchange.id, error, self.models.by_role[exchange.role], self._secrets)

    def _step(
        self, exchange: Exchange, request: ClientRequest, version: ServedVersion
    ) -> ClientReply | None:
        if (step := step_for(self._harnessed(version), request)) is None:
            return None
        exchange.headers["X-Harness"], turn = version.label, step.trajectory
        if exchange.role == FALLBACK:
            self.counts.add("handovers")
            exchange.headers["X-Handover"] = (turn and turn.handover) or "true"
        if turn and no_answer(turn):
            raise NoAnswer(turn)
        return ClientReply(exchange.id, step.message, step.usage)

    def _harnessed(self, version: ServedVersion) -> HarnessedModel:
        """A conversation that began under an older version goes on from its messages."""
        with self._lock:
            if self._live is None or self._live[0].label != version.label:
                if self._live:
                    self._live[1].close()
                large = Fallback(partial(self._ask, FALLBACK), version.threshold)
                model = HarnessedModel(
                    version.harness,
                    partial(self._ask, MODEL),
                    max_steps=Task.max_steps,
                    fallback=large if self.models.fallback else None,
                    searched_for=self._searched_for,
                )
                self._live = version, model
            return self._live[1]

    def _ask(self, role: str, request: Request) -> Reply:
        exchange = _exchange.get()
        exchange.role = role
        return self.models.ask(role, exchange.supervisor, request)

    def _pass_on(self, exchange: Exchange, request: ClientRequest) -> Answer:
        forwarder, is_chat = self._forwarders[exchange.role], exchange.api.path == CHAT_PATH
        if forwarder.model.is_local and request.tools:  # its template may have no place for them
            request = exchange.api.read(request.body)
            reply = self._ask(exchange.role, _for_model(request))
            return self._write(exchange, request, _for_client(exchange, reply))
        body = request.body if is_chat else forwarder.body_of(_for_model(request))
        if request.stream:
            if not is_chat:
                body |= {"stream": True, "stream_options": {"include_usage": True}}
            return self._relay(exchange, request, forwarder.stream(body))
        completion, reply = forwarder.whole(body)
        if not is_chat:
            return self._write(exchange, request, _for_client(exchange, reply))
        self._record(exchange, request, reply.message)
        return completion

    def _relay(
        self, exchange: Exchange, request: ClientRequest, stream: Generator[Json, None, Reply]
    ) -> Generator[str]:
        def chunks(first: Json) -> Iterator[Json]:
            yield first
            reply = yield from stream
            self._record(exchange, request, reply.message)

        with closing(stream):
            received = chunks(next(stream))  # before any event, so that a refusal has its status
            if exchange.api.path == CHAT_PATH:
                yield from (f"data: {json.dumps(chunk)}\n\n" for chunk in received)
                yield "data: [DONE]\n\n"
            else:
                yield from exchange.api.relay_events(request, received)

    def _write(self, exchange: Exchange, request: ClientRequest, reply: ClientReply) -> Answer:
        self._record(exchange, request, reply.message)
        if request.stream:
            return (events for events in ["".join(exchange.api.write_events(request, reply))])
        return exchange.api.write(request, reply)

    def _record(self, exchange: Exchange, request: ClientRequest, message: Json) -> None:
        if self._recording and message:
            model = self.models.by_role[exchange.role].name
            with never_failing(f"the recording of {exchange.id}"):
                self._recording.add(exchange.id, request, message, model, exchange.keys)


def _parse(data: bytes) -> Json:
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise BadInput("the request is not a JSON object")
    return body


def _unread(body: Json) -> ClientRequest:
    """What we pass on as it is, the model's server may judge."""
    messages, tools = body.get("messages"), body.get("tools") or []
    if not (messages and isinstance(messages, list) and isinstance(tools, list)):
        raise BadInput("give messages, and any tools, as a list")
    return ClientRequest(messages, tools, stream=bool(body.get("stream")), body=body)


def _for_model(request: ClientRequest) -> Request:
    return Request(request.messages, request.tools, request.settings)


def _for_client(exchange: Exchange, reply: Reply) -> ClientReply:
    if reply.overflow or reply.refusal:
        raise BadInput(reply.refusal or "the prompt is too long for the model's context window")
    return ClientReply(exchange.id, reply.message, reply.usage, reply.cut_off)
