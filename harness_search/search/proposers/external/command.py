"""Runs `--proposer-command`, so that nothing it starts outlives it or the search."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

GRACE_S = 2.0
_SCRIPT = """
(trap '' TERM; read _ <"/dev/fd/$1"; kill -s KILL 0) >/dev/null 2>&1 &
exec /bin/sh -c "$2"
"""
"""Kills the command's process group once our pipe closes, which it does even if we are killed."""


@contextmanager
def running(command: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    theirs, ours = os.pipe()
    argv = ["/bin/sh", "-c", _SCRIPT, "sh", str(theirs), command]
    with os.fdopen(theirs, "rb"), os.fdopen(ours, "wb") as pipe:
        process = subprocess.Popen(argv, cwd=folder, pass_fds=[theirs], start_new_session=True)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(GRACE_S)
            pipe.close()
            process.kill()
            process.wait()
