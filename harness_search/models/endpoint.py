"""One model's server, and what has been learnt about it."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from harness_search.common.data import Json
from harness_search.models.exchange import CallFailed, Reply, Request, RequestRefused, tool_call
from harness_search.models.failures import ServerError, read_failure
from harness_search.models.local.server import local_server
from harness_search.models.model import LOCAL, Model
from harness_search.models.pacing import Pace
from harness_search.models.prices import price_of
from harness_search.models.routes import Route, route_to
from harness_search.models.usage import Usage
from harness_search.models.wire import compatible, hosted, providers, request_fixes
from harness_search.models.wire.chat_template import ChatTemplate
from harness_search.models.wire.completion import (
    cache_write_tokens,
    estimated_usage,
    read_completion,
)
from harness_search.models.wire.reply_fixes import repair, runaway
from harness_search.models.wire.server_hints import CONTEXT, Repair
from harness_search.models.wire.truncation import TruncationWatch

FEWEST_MAX_TOKENS = 256
_NO_PARAMETERS = {"parameters": {"type": "object", "properties": {}}}
_LOCAL_ROUTE = Route({"model": "local"}, is_compatible=True)
COUNTS_THE_REPLY = r"max_(new_|completion_)?tokens|(in|for) the completion|output tokens"
REPLY_LIMIT = r"max_(completion_)?tokens\W* (is too large|must be less than)"


class Endpoint:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.price = price_of(model)
        self.pace = Pace()
        self.has_answered = False
        self.billing_is_known = False
        """It has answered in this run, if only before a resume."""
        self.hidden_tokens = 0
        """The most input that the server has billed beyond the size of a request."""
        self.runaway_tokens = 0
        """The most output that it has billed in spite of `max_tokens`."""
        self._first_call = threading.Lock()
        self._fixes: set[Repair] = set()
        self._truncation = TruncationWatch()
        self.local = local_server(model.name.removeprefix(LOCAL)) if model.is_local else None
        self.route = _LOCAL_ROUTE if self.local else route_to(model)
        headers = model.settings.get("headers", {}) | model.settings.get("extra_headers", {})
        self.secrets = [self.route.arguments.get("api_key"), *map(str, headers.values())]
        self.defaults = providers.default_settings(model, is_compatible=self.route.is_compatible)
        if self.local:
            self.defaults |= self.local.defaults
        settings = dict(model.settings)
        if "max_completion_tokens" in settings:
            settings["max_tokens"] = settings.pop("max_completion_tokens")
        self.defaults |= settings
        server = self.route.arguments if self.route.is_compatible and not self.local else None
        self._template = ChatTemplate(model, self.local, server)

    def allow_for(self, hidden_tokens: int, runaway_tokens: int) -> bool:
        """Expect such a bill from now on. True if it is more than was expected."""
        is_more = hidden_tokens > self.hidden_tokens or runaway_tokens > self.runaway_tokens
        self.hidden_tokens = max(self.hidden_tokens, hidden_tokens)
        self.runaway_tokens = max(self.runaway_tokens, runaway_tokens)
        return is_more

    @contextmanager
    def first_call_alone(self, *, is_capped: bool) -> Iterator[None]:
        """Under a budget, calls go one by one until a reply has shown what the server bills."""
        if is_capped and not self.billing_is_known:
            with self._first_call:
                if not self.billing_is_known:
                    yield
                    return
        yield

    def send(self, request: Request) -> Reply:
        """One attempt. Raises CallFailed or RequestRefused."""
        if request.embedding:
            from harness_search.models.embeddings.wire import send

            return send(self, request.embedding.texts)
        sent = self._template.encode(request)
        try:
            reply = self._negotiate(request_fixes.with_held_values(sent))
        except compatible.TooLarge:
            return runaway(self._unread(request))
        except ServerError as error:
            return self._reply_for(error, request)
        self.has_answered = True
        if reply.refusal:
            return reply
        billed_usd = reply.usage.cost_usd or 0.0
        if self._template.should_resend(request, sent):
            message = f"{self.model.label} was slow to show its chat template; try again"
            raise CallFailed(message, "passing", billed_usd=billed_usd)
        watched = self.model.check_truncation and not self.local and not reply.is_estimated
        if watched and self._truncation.is_cut(request, reply.usage.input_tokens):
            raise CallFailed(
                f"{self.model.label} silently truncated a prompt: it read only "
                f"{reply.usage.input_tokens} tokens of about "
                f"{estimated_usage(request, 0).input_tokens}; {CONTEXT}",
                "final",
                billed_usd=billed_usd,
            )
        return repair(self._template.decode(reply, request, sent), request)

    def _negotiate(self, request: Request) -> Reply:
        """Send the request again, fixed, for as long as a refusal says what is wrong with it."""
        tried, lowered = set(self._fixes), list[Repair]()
        while True:
            fixed, made = request_fixes.apply(request, tried)
            try:
                reply = self._exchange(fixed, request)
            except ServerError as error:
                if not error.is_refusal or error.is_unparsed_call:
                    raise
                fewer = request.settings["max_tokens"] // 2
                if error.is_overflow or error.says(REPLY_LIMIT):
                    # vLLM wants room for the longest reply allowed
                    if fewer < FEWEST_MAX_TOKENS or not error.says(COUNTS_THE_REPLY):
                        raise
                    request = replace(request, settings=request.settings | {"max_tokens": fewer})
                    lowered = [Repair.LOWER_MAX_TOKENS]
                elif fix := request_fixes.fix_for(error.text, fixed, tried):
                    tried.add(fix)
                else:
                    raise
            else:
                self._fixes |= tried
                return reply.after(*made, *lowered)

    def _exchange(self, fixed: Request, request: Request) -> Reply:
        server: AbstractContextManager[Json]
        logprobs = bool(fixed.settings.get("logprobs"))
        server = self.local.replica(logprobs=logprobs) if self.local else nullcontext({})
        with server as address:
            route: Json = {"timeout": self.model.timeout_s} | self.route.arguments | address
            started = time.monotonic()
            if self.route.is_compatible:
                body, billed = compatible.complete(fixed, route), None
            else:
                body, billed = hosted.complete(providers.shape(self.model, fixed), route)
            seconds = time.monotonic() - started
        reply = read_completion(body, request)
        cost = self.price.cost(reply.usage, cache_write_tokens(body)) if self.price else None
        if self.price and self.price.is_listed and not reply.is_estimated:
            cost = billed or cost
        return replace(reply, usage=replace(reply.usage, cost_usd=cost, seconds=seconds))

    def _reply_for(self, error: ServerError, request: Request) -> Reply:
        """What the model or the harness brought about ends a step or a rollout, not the run."""
        if error.is_unparsed_call:
            call = tool_call(f"{len(request.messages):09}", "unknown", self._said(error))
            calls = [call] if request.tools else []
            return self._unread(request).after(Repair.UNPARSED_CALL, tool_calls=calls)
        if error.is_overflow:
            return Reply({}, Usage(calls=1), overflow=True)
        refusal = Reply({}, Usage(calls=1), refusal=self._said(error))
        if error.is_moderation:
            return refusal.after(Repair.MODERATED)
        control = self._control(request, error)
        if control and error.may_concern(request.chosen):
            raise RequestRefused(control, refusal.after(Repair.REFUSED)) from None
        raise read_failure(error, self.model, self.secrets) from None

    def _control(self, request: Request, error: ServerError) -> Request | None:
        """The request without what a harness may have added, unless that leaves it the same."""
        tools = request.tools
        # An answer's schema also comes as a tool's parameter. But if the server has never
        # answered, the schema that it refuses is more likely the task's own.
        if error.is_about_schema and (self.billing_is_known or self.has_answered):
            tools = [tool | {"function": tool["function"] | _NO_PARAMETERS} for tool in tools]
        if self.defaults == request.settings and list(tools) == list(request.tools):
            return None
        return Request(request.messages, tools, self.defaults)

    def _said(self, error: ServerError) -> str:
        return f"The server says: {error.summary(self.secrets)}"

    def _unread(self, request: Request) -> Reply:
        """For a reply that was generated, and that never reached us."""
        usage = estimated_usage(request, request.settings["max_tokens"])
        cost = self.price.cost(usage) if self.price else None
        return Reply({"role": "assistant"}, replace(usage, cost_usd=cost), is_estimated=True)
