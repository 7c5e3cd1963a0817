"""Sends one HTTP request, on a connection that is kept for the next.

It uses urllib3, since httpx takes twice the CPU, which would be most of a step's.
"""

import os
import ssl
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError, SSLError
from urllib3.util import Url, parse_url

from harness_search.common.errors import BadInput
from harness_search.models.failures import ServerError

MAX_REPLY_BYTES = 4 * 2**20
CONNECT_TIMEOUT_S = 5.0
KEEP_ALIVE_S = 4.0
"""vLLM and llama.cpp drop a connection after five idle seconds, perhaps as a request leaves."""
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")

_idle: dict[object, list[tuple[urllib3.HTTPConnectionPool, float]]] = defaultdict(list)
if hasattr(os, "register_at_fork"):  # children that shared a socket would get each other's replies
    os.register_at_fork(after_in_child=_idle.clear)
_parsed = cache(parse_url)


def fetch(url: str, headers: dict[str, str], body: bytes | None, timeout_s: float) -> bytes:
    """POST the body, or GET. Reading stops past `MAX_REPLY_BYTES`. Raises ServerError."""
    deadline, data = time.monotonic() + timeout_s, bytearray()
    with opened(url, headers, body, timeout_s) as response:
        while len(data) <= MAX_REPLY_BYTES and (chunk := response.read1(2**16)):
            data += chunk
            if time.monotonic() > deadline:  # urllib3 times each read, not their sum
                raise ServerError("the reply never ends", fault="timeout")
    if not 200 <= response.status < 300:
        raise ServerError(data.decode(errors="replace"), response.status, response.headers)
    return bytes(data)


@contextmanager
def opened(
    url: str, headers: dict[str, str], body: bytes | None, timeout_s: float
) -> Iterator[urllib3.BaseHTTPResponse]:
    """The response, whatever its status, with its body still to be read. Raises ServerError."""
    method = "GET" if body is None else "POST"
    timeout = urllib3.Timeout(connect=min(timeout_s, CONNECT_TIMEOUT_S), read=timeout_s)
    try:
        with _connection(_parsed(url)) as pool:
            # A proxy that does not tunnel needs the whole address.
            target = url if pool.proxy and url.startswith("http:") else _parsed(url).request_uri
            options = {"redirect": False, "assert_same_host": False, "preload_content": False}
            response = pool.urlopen(method, target, body, headers, timeout=timeout, **options)
            with response:
                yield response
            response.release_conn()
    except (ConnectTimeoutError, ProxyError, SSLError) as error:  # the first includes a refusal
        raise ServerError(str(error.__cause__ or error), fault="unreachable") from error
    except urllib3.exceptions.TimeoutError as error:
        raise ServerError("timed out", fault="timeout") from error
    except HTTPError as error:
        raise ServerError(str(error)) from error


@contextmanager
def _connection(url: Url) -> Iterator[urllib3.HTTPConnectionPool]:
    """A pool of one connection, which no other call is using."""
    idle = _idle[url.scheme, url.netloc]
    try:
        pool, since = idle.pop()
    except IndexError:
        pool = _new_pool(url)
    else:
        if time.monotonic() - since > KEEP_ALIVE_S:
            pool.close()
            pool = _new_pool(url)
    try:
        yield pool
    finally:
        idle.append((pool, time.monotonic()))


def _new_pool(url: Url) -> urllib3.HTTPConnectionPool:
    tls = _certificates() if url.scheme == "https" else None
    if proxy := _proxy_for(url):
        login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
        manager: urllib3.PoolManager = urllib3.ProxyManager(
            proxy.url, proxy_headers=login, ssl_context=tls, retries=False
        )
    else:
        manager = urllib3.PoolManager(ssl_context=tls, retries=False)
    return manager.connection_from_url(url.url)


def _proxy_for(url: Url) -> Url | None:
    if url.host in _LOOPBACK:
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme or "") or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc or ""):
        return None
    parsed = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    if parsed.scheme not in ("http", "https"):
        raise BadInput(f"set HTTPS_PROXY to an HTTP proxy, or add {url.host} to NO_PROXY")
    return parsed


@cache
def _certificates() -> ssl.SSLContext:
    import certifi

    has_own = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=None if has_own else certifi.where())
