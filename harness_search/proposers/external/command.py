"""Runs `--proposer-command`, so that nothing it starts outlives it or the search."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

GRACE_S = 2.0


@contextmanager
def running(command: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, shell=True, cwd=folder, start_new_session=True) as process:
        # This kills the group once its input closes, which happens even if we are killed.
        reaper = ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0" 2>/dev/null', str(process.pid)]
        with subprocess.Popen(reaper, stdin=subprocess.PIPE, start_new_session=True):
            try:
                yield process
            finally:
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGTERM)
                    process.wait(GRACE_S)
