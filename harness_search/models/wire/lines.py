"""Reads an HTTP reply line by line, for a stream that is relayed."""

from collections.abc import Generator

from harness_search.models.failures import ServerError
from harness_search.models.wire.connections import opened

MAX_REPLY_BYTES = 64 * 2**20


def post_lines(
    url: str, headers: dict[str, str], body: bytes, timeout_s: float
) -> Generator[bytes]:
    """Each line of the reply, as soon as it is whole. Raises ServerError."""
    with opened(url, headers, body, timeout_s) as reply:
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
