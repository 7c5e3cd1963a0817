"""Who may reach the server, and how much they may ask of it."""

import hmac
import ipaddress
import time
from dataclasses import dataclass, fields

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request

from harness_search.common.environment import own_environment
from harness_search.common.errors import BadInput

TOKEN_VARIABLE = "HARNESS_SEARCH_TOKEN"
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class ServerLimits:
    max_bytes: int = 1_000_000
    max_per_minute: int = 6000
    max_concurrent: int = 256
    max_request_usd: float = 5.0

    def __post_init__(self) -> None:
        for field in fields(self):
            if not getattr(self, field.name) > 0:
                raise BadInput(f"--{field.name.replace('_', '-')} must be above 0")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def token_for(host: str) -> str | None:
    """The token that clients must send. Only loopback may go without."""
    token = own_environment().get(TOKEN_VARIABLE, "").strip()
    if not token and is_loopback(host):
        return None
    if len(token) < SHORTEST_TOKEN:
        raise BadInput(
            f"to serve on {host!r}, set {TOKEN_VARIABLE} to a secret of at least "
            f"{SHORTEST_TOKEN} characters, which clients send as their API key"
        )
    return token


class Guard:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self, token: str | None, limits: ServerLimits) -> None:
        self._token, self._limits = token, limits
        self._allowance, self._counted_at = float(limits.max_per_minute), time.monotonic()

    def identify(self, request: Request) -> None:
        if self._token is None:
            _check_local(request)
            return
        token = self._token.encode()
        if not any(hmac.compare_digest(k.encode("latin-1"), token) for k in keys_in(request)):
            message = "send the server's token as the API key"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def admit(self, request: Request) -> None:
        self.identify(request)
        self._count()  # last, so that strangers cannot use the allowance up

    async def body(self, request: Request) -> bytes:
        self.admit(request)
        # A web page can post any other type without the browser asking us first.
        if _media_type(request.headers) != "application/json":
            raise HTTPException(415, "send Content-Type: application/json")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._limits.max_bytes:
                raise HTTPException(413, f"a request may have {self._limits.max_bytes:,} bytes")
        return bytes(body)

    def _count(self) -> None:
        now, most = time.monotonic(), self._limits.max_per_minute
        self._allowance = min(most, self._allowance + (now - self._counted_at) * most / 60)
        self._counted_at = now
        if self._allowance < 1:
            wait = {"Retry-After": str(int((1 - self._allowance) * 60 / most) + 1)}
            raise HTTPException(429, f"the limit is {most} requests a minute", wait)
        self._allowance -= 1


def too_busy() -> HTTPException:
    return HTTPException(429, "too many requests are in flight", {"Retry-After": "1"})


def keys_in(request: Request) -> list[str]:
    """As OpenAI's clients send a key, and as Anthropic's do."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    return [key] * (scheme.lower() == "bearer") + request.headers.getlist("x-api-key")


def _check_local(request: Request) -> None:
    """A web page can point a name of its own at 127.0.0.1, but it cannot forge Host."""
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not (is_loopback(name) and request.client and is_loopback(request.client.host)):
        raise HTTPException(403, f"without {TOKEN_VARIABLE}, this server answers localhost alone")


def _media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()
