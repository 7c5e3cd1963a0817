"""What a failed call means: whether to try again, whether it was billed, and what to say."""

import re
from collections.abc import Iterator
from contextlib import suppress

import httpx

from harness_search.core.errors import one_line
from harness_search.core.secrets import redact, secrets_in_environment
from harness_search.models.exchange import CallFailed
from harness_search.models.model import Model
from harness_search.models.quiet import litellm

LONGEST_RETRY_AFTER_S = 120.0
_OVERFLOW = re.compile(
    r"context[_ ]length|context (size|window)|exceed_context_size|prompt is too long", re.I
)
_LITELLM_PREFIX = re.compile(r"(litellm\.)?\w+(Error|Exception)(: | - )")


def is_overflow(error: Exception) -> bool:
    refused = getattr(error, "status_code", None) in (400, 413, 422)
    return isinstance(error, litellm.exceptions.ContextWindowExceededError) or (
        refused and bool(_OVERFLOW.search(str(error)))
    )


def read_failure(error: Exception, model: Model, key: str | None) -> CallFailed:
    causes = list(_causes(error))
    who = f"{model.name} at {model.base_url}" if model.base_url else model.name
    secrets = [key, *secrets_in_environment()]
    said = one_line(redact(_LITELLM_PREFIX.sub("", str(error)), secrets), 200)
    if any(isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout) for cause in causes):
        message = f"cannot reach {who} ({said}); start the server or correct the address"
        return CallFailed(message, transient=True, refused=True)
    response = next((c.response for c in causes if isinstance(c, httpx.HTTPStatusError)), None)
    status = response.status_code if response else getattr(error, "status_code", 500)
    if status in (401, 403) or (
        response is None and re.search(r"api[_ ]key|credentials", said, re.I)
    ):
        variable = model.api_key_env or "the provider's key variable"
        return CallFailed(f"{who} has no valid key ({said}); check {variable}", transient=False)
    if status == 404:
        message = f"{who} was not found ({said}); check the name, and that the URL ends in /v1"
        return CallFailed(message, transient=False)
    garbled = response is None and any(isinstance(cause, ValueError) for cause in causes)
    if 400 <= status < 500 and status not in (408, 409, 429) and not garbled:
        message = f"{who} refused the request ({said}); check the model's settings and server"
        return CallFailed(message, transient=False)
    return CallFailed(
        f"{who} keeps failing ({said}); try again when its server is well",
        transient=True,
        maybe_billed=response is None,  # the server may have done the work and we lost the reply
        retry_after_s=_retry_after(response) if response else None,
    )


def _retry_after(response: httpx.Response) -> float | None:
    with suppress(ValueError):
        return min(float(response.headers.get("retry-after", "")), LONGEST_RETRY_AFTER_S)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
