"""One model as litellm reaches it."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import httpx

from harness_search.core.data import Json, plain
from harness_search.core.errors import BadInput
from harness_search.core.trajectory import Usage
from harness_search.models import text_tools
from harness_search.models.exchange import CallFailed, Reply, Request
from harness_search.models.failures import is_overflow, read_failure
from harness_search.models.local import local_server
from harness_search.models.model import LOCAL, Model
from harness_search.models.prices import price_of
from harness_search.models.quiet import HTTPHandler, bare_completion, litellm
from harness_search.models.repairs import repair

MAX_TOKENS = 4096
LOCAL_MAX_TOKENS = 1024  # on a CPU, a runaway reply of 4,096 tokens takes minutes
COMPATIBLE = "hosted_vllm/"
"""litellm's route to any OpenAI-compatible server. It takes half the CPU of `openai/`."""
TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
KEPT_FIELDS = ("content", "tool_calls", "reasoning_content", "thinking_blocks")


class Endpoint:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.price = price_of(model)
        self.has_answered = False
        self.hidden_tokens = 0
        """The most input that the server has billed beyond the size of a request."""
        self._probe = threading.Lock()
        self._local = local_server(model.name.removeprefix(LOCAL)) if model.is_local else None
        self._route = {"model": f"{COMPATIBLE}local"} if self._local else _route(model)
        listed = self.price and self.price.listed_as  # then litellm works out each call's cost
        bare = self._route["model"].startswith(COMPATIBLE) and not listed
        self._complete: Any = bare_completion if bare else litellm.completion
        self.defaults: Json = {"max_tokens": LOCAL_MAX_TOKENS if self._local else MAX_TOKENS}
        if self._route["model"].startswith(COMPATIBLE):
            self.defaults["temperature"] = 0.0  # hosted reasoning models refuse a temperature
        settings = dict(model.settings)
        if "max_completion_tokens" in settings:
            settings["max_tokens"] = settings.pop("max_completion_tokens")
        self.defaults |= settings
        self._text_tools = self._local is not None and not self._local.has_tool_template

    @contextmanager
    def turn(self, *, probing: bool) -> Iterator[None]:
        """With `probing`, calls go one by one until a reply has shown what the server bills."""
        if probing and not self.has_answered:
            with self._probe:
                if not self.has_answered:
                    yield
                    return
        yield

    def send(self, request: Request) -> Reply:
        """One attempt. Raises CallFailed."""
        sent = text_tools.encode(request) if self._text_tools else request
        server: AbstractContextManager[Json]
        server = self._local.replica() if self._local else nullcontext({})
        with server as address:
            started = time.monotonic()
            try:
                response = self._complete(**self._arguments(sent) | address)
            except Exception as error:
                if is_overflow(error):
                    return Reply({}, Usage(calls=1), overflow=True)
                raise read_failure(error, self.model, self._route.get("api_key")) from None
            seconds = time.monotonic() - started
        reply = self._read(response, sent, seconds)
        self.has_answered = True
        return repair(text_tools.decode(reply, request) if self._text_tools else reply, request)

    def _arguments(self, request: Request) -> Json:
        limits = {"timeout": self.model.timeout_s, "max_retries": 0}
        arguments: Json = limits | self._route | request.settings
        content = {"messages": request.messages} | (
            {"tools": request.tools} if request.tools else {}
        )
        if not self._route["model"].startswith(COMPATIBLE):
            return arguments | content
        # They are in the server's format already. As extra body they are sent as they are;
        # litellm would copy them at every step, and strip keys such as `strict` from schemas.
        with_tools = {key: arguments.pop(key) for key in TOOL_SETTINGS if key in arguments}
        extra = arguments.get("extra_body", {}) | content | (with_tools if request.tools else {})
        return arguments | {"messages": [{"role": "user", "content": ""}], "extra_body": extra}

    def _read(self, response: Any, request: Request, seconds: float) -> Reply:
        if not response.choices:
            message = f"{self.model.name} sent a reply with no choices; check its server"
            raise CallFailed(message, transient=True, maybe_billed=True)
        choice = response.choices[0]
        fields = {name: getattr(choice.message, name, None) for name in KEPT_FIELDS}
        said = {"role": "assistant"} | {
            name: [call.model_dump(exclude_none=True) for call in value]
            if name == "tool_calls"
            else plain(value)
            for name, value in fields.items()
            if value
        }
        counted = getattr(response, "usage", None)
        missing = not (counted and counted.prompt_tokens)
        if counted and not missing:
            cached = getattr(counted.prompt_tokens_details, "cached_tokens", None) or 0
            tokens = counted.prompt_tokens, cached, counted.completion_tokens or 0
        else:
            asked = json.dumps([request.messages, request.tools])
            tokens = len(asked) // 4, 0, len(json.dumps(said)) // 4
        usage = Usage(1, *tokens, seconds=seconds)
        cost = self.price.cost(usage) if self.price else None
        if self.price and self.price.listed_as and not missing:
            cost = response._hidden_params.get("response_cost") or cost
        return Reply(
            said,
            replace(usage, cost_usd=cost),
            cut_off=choice.finish_reason == "length",
            repairs=("missing usage",) if missing else (),
        )


def _route(model: Model) -> Json:
    """litellm's arguments for the model."""
    prefix, _, rest = model.name.partition("/")
    key = model.api_key
    if model.base_url is None:
        try:
            litellm.get_llm_provider(model.name)
        except Exception as error:
            raise BadInput(
                f"unknown model {model.name!r}; use a litellm name such as openai/gpt-4o-mini, "
                "local/<hub repo or .gguf>, an entry of models.toml, or add --base-url"
            ) from error
        return {"model": model.name, "api_key": key}
    if rest and prefix in litellm.provider_list and prefix not in ("openai", "hosted_vllm"):
        return {"model": model.name, "api_base": model.base_url, "api_key": key}
    named_provider = bool(rest) and prefix in ("openai", "hosted_vllm")
    if named_provider:  # a provider's key goes to another address only if the name says so
        key = key or os.environ.get(f"{prefix.upper()}_API_KEY")
    return {
        "model": COMPATIBLE + (rest if named_provider else model.name),
        "api_base": model.base_url,
        "api_key": key or "none",
        "client": _client(),
    }


@cache
def _client() -> Any:
    # The default pool would hold a run to 100 calls at once.
    return HTTPHandler(client=httpx.Client(limits=httpx.Limits(max_connections=None)))
