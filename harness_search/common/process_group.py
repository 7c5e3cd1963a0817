"""Runs a command so that nothing it starts outlives it, or us."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

GRACE_S = 2.0
_SCRIPT = """
trap '' TERM  # before the fork, as the signal may come before the watcher first runs
(read _ <"/dev/fd/$1"; kill -s KILL 0) >/dev/null 2>&1 &
trap - TERM
shift
exec "$@"
"""
"""Kills the command's process group once our pipe closes, which it does even if we are killed."""


@contextmanager
def running(argv: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """The options are those of `subprocess.Popen`."""
    theirs, ours = os.pipe()
    watched = ["/bin/sh", "-c", _SCRIPT, "sh", str(theirs), *argv]
    with os.fdopen(theirs, "rb"), os.fdopen(ours, "wb") as pipe:
        process = subprocess.Popen(watched, pass_fds=[theirs], start_new_session=True, **options)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(GRACE_S)
            pipe.close()
            process.kill()
            process.wait()
