"""Reads an HTTP reply line by line, for a stream that is relayed."""

from collections.abc import Generator

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError, SSLError

from harness_search.models.failures import ServerError
from harness_search.models.wire import connections

MAX_REPLY_BYTES = 64 * 2**20


def post_lines(
    url: str, headers: dict[str, str], body: bytes, timeout_s: float
) -> Generator[bytes]:
    """Each line of the reply, as soon as it is whole. Raises ServerError."""
    connect_s = min(timeout_s, connections.CONNECT_TIMEOUT_S)
    timeout, parsed = urllib3.Timeout(connect=connect_s, read=timeout_s), connections._parsed(url)
    options = {"redirect": False, "assert_same_host": False, "preload_content": False}
    try:
        with connections._connection(parsed) as pool:
            target = url if pool.proxy and url.startswith("http:") else parsed.request_uri
            with pool.urlopen("POST", target, body, headers, timeout=timeout, **options) as reply:
                if not 200 <= reply.status < 300:
                    text = reply.read(2**16).decode(errors="replace")
                    raise ServerError(text, reply.status, reply.headers)
                rest, size = b"", 0
                while chunk := reply.read1(2**16):
                    if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                        raise ServerError("the reply never ends")
                    *lines, rest = (rest + chunk).split(b"\n")
                    yield from (line + b"\n" for line in lines)
                yield rest
            reply.release_conn()
    except (ConnectTimeoutError, ProxyError, SSLError) as error:
        raise ServerError(str(error.__cause__ or error), fault="unreachable") from error
    except urllib3.exceptions.TimeoutError as error:
        raise ServerError("timed out", fault="timeout") from error
    except HTTPError as error:
        raise ServerError(str(error)) from error
