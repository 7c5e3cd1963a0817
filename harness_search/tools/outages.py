"""Tells a service that is down from a call that was wrong."""

import errno
import socket
import sys
from urllib.error import HTTPError, URLError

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
