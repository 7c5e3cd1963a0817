"""Sends as text what a server's chat template would drop."""

from dataclasses import replace

from harness_search.common.data import Json
from harness_search.models.exchange import Reply, Request
from harness_search.models.failures import ServerError, read_failure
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
        self._has_answered = False

    def encode(self, request: Request) -> Request:
        """The first call probes the template. Raises CallFailed if the server is down."""
        if self._drops is None:
            try:
                self._drops = self._probe()
            except ServerError as error:
                failure = read_failure(error, self._model, [(self._server or {}).get("api_key")])
                failure.maybe_billed = False
                raise failure from None
        return self._rewrite(request)

    def decode(self, reply: Reply, request: Request) -> Reply:
        self._has_answered = True
        if self._local:  # its user has no server to mend, so nothing is counted
            has_grammar = self._drops and self._drops.tools
            return text_tools.decode(reply, request) if has_grammar else reply
        was_rewritten = self._rewrite(request) != request
        return reply.after(Repair.TEMPLATE_DROPS) if was_rewritten else reply

    def _rewrite(self, request: Request) -> Request:
        drops = self._drops or Drops()
        if drops.tools:
            request = (text_tools.encode if self._local else text_tools.encode_as_json)(request)
        elif drops.calls:
            messages = text_tools.calls_as_text(request.messages, text_tools.tagged_call)
            request = replace(request, messages=messages)
        elif drops.parallel_calls:
            request, _ = request_fixes.mend(request, [Repair.ONE_CALL_A_TURN])
        if drops.system:
            request, _ = request_fixes.mend(request, [Repair.SYSTEM_ROLE])
        return request

    def _probe(self) -> Drops | None:
        """None if it is too early to tell."""
        if self._local:
            with self._local.replica(logprobs=False) as address:
                renderer = Renderer(address | {"model": "local"}, self._model.settings)
                return find_drops(renderer.llama_cpp, refusal_drops_tools=True)
        assert self._server is not None
        try:
            render = Renderer(self._server, self._model.settings).detect()
        except ServerError as error:
            if error.status is None:
                raise
            # Either it is starting, and will refuse the chat too, or it has no list of models.
            return Drops() if self._has_answered else None
        return find_drops(render) if render else Drops()
