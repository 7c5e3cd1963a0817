"""What a failed call means: whose fault it is, whether to try again, and what to say."""

import math
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from harness_search.common.errors import one_line
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.models.exchange import CallFailed
from harness_search.models.model import Model
from harness_search.models.pacing import LONGEST_RETRY_AFTER_S
from harness_search.models.wire.server_hints import TEMPLATE, TOOL_PARSER

_UNPARSED_CALL = (
    r"error parsing tool call|XML syntax error"  # Ollama
    r"|failed to parse (tool call|input at pos)|model produced output that does not match"
    r"|tool_use_failed|json_validate_failed"  # Groq
)
_TOO_LONG = r"exceed_context_size|exceeds the available context|context_length_exceeded"
_OVERFLOW = (
    r"context[_ ](length|size|window|limit)|(prompt|input) (is )?too long"
    r"|maximum (model|prompt|input) length"  # vLLM, xAI
    r"|maximum allowed (input )?length\D{1,4}[\d,]+ tokens"  # SGLang
    r"|`inputs` (tokens|must have)|exceeds the maximum number of tokens"  # TGI, Gemini
    r"|input tokens exceed|too many (input )?tokens(?!, please wait| per )"  # OpenAI, Bedrock
    r"|reduce the length of the messages|current length is \d+ while limit"  # Groq, Cerebras
    r"|model token limit|range of input length|prompt exceeds max length"  # Moonshot, Alibaba, Z.ai
    r"|prompt token count of \d+ exceeds"  # Copilot
)
# Not "exceeded your current quota", which Gemini also says of its limits per minute.
_NO_CREDIT = (
    r"insufficient[_ ](quota|credits|balance|funds)|credit balance is too low|per ?day"
    r"|specified (workspace )?API usage limits|billing.hard.limit|budget has been exceeded"
)
_CRASHED = r"model (has )?crashed|model (was |is )?unloaded"  # LM Studio, with status 400
_MODERATED = (
    r"content.(filter|management policy|policy)"  # OpenAI, Azure, Anthropic
    r"|ResponsibleAIPolicyViolation|result of (our|the) safety system"  # Azure, OpenAI
    r"|(input|prompt|content) (was|has been) flagged"  # OpenAI, OpenRouter
    r"|data.?inspection.?failed|inappropriate content|content exists risk"  # Alibaba, DeepSeek
    r"|considered high risk|unsafe or sensitive content"  # Moonshot, Z.ai
    r"|prohibited.content|violates (usage|safety) guidelines"  # Gemini, xAI
)
_BAD_KEY = r"api[_ ]key (is )?(not valid|expired)|(invalid|incorrect) api[_ ]key"
_NO_TOOLS = r"enable-auto-tool-choice|--jinja|not support tools|unsupported param: tools"
_CONSTRAINTS = r"grammar|guided|structured.output|json.schema|invalid schema"
_LITELLM_PREFIX = re.compile(r"(litellm\.)?\w+(Error|Exception)(: | - )")
_RETRY_IN = re.compile(r"(?:retryDelay\W+|(?:retry|try again) in )(\d+(?:\.\d+)?)s\b")


