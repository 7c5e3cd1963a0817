"""Passes a client's chat request on as it is, with no cache or retries.

A budget adds a token limit where there is none, as the cost would have no bound.
"""

import json
import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, one_line
from harness_search.common.secrets import redact
from harness_search.models.client import TEMPLATE_TOKENS
from harness_search.models.content import IMAGE_TOKENS, image_urls
from harness_search.models.endpoint import (
    COUNTS_THE_REPLY,
    FEWEST_MAX_TOKENS,
    REPLY_LIMIT,
    Endpoint,
)
from harness_search.models.exchange import Reply, Request
from harness_search.models.failures import ServerError
from harness_search.models.ledger import Ledger
from harness_search.models.usage import Usage
from harness_search.models.wire import compatible, hosted, request_fixes
from harness_search.models.wire.completion import (
    cache_write_tokens,
    estimated_usage,
    read_completion,
)
from harness_search.models.wire.lines import post_lines
from harness_search.models.wire.server_hints import Repair

_LIMITS = ("max_completion_tokens", "max_tokens")
_WITH_USAGE = {"include_usage": True}
_FOR_PROVIDERS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("stream", "stream_options", "temperature", "top_p", "top_k", "n", "stop", "seed", "user"),
    *("max_tokens", "max_completion_tokens", "frequency_penalty", "presence_penalty", "store"),
    *("logit_bias", "logprobs", "top_logprobs", "reasoning_effort", "thinking", "verbosity"),
    *("functions", "function_call", "modalities", "audio", "prediction", "web_search_options"),
    *("service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
    *("metadata", "min_p", "repetition_penalty", "chat_template_kwargs", "output_config"),
}
"""litellm would take others for its own options, such as the address to send the key to."""


type Stream = Generator[Json, None, Reply]
"""Each chunk as it comes, and then the whole reply."""


@dataclass
class _Bill:
    request: Request
    cost_usd: float | None = 0.0
    usage: Usage | None = None
    """Only if the server gave it."""
    was_answered: bool = False


