"""Sends as text what a server's chat template would drop."""

import threading
from contextlib import suppress
from dataclasses import replace

from harness_search.common.data import Json
from harness_search.models.exchange import Reply, Request
from harness_search.models.failures import ServerError
from harness_search.models.local.server import LocalServer
from harness_search.models.model import Model
from harness_search.models.wire import request_fixes, text_tools
from harness_search.models.wire.server_hints import Repair
from harness_search.models.wire.template_probe import Drops, Renderer, find_drops


class ChatTemplate:
    def __init__(self, model: Model, local: LocalServer | None, server: Json | None) -> None:
        """`server` has the `model`, `api_base` and `api_key` of an OpenAI-compatible server."""
        self._model, self._local, self._server = model, local, server
        self._drops = None if local or server else Drops()
        self._was_probed = False
        self._probing = threading.Lock()

    def encode(self, request: Request) -> Request:
        """The first call probes the template, and the others wait for it."""
        if self._drops is None:
            with self._probing:
                if not self._was_probed:
                    self._drops, self._was_probed = self._probe(), True
        return self._rewrite(request)

    def should_resend(self, request: Request, sent: Request) -> bool:
        """After a reply. A server that was down or busy for the probe is probed one last time."""
        if self._drops is None:
            with self._probing:
                self._drops = self._drops or self._probe() or Drops()
        return sent is request and self._rewrite(request) != request

    def decode(self, reply: Reply, request: Request, sent: Request) -> Reply:
        if self._local:  # its user has no server to fix, so nothing is counted
            has_grammar = self._drops and self._drops.tools
            return text_tools.decode(reply, request) if has_grammar else reply
        return reply if sent == request else reply.after(Repair.TEMPLATE_DROPS)

    def _rewrite(self, request: Request) -> Request:
        drops = self._drops or Drops()
        if drops.tools:
            request = (text_tools.encode if self._local else text_tools.encode_as_json)(request)
        elif drops.calls:
            messages = text_tools.calls_as_text(request.messages, text_tools.tagged_call)
            request = replace(request, messages=messages)
        elif drops.parallel_calls:
            request, _ = request_fixes.apply(request, [Repair.ONE_CALL_A_TURN])
        if drops.system:
            request, _ = request_fixes.apply(request, [Repair.SYSTEM_ROLE])
        return request

    def _probe(self) -> Drops | None:
        """None if the server is down or busy."""
        with suppress(ServerError):
            if self._server:
                render = Renderer(self._server, self._model).detect()
                return find_drops(render) if render else Drops()
            assert self._local is not None
            with self._local.replica(logprobs=False) as address:
                renderer = Renderer(address | {"model": "local"}, self._model)
                return find_drops(renderer.llama_cpp, refusal_drops_tools=True)
        return None
