"""Tells a service that is down from a call that was wrong."""

import errno
import re
import socket
import sys
from urllib.error import HTTPError, URLError

from harness_search.common.data import Json, as_text
from harness_search.common.errors import ToolError

_UNREACHABLE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ETIMEDOUT}
_SOCKET_TIMEOUTS = {"timed out", "The read operation timed out"}
_STATUSES = {401, 429, 502, 503, 504}
"""The HTTP statuses that say nothing about a call's arguments."""
_BY_LIBRARY = {
    "httpx": ("NetworkError", "TimeoutException", "RemoteProtocolError", "ProxyError"),
    "requests.exceptions": ("ConnectionError", "Timeout", "ChunkedEncodingError"),
    "http.client": ("IncompleteRead",),
}
_OUTAGE_WORDS = re.compile(
    r"connection (refused|reset by peer|timed out)|all connection attempts failed"
    r"|(could not|couldn't|can't|cannot|unable to|failed to) connect to|max retries exceeded"
    r"|network is unreachable|no route to host|name or service not known|failure in name resolution"
    r"|\b(Connect(ion)?Error|ConnectTimeout|ReadTimeout|fetch failed)\b"
    r"|\b(ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH)\b"
    r"|service unavailable|bad gateway|gateway time-?out|too many requests"
    rf"|\b(HTTP|status)( error| code)?:? ({'|'.join(map(str, sorted(_STATUSES)))})\b"
    r"|\b401\W+(client error\W+)?unauthorized",
    re.I,
)
_ADDRESS = re.compile(r'://|(url|uri|host|hostname|domain|endpoint)s?": ', re.I)


def reads_as_outage(message: str, arguments: Json) -> bool:
    """For a failure known only by its words. A call that chose the address may be at fault."""
    given = as_text(arguments)
    is_own_fault = _ADDRESS.search(given) or _OUTAGE_WORDS.search(given)
    return not is_own_fault and bool(_OUTAGE_WORDS.search(message))


def is_outage(error: BaseException) -> bool:
    """Whether a connection failed, here or in a cause. A ToolError in its place says no."""
    pending, seen = [error], set()
    while pending:
        if id(one := pending.pop()) in seen or isinstance(one, ToolError):
            continue
        seen.add(id(one))
        if _is_connection_error(one):
            return True
        pending += _causes(one)
    return False


def _causes(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return list(error.exceptions)
    reason = error.reason if isinstance(error, URLError) else None
    causes = (reason, error.__cause__ or error.__context__)
    return [cause for cause in causes if isinstance(cause, BaseException)]


def _is_connection_error(error: BaseException) -> bool:
    # A library that is not loaded has raised nothing.
    kinds = tuple(
        getattr(sys.modules.get(library), name, ConnectionError)
        for library, names in _BY_LIBRARY.items()
        for name in names
    )
    if isinstance(error, (ConnectionError, socket.gaierror, *kinds)):
        return True
    if isinstance(error, OSError) and error.errno in _UNREACHABLE:
        return True
    if isinstance(error, TimeoutError):
        return str(error) in _SOCKET_TIMEOUTS
    if isinstance(error, HTTPError):
        return error.code in _STATUSES
    return getattr(getattr(error, "response", None), "status_code", None) in _STATUSES