class ServerError(Exception):
    """What a server said, or what became of the connection, by whichever route."""

    def __init__(
        self,
        text: str,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        fault: Literal["unreachable", "timeout"] | None = None,
    ) -> None:
        super().__init__(text)
        self.text, self.status, self.headers = text[:20_000], status, headers or {}
        self.fault = fault

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text, re.I))

    @property
    def is_refusal(self) -> bool:
        """It may be about the request. llama.cpp reports a template's complaints as 500."""
        return self.status in (400, 404, 413, 422, 500, 501)

    @property
    def is_unparsed_call(self) -> bool:
        """The server did its work, and could not read what the model wrote."""
        return self.is_refusal and self.says(_UNPARSED_CALL)

    @property
    def is_overflow(self) -> bool:
        if self.status == 413:
            return not self.says("per minute|rate.limit")
        return self.is_refusal and self.says(
            _TOO_LONG if self.status == 500 else f"{_TOO_LONG}|{_OVERFLOW}"
        )

    @property
    def is_moderation(self) -> bool:
        """It refuses what this case says, and would serve others."""
        return self.status in (400, 403, 422, 451, 500) and self.says(_MODERATED)

    @property
    def is_about_schema(self) -> bool:
        return self.is_refusal and self.says(_CONSTRAINTS)

    def may_concern(self, settings: Collection[str]) -> bool:
        """It could be a refusal of these settings. Only a call without them can tell."""
        if not self.is_refusal or self.says(f"{_BAD_KEY}|{_NO_CREDIT}|{_CRASHED}"):
            return False
        named = [name.replace("_", ".") for name in settings]
        return self.status in (400, 422) or self.says("|".join([_CONSTRAINTS, *named]))

    def summary(self, secrets: Sequence[str | None]) -> str:
        text = redact(self.text, [*secrets, *secrets_in_environment()])
        # What stands before a template's complaint is its source.
        text = _LITELLM_PREFIX.sub("", text.rpartition("Jinja Exception: ")[2])
        message = re.search(r'"(?:message|error|detail)": ?"((?:[^"\\]|\\.)+)', text)
        return one_line(message[1] if message else text, 200) or f"status {self.status}"


def read_failure(error: ServerError, model: Model, secrets: Sequence[str | None]) -> CallFailed:
    who, said, status = model.label, error.summary(secrets), error.status or 0
    if error.fault == "unreachable":
        message = f"cannot reach {who} ({said}); start the server or correct the address"
        return CallFailed(message, "unreachable")
    if error.fault == "timeout":
        return CallFailed(
            f"{who} does not answer within {model.timeout_s:g} s; check its server, lower "
            "--workers or raise the model's timeout_s",
            "timeout",
            maybe_billed=True,
        )
    if status == 402 or (status in (400, 403, 429) and error.says(_NO_CREDIT)):
        return CallFailed(f"{who} is out of quota ({said}); add credit or wait for more", "final")
    unset = not status and error.says(r"api[_ ]key|credentials")
    if status in (401, 403) or unset or (status == 400 and error.says(_BAD_KEY)):
        variable = model.api_key_env or (
            "api_key_env in models.toml" if model.base_url else "the provider's key variable"
        )
        return CallFailed(f"{who} has no valid key ({said}); check {variable}", "final")
    for pattern, remedy in ((_NO_TOOLS, TOOL_PARSER), ("jinja|roles must alternate", TEMPLATE)):
        if error.is_refusal and error.says(pattern):
            message = f"{who} refused the request ({said}); {remedy}"
            return CallFailed(message, "final", is_refusal=True)
    if status in (404, 405) or 300 <= status < 400:
        message = f"{who} was not found ({said}); check the name, and that the URL ends in /v1"
        if model.base_url and "/" in model.name:
            message += "; to send a name exactly as the server lists it, write hosted_vllm/NAME"
        return CallFailed(message, "final")
    if 400 <= status < 500 and status not in (408, 409, 425, 429, 499) and not error.says(_CRASHED):
        message = f"{who} refused the request ({said}); check the model's settings and server"
        return CallFailed(message, "final", is_refusal=True)
    wait_s = retry_after_s(error)
    if wait_s > LONGEST_RETRY_AFTER_S:
        minutes = math.ceil(wait_s / 60)
        return CallFailed(f"{who} asks for a pause ({said}); wait {minutes} minutes", "final")
    if status in (429, 529):
        message = f"{who} keeps limiting the rate ({said}); wait, or raise the limit"
        return CallFailed(message, "rate_limit", retry_after_s=wait_s)
    return CallFailed(
        f"{who} keeps failing ({said}); try again when its server has recovered",
        "passing",
        maybe_billed=not status,  # the server may have done the work and we lost the reply
        retry_after_s=wait_s,
    )


def retry_after_s(error: ServerError) -> float:
    """From the header, in seconds or as a date, or else from the message."""
    value = error.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            sent = parsedate_tz(error.headers.get("date", ""))  # our clock may differ
            return max(0.0, mktime_tz(date) - (mktime_tz(sent) if sent else time.time()))
        if 0 <= (seconds := float(value)) < math.inf:
            return seconds
    told = _RETRY_IN.search(error.text)
    return float(told[1][:12]) if told else 0.0
