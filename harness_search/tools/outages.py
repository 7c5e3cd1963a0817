"""Tells a service that is down from a call that was wrong."""

import errno
import re
import socket
import sys
from collections.abc import Iterator
from urllib.error import URLError

from harness_search.common.data import Json, as_text
from harness_search.common.errors import ToolError

_UNREACHABLE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ETIMEDOUT}
_SOCKET_TIMEOUTS = {"timed out", "The read operation timed out"}
_STATUSES = {401, 429, 502, 503, 504}
"""The HTTP statuses that say nothing about a call's arguments."""
_BY_LIBRARY = {
    "httpx": ("NetworkError", "TimeoutException", "RemoteProtocolError", "ProxyError"),
    "requests.exceptions": ("ConnectionError", "Timeout", "ChunkedEncodingError"),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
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
_DATABASE_ERRORS = {"OperationalError", "InterfaceError"}
"""The DB-API's names. Drivers raise these for bad SQL too, so the message decides."""
_DATABASE_WORDS = re.compile(
    r"database (\w+ )?is (locked|full|starting up|shutting down)|disk I/O error|disk is full"
    r"|lost connection|server has gone away|server closed the connection|too many (conn|clients)"
    r"|connection (to server|failed|is bad|is lost|timeout)|connection (\w+ ){0,2}closed"
    r"|terminating connection|could not translate host|communication link failure"
    r"|lock wait timeout|login timeout",
    re.I,
)
_ADDRESS = re.compile(r'://|(url|uri|host|hostname|domain|endpoint)s?": ', re.I)


class ErrorResponse(Exception):
    """A tool returned an HTTP response whose status may tell of an outage."""

    def __init__(self, response: object) -> None:
        super().__init__(f"the tool returned HTTP {_status(response)}")
        self.response = response


def check_response(value: object) -> None:
    status = _status(value) if hasattr(value, "headers") else 0
    if status in _STATUSES or status >= 500:
        raise ErrorResponse(value)


def is_success(result: object) -> bool:
    """False for an HTTP response with an error's status, also as a record holds it."""
    status = result.get("status_code") if isinstance(result, dict) else _status(result)
    return not (isinstance(status, int) and status >= 400)


def reads_as_outage(message: str, arguments: Json) -> bool:
    """For a failure known only by its words. A call that chose the address may be at fault."""
    given = as_text(arguments)
    is_own_fault = _ADDRESS.search(given) or _OUTAGE_WORDS.search(given)
    return not is_own_fault and bool(_OUTAGE_WORDS.search(message))


def is_outage(error: BaseException) -> bool:
    """Whether a connection failed, here or in a cause. A ToolError in its place says no."""
    return any(map(_is_connection_error, _chain(error)))


def is_doubtful(error: BaseException, arguments: Json) -> bool:
    """Whether a broken service and a bad argument would both explain it, as with HTTP 500."""
    if isinstance(error, ErrorResponse) and _ADDRESS.search(as_text(arguments)):
        return True
    return not is_outage(error) and any(
        _error_status(one) >= 500 or "unable to open database file" in _database_message(one)
        for one in _chain(error)
    )


def _chain(error: BaseException) -> Iterator[BaseException]:
    pending, seen = [error], set()
    while pending:
        if id(one := pending.pop()) not in seen and not isinstance(one, ToolError):
            seen.add(id(one))
            yield one
            pending += _causes(one)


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
    message = _database_message(error)
    is_down = _DATABASE_WORDS.search(message) or _OUTAGE_WORDS.search(message)
    return bool(is_down) or _error_status(error) in _STATUSES


def _database_message(error: BaseException) -> str:
    """Its first line only, as SQLAlchemy and PostgreSQL go on to quote the query."""
    is_database = any(kind.__name__ in _DATABASE_ERRORS for kind in type(error).__mro__)
    return str(error).partition("\n")[0] if is_database else ""


def _error_status(error: BaseException) -> int:
    return _status(getattr(error, "response", None)) or _status(error)


def _status(response: object) -> int:
    """The status of any HTTP library's response, or 0 for anything else."""
    for name in ("status_code", "status"):
        status = getattr(response, name, None)
        if isinstance(status, int) and (name == "status_code" or hasattr(response, "headers")):
            return status if status < 600 else 0
    return 0
