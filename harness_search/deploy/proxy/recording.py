"""The log of `--record`: a line for each reply, which `search` reads."""

import json
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from harness_search.agents.client_apis.protocol import ClientReply, ClientRequest
from harness_search.common.errors import BadInput, describe
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.models.exchange import Reply

_LINE_START = b'{"version": 1, "id": '
_BLOCK_BYTES = 2**16


class Recording:
    """A line goes to the system in one write, before the client has the end of its reply."""

    def __init__(self, path: Path, secrets: Sequence[str | None]) -> None:
        self._secrets = [*secrets, *secrets_in_environment()]
        self._lock, self._may_be_torn = threading.Lock(), False
        try:
            if path.exists() and not path.is_file():
                raise BadInput(f"{path} is not a file; give --record a name such as logs.jsonl")
            path.parent.mkdir(parents=True, exist_ok=True)
            with ExitStack() as on_error:
                self._file = on_error.enter_context(open(path, "a+b", 0, opener=_private))
                self._file.seek(0)
                if not _LINE_START.startswith(self._file.read(len(_LINE_START))):
                    raise BadInput(f"{path} is not a log of --record; name a new file")
                path.chmod(0o600)
                self._end_last_line()
                on_error.pop_all()
        except OSError as error:
            raise BadInput(f"cannot record to {path} ({describe(error)}); name another") from error

    def add(
        self,
        request_id: str,
        request: ClientRequest,
        reply: Reply | ClientReply,
        model: str,
        keys: Sequence[str],
        is_harnessed: bool = False,
    ) -> None:
        """`keys` are the client's own."""
        entry = {"version": 1, "id": request_id, "messages": [*request.messages, reply.message]}
        entry |= {"tools": request.tools, "model": model}
        entry |= {"cut_off": True} if reply.cut_off else {}
        entry |= {"harnessed": True} if is_harnessed else {}
        line = f"{redact(json.dumps(entry), [*self._secrets, *keys])}\n".encode()
        with self._lock:
            if self._may_be_torn:
                self._end_last_line()
            self._may_be_torn = self._file.write(line) != len(line)
            if self._may_be_torn:
                raise OSError("the disk is full")

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _end_last_line(self) -> None:
        """Drop the part of a line that a kill or a full disk has left."""
        at, tail = self._file.seek(0, os.SEEK_END), b""
        while at and b"\n" not in tail[:_BLOCK_BYTES]:
            end, at = at, self._file.seek(max(0, at - _BLOCK_BYTES))
            tail = self._file.read(end - at) + tail
        if last := tail.rpartition(b"\n")[2]:
            try:
                json.loads(last)
                self._file.write(b"\n")
            except ValueError:
                self._file.truncate(at + len(tail) - len(last))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