class Forwarder:
    """Calls count against the ledger's budget. They raise ServerError or BudgetExhausted."""

    def __init__(self, endpoint: Endpoint, ledger: Ledger, role: str) -> None:
        self.model, self.secrets = endpoint.model, endpoint.secrets
        self._endpoint, self._route = endpoint, endpoint.route
        self._ledger, self._role = ledger, role
        self._is_capped = ledger.budget_usd < math.inf and endpoint.price is not None
        self._fixes: set[Repair] = set()
        self._settings = self._body_of(Request((), (), self.model.settings))
        """Those of its entry in models.toml. A client's own take precedence."""

    def translated[T](self, request: Request, send: Callable[[Json], T]) -> T:
        """For a request that came in another API, whose chat form is ours to fit to the server."""
        needless = set() if "max_tokens" in request.settings else {Repair.RENAMED_MAX_TOKENS}
        tried = self._fixes - needless
        while True:
            fixed, _ = request_fixes.apply(request, tried)
            try:
                sent = send(self._body_of(fixed))
            except ServerError as error:
                fix = request_fixes.fix_for(error.text, fixed, tried | needless)
                if not fix or not error.is_refusal or error.is_overflow:
                    raise
                tried.add(fix)
            else:
                self._fixes |= tried
                return sent

    def whole(self, body: Json) -> tuple[Json, Reply]:
        """The completion as the server wrote it, and as we read it."""
        return self._limited(body, self._whole)

    def stream(self, body: Json) -> tuple[Json, Stream]:
        """The first chunk and the rest, so that a refusal is raised before anything is relayed."""

        def begin(body: Json) -> tuple[Json, Stream]:
            chunks = self._stream(body)
            return next(chunks), chunks

        return self._limited(body, begin)

    def _limited[T](self, body: Json, send: Callable[[Json], T]) -> T:
        """A limit that we add is ours to fit to the server."""
        if not self._is_capped or _largest(self._with_settings(body), *_LIMITS):
            return send(body)
        body = {name: value for name, value in body.items() if name not in _LIMITS}
        limit = self._endpoint.defaults["max_tokens"]
        while True:
            is_renamed = Repair.RENAMED_MAX_TOKENS in self._fixes
            try:
                return send(body | {"max_completion_tokens" if is_renamed else "max_tokens": limit})
            except ServerError as error:
                if not error.is_refusal:
                    raise
                if error.is_overflow or error.says(REPLY_LIMIT):
                    if (limit := limit // 2) < FEWEST_MAX_TOKENS or not error.says(
                        COUNTS_THE_REPLY
                    ):
                        raise
                elif not is_renamed and error.says("max_completion_tokens"):
                    self._fixes.add(Repair.RENAMED_MAX_TOKENS)
                else:
                    raise

    def _whole(self, body: Json) -> tuple[Json, Reply]:
        with self._billing(body) as bill:
            if self._route.is_compatible:
                completion, billed = _completion("".join(self._lines(body))), None
            else:
                request = Request(body["messages"], (), self._for_litellm(body))
                completion, billed = hosted.complete(request, {})
            return completion, self._read(completion, bill, billed)

    def _stream(self, body: Json) -> Stream:
        options = body.get("stream_options") or {}
        if not isinstance(options, dict):
            raise BadInput("stream_options must be an object")
        needs_usage = self._is_capped or not self._route.is_compatible
        hides_usage = needs_usage and not options.get("include_usage")
        if hides_usage:
            body = body | {"stream_options": options | _WITH_USAGE}
        source = self._server_chunks if self._route.is_compatible else self._hosted_chunks
        with self._billing(body) as bill, closing(source(body)) as chunks:
            seen: list[str] = []
            try:
                for chunk in chunks:
                    first = [one for one in chunk.get("choices") or () if not one.get("index")]
                    seen.append(f"data: {json.dumps(chunk | {'choices': first})}\n")
                    if not hides_usage:
                        yield chunk
                    elif chunk.get("choices"):
                        yield {name: value for name, value in chunk.items() if name != "usage"}
            finally:
                bill.was_answered = bool(seen)
                if seen and (price := self._endpoint.price):  # what a broken stream has cost
                    bill.cost_usd = price.cost(estimated_usage(bill.request, len(seen)))
            return self._read(_completion("".join(seen)), bill)

    @contextmanager
    def _billing(self, body: Json) -> Iterator[_Bill]:
        endpoint, price = self._endpoint, self._endpoint.price
        messages, tools = body["messages"], body.get("tools") or ()
        bill = _Bill(Request(messages, tools, endpoint.defaults))
        size = limit = 0
        if self._is_capped:
            asked = self._with_settings(body)
            size = len(json.dumps(body)) + sum(IMAGE_TOKENS - len(u) for u in image_urls(messages))
            limit = _largest(asked, *_LIMITS) * (_largest(asked, "n") or 1)

        def at_most() -> float | None:
            if not (price and self._is_capped):
                return 0.0 if price else None
            read = size + TEMPLATE_TOKENS + endpoint.hidden_tokens  # at most a token for a byte
            return price.at_most(read, max(limit, endpoint.runaway_tokens))

        with endpoint.first_call_alone(is_capped=self._is_capped):
            ticket = self._ledger.reserve("", self._role, at_most)
            try:
                yield bill
            except ServerError as error:
                bill.was_answered |= not (error.status or error.fault == "unreachable")  # perhaps
                raise
            finally:
                if self._is_capped and (usage := bill.usage):
                    runaway = usage.output_tokens if usage.output_tokens > limit else 0
                    endpoint.allow_for(usage.input_tokens - size, runaway)
                elif self._is_capped and bill.was_answered:
                    bill.cost_usd = at_most()  # reasoning is billed, and may never be shown
                self._ledger.settle(ticket, bill.cost_usd)
            endpoint.billing_is_known |= self._is_capped

    def _read(self, completion: Json, bill: _Bill, billed: float | None = None) -> Reply:
        """`billed` is litellm's figure, if it gave one."""
        price, bill.was_answered = self._endpoint.price, True
        try:
            reply = read_completion(completion, bill.request)
        except ServerError:
            if not _has_custom_call(completion):
                raise
            blank: Json = completion | {"choices": [{"message": {}}]}
            reply = replace(read_completion(blank, bill.request), message={})
        bill.usage = None if reply.is_estimated else reply.usage
        bill.cost_usd = price.cost(reply.usage, cache_write_tokens(completion)) if price else None
        if price and price.is_listed and bill.usage and not self._route.is_compatible:
            bill.cost_usd = billed or hosted.cost_of(self.model.name, completion) or bill.cost_usd
        return replace(reply, usage=replace(reply.usage, cost_usd=bill.cost_usd))

    def _server_chunks(self, body: Json) -> Generator[Json]:
        others = []
        with closing(self._lines(body)) as lines:
            for line in lines:
                if not line.startswith("data:"):
                    others.append(line)
                elif (data := line[5:].strip()) not in ("[DONE]", ""):
                    yield _completion(data)
        if (text := "".join(others).strip()).startswith("{"):  # the server does not stream
            yield from _as_chunks(_completion(text))

    def _hosted_chunks(self, body: Json) -> Generator[Json]:
        arguments = json.loads(json.dumps(self._for_litellm(body), default=str))
        try:
            for chunk in hosted.load_litellm().completion(**{"max_retries": 0} | arguments):
                yield chunk.model_dump(exclude_none=True, warnings=False)
        except Exception as error:
            raise hosted.server_error(error) from error

    def _body_of(self, request: Request) -> Json:
        if self._route.is_compatible:
            return dict(json.loads(compatible.body_for(request, "")))
        tools = {"tools": request.tools} if request.tools else {}
        return request.settings | tools | {"messages": request.messages}

    def _with_settings(self, body: Json) -> Json:
        replaced = _LIMITS if any(map(body.get, _LIMITS)) else ()  # servers refuse both at once
        return {name: one for name, one in self._settings.items() if name not in replaced} | body

    def _for_litellm(self, body: Json) -> Json:
        if unknown := sorted(body.keys() - _FOR_PROVIDERS):
            raise BadInput(
                f"{one_line(', '.join(unknown))} cannot be passed to a hosted model; leave that "
                "out, or put it in the model's settings in models.toml"
            )
        return {"timeout": self.model.timeout_s} | self._with_settings(body) | self._route.arguments

    def _lines(self, body: Json) -> Generator[str]:
        local = self._endpoint.local
        server: AbstractContextManager[Json]
        server = local.replica(logprobs=bool(body.get("logprobs"))) if local else nullcontext({})
        with server as address:
            route = self._route.arguments | address
            url = compatible.address(route["api_base"], "/chat/completions")
            headers = compatible.headers_for(self.model.settings, route["api_key"])
            sent = json.dumps(self._with_settings(body) | {"model": route["model"]}).encode()
            with closing(post_lines(url, headers, sent, self.model.timeout_s)) as lines:
                for line in lines:
                    yield redact(line.decode(errors="replace"), [route["api_key"]])


