"""One model's server, and what has been learnt of it."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from harness_search.core.data import Json
from harness_search.core.trajectory import Usage
from harness_search.models import compatible, providers, quirks
from harness_search.models.chat_template import ChatTemplate
from harness_search.models.completion import estimated_usage, read_completion
from harness_search.models.exchange import CallFailed, Reply, Request, tool_call
from harness_search.models.failures import ServerError, from_litellm, read_failure
from harness_search.models.local import local_server
from harness_search.models.model import LOCAL, Model
from harness_search.models.pacing import Pace
from harness_search.models.prices import price_of
from harness_search.models.quiet import litellm
from harness_search.models.remedies import CONTEXT, Repair
from harness_search.models.repairs import repair, runaway
from harness_search.models.routes import COMPATIBLE, route_to
from harness_search.models.truncation import TruncationWatch

MAX_TOKENS = 4096
FEWEST_MAX_TOKENS = 256
_COUNTS_THE_REPLY = r"max_(new_|completion_)?tokens|in the completion|output tokens"


class Endpoint:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.price = price_of(model)
        self.pace = Pace()
        self.has_answered = False
        self.is_proven = False
        """It has answered in this run, if only before a resume."""
        self.hidden_tokens = 0
        """The most input that the server has billed beyond the size of a request."""
        self.runaway_tokens = 0
        """The most output that it has billed in spite of `max_tokens`."""
        self._probe = threading.Lock()
        self._quirks: set[Repair] = set()
        self._truncation = TruncationWatch()
        self._local = local_server(model.name.removeprefix(LOCAL)) if model.is_local else None
        self._route = {"model": f"{COMPATIBLE}local"} if self._local else route_to(model)
        headers = model.settings.get("extra_headers", {})
        self._secrets = [self._route.get("api_key"), *map(str, headers.values())]
        self.defaults: Json = {"max_tokens": MAX_TOKENS}
        if self._route["model"].startswith(COMPATIBLE):
            self.defaults["temperature"] = 0.0  # hosted reasoning models refuse a temperature
        else:
            self.defaults["max_tokens"] = providers.default_max_tokens(model, MAX_TOKENS)
        if self._local:
            self.defaults |= self._local.defaults
        settings = dict(model.settings)
        if "max_completion_tokens" in settings:
            settings["max_tokens"] = settings.pop("max_completion_tokens")
        self.defaults |= settings
        is_server = self._route["model"].startswith(COMPATIBLE) and not self._local
        self._template = ChatTemplate(model, self._local, self._route if is_server else None)

    @contextmanager
    def turn(self, *, probing: bool) -> Iterator[None]:
        """With `probing`, calls go one by one until a reply has shown what the server bills."""
        if probing and not self.is_proven:
            with self._probe:
                if not self.is_proven:
                    yield
                    return
        yield

    def send(self, request: Request) -> Reply:
        """One attempt. Raises CallFailed."""
        sent = self._template.encode(request)
        try:
            reply = self._negotiate(sent)
        except compatible.TooLarge:
            return runaway(self._unread(request))
        except ServerError as error:
            return self._reply_for(error, request)
        self.has_answered = True
        watched = self.model.check_truncation and not self._local and not reply.is_estimated
        if watched and self._truncation.is_cut(request, reply.usage.input_tokens):
            raise CallFailed(
                f"{self.model.label} silently truncated a prompt: it read only "
                f"{reply.usage.input_tokens} tokens of about "
                f"{estimated_usage(request, 0).input_tokens}; {CONTEXT}",
                "final",
                billed_usd=reply.usage.cost_usd or 0.0,
            )
        return repair(self._template.decode(reply, request), request)

    def _negotiate(self, request: Request) -> Reply:
        """Send the request again, mended, for as long as a refusal says what is wrong with it."""
        tried, lowered = set(self._quirks), list[Repair]()
        while True:
            mended, made = quirks.mend(request, tried)
            try:
                reply = self._exchange(mended, request)
            except ServerError as error:
                if not error.is_refusal or error.is_unparsed_call:
                    raise
                fewer = request.settings["max_tokens"] // 2
                if error.is_overflow:  # vLLM wants room for the longest reply allowed
                    if fewer < FEWEST_MAX_TOKENS or not error.says(_COUNTS_THE_REPLY):
                        raise
                    request = replace(request, settings=request.settings | {"max_tokens": fewer})
                    lowered = [Repair.LOWER_MAX_TOKENS]
                elif quirk := quirks.quirk_behind(error.text, mended, tried):
                    tried.add(quirk)
                else:
                    raise
            else:
                self._quirks |= tried
                return reply.after(*made, *lowered)

    def _exchange(self, mended: Request, request: Request) -> Reply:
        server: AbstractContextManager[Json]
        logprobs = bool(mended.settings.get("logprobs"))
        server = self._local.replica(logprobs=logprobs) if self._local else nullcontext({})
        with server as address:
            route: Json = {"timeout": self.model.timeout_s} | self._route | address
            started = time.monotonic()
            if route["model"].startswith(COMPATIBLE):
                body, billed = compatible.complete(mended, route), None
            else:
                body, billed = self._through_litellm(mended, route)
            seconds = time.monotonic() - started
        reply = read_completion(body, request)
        cost = self.price.cost(reply.usage) if self.price else None
        if self.price and self.price.listed_as and not reply.is_estimated:
            cost = billed or cost
        return replace(reply, usage=replace(reply.usage, cost_usd=cost, seconds=seconds))

    def _through_litellm(self, request: Request, route: Json) -> tuple[Json, float | None]:
        """The completion, and its cost by litellm's list."""
        request = providers.shape(self.model, request)
        content = {"messages": request.messages} | (
            {"tools": request.tools} if request.tools else {}
        )
        # A copy, since litellm edits what it is given.
        arguments = json.loads(json.dumps(request.settings | content, default=str))
        try:
            response = litellm.completion(**{"max_retries": 0} | route | arguments)
        except Exception as error:
            raise from_litellm(error) from error
        body = response.model_dump(exclude_none=True, warnings=False)
        return body, response._hidden_params.get("response_cost")

    def _reply_for(self, error: ServerError, request: Request) -> Reply:
        """What the model or the harness brought about ends a step or a rollout, not the run."""
        if error.is_unparsed_call:
            call = tool_call(f"{len(request.messages):09}", "unknown", self._said(error))
            calls = [call] if request.tools else []
            return self._unread(request).after(Repair.UNPARSED_CALL, tool_calls=calls)
        if error.is_overflow:
            return Reply({}, Usage(calls=1), overflow=True)
        if error.blames(request.chosen, is_proven=self.is_proven or self.has_answered):
            return Reply({}, Usage(calls=1), refusal=self._said(error)).after(Repair.REFUSED)
        raise read_failure(error, self.model, self._secrets) from None

    def _said(self, error: ServerError) -> str:
        return f"The server says: {error.summary(self._secrets)}"

    def _unread(self, request: Request) -> Reply:
        """For a reply that was generated, and that never reached us."""
        usage = estimated_usage(request, request.settings["max_tokens"])
        cost = self.price.cost(usage) if self.price else None
        return Reply({"role": "assistant"}, replace(usage, cost_usd=cost), is_estimated=True)