def _completion(text: str) -> Json:
    try:
        return compatible.parse_reply(text)
    except compatible.TooLarge:
        raise ServerError("its reply is nested too deeply") from None


def _as_chunks(completion: Json) -> Iterator[Json]:
    head = {"created": int(time.time())} | completion | {"object": "chat.completion.chunk"}
    usage, choices = head.pop("usage", None), []
    for choice in completion.get("choices") or ():
        delta = dict(choice.get("message") or {})
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
        rest = {name: value for name, value in choice.items() if name != "message"}
        choices.append(
            rest | {"delta": delta, "finish_reason": rest.get("finish_reason") or "stop"}
        )
    yield head | {"choices": choices} | ({"usage": usage} if usage else {})


def _has_custom_call(completion: Json) -> bool:
    """Of a tool that is no function. The client can read it, though we cannot."""
    match completion.get("choices"):
        case [{"message": {"tool_calls": list(calls)}}, *_]:
            return any(isinstance(call, dict) and "custom" in call for call in calls)
    return False


def _largest(body: Json, *names: str) -> int:
    """Of the fields that bound a call's cost, or 0 if none is given."""
    counts = {name: body[name] for name in names if body.get(name) is not None}
    for name, count in counts.items():
        if not (isinstance(count, int) and 0 < count < 10**9):
            raise BadInput(f"under a budget, give {name} as a whole number from 1 to 999,999,999")
    return max(counts.values(), default=0)
