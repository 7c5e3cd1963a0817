"""Runs one shell command under bubblewrap, within limits."""

import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness_search.common.errors import BadInput, Outage, ToolError, one_line
from harness_search.tools.workspace.sandbox_view import ENVIRONMENT, ROOT, made_files, mounts

MB = 2**20
_MAX_COMMAND_BYTES = 100_000  # Linux takes 128 KiB in one argument
_MAX_PRINTED_BYTES = 64 * MB
_POLL_S = 0.1
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"),
    *("--hostname", "sandbox", "--new-session", "--die-with-parent"),
    "--as-pid-1",  # so bubblewrap returns only when every process inside is gone
)


@dataclass(frozen=True)
class SandboxLimits:
    timeout_s: float = 120.0
    memory_mb: int = 2048
    processes: int = 128
    file_mb: int = 256
    output_bytes: int = 16_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int | float) or not value > 0:
                raise BadInput(f"a workspace's {name} must be a positive number, not {value!r}")


@dataclass(frozen=True)
class Ran:
    exit_code: int
    output: str
    """Standard output and error together. The middle of a long one is left out."""
    stopped: str | None = None
    """The limit that ended the command, if one did."""


@cache
def unavailable() -> str | None:
    """Why commands cannot be isolated on this machine, if they cannot."""
    if not shutil.which("bwrap"):
        return (
            "a task with a shell needs bubblewrap, which runs on Linux; "
            "install it, as with `apt install bubblewrap`"
        )
    with tempfile.TemporaryDirectory() as folder:
        try:
            ran = _run(Path(folder), "python -S -c pass", SandboxLimits(), None, {})
        except Outage as error:
            return (
                f"{error}; install bubblewrap 0.5 or later and let it make user namespaces "
                "(see docs/workspace.md)"
            )
    if ran.exit_code:
        return f"Python does not start under bubblewrap ({one_line(ran.output)}); install it by uv"
    return None


def require() -> None:
    if reason := unavailable():
        raise BadInput(reason)


def run(
    workspace: Path,
    command: str,
    limits: SandboxLimits,
    *,
    scratch: Path | None = None,
    read_only: Mapping[str, Path] | None = None,
) -> Ran:
    """Run the command in /workspace. `scratch` is its /tmp; by default a new, empty folder."""
    require()
    if "\0" in command or len(command.encode()) > _MAX_COMMAND_BYTES:
        raise ToolError(f"A command has at most {_MAX_COMMAND_BYTES:,} bytes, none of them NUL.")
    return _run(workspace, command, limits, scratch, read_only or {})


def _run(
    workspace: Path,
    command: str,
    limits: SandboxLimits,
    scratch: Path | None,
    read_only: Mapping[str, Path],
) -> Ran:
    with ExitStack() as stack:
        scratch = scratch or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        descriptors = []

        def passed(text: str = "") -> int:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            os.pwrite(file.fileno(), text.encode(), 0)
            descriptors.append(file.fileno())
            return file.fileno()

        status = passed()
        arguments = [*_ISOLATION, "--json-status-fd", str(status), *mounts()]
        for target, text in made_files().items():
            arguments += ["--perms", "0555", "--file", str(passed(text)), target]
        for target, source in read_only.items():
            arguments += ["--ro-bind", str(source), target]
        for target, source in {ROOT: workspace, "/tmp": scratch}.items():
            source.chmod(source.stat().st_mode | 0o700)  # a command may have locked itself out
            arguments += ["--bind", str(source), target]
        # Nothing writable is held in memory, where it would escape the limit.
        arguments += ["--proc", "/proc", "--dev", "/dev", "--bind", str(scratch), "/dev/shm"]
        for target in ("/proc", "/dev", "/"):
            arguments += ["--remount-ro", target]
        process = subprocess.Popen(
            [
                shutil.which("bwrap") or "bwrap",
                *arguments,
                "--chdir",
                ROOT,
                *_shell(command, limits),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            env=ENVIRONMENT,
        )
        with process:
            try:
                output, stopped = _watch(process, status, limits)
            finally:
                _end(process, status)
        if not stopped and _reported(status, "exit-code") is None:
            raise Outage(f"bubblewrap could not start a sandbox ({one_line(output)})")
        return Ran(128 + signal.SIGKILL if stopped else process.returncode, output, stopped)


def _shell(command: str, limits: SandboxLimits) -> list[str]:
    # -u counts threads too. It only backs up `_exceeded`, since it does not bind root.
    rlimits = f"-c 0 -f {int(limits.file_mb * 1024)} -u {int(limits.processes * 16)}"
    first = f'ulimit {rlimits} 2>/dev/null; exec 3>&2 2>/dev/null; bash -c "$0" 2>&3 3>&-; exit'
    return ["/bin/bash", "-c", first, command]


def _watch(
    process: "subprocess.Popen[bytes]", status: int, limits: SandboxLimits
) -> tuple[str, str | None]:
    """Collect the output until the command ends or passes a limit."""
    assert process.stdout is not None
    pipe = select.poll()
    pipe.register(process.stdout, select.POLLIN)
    half = max(1, int(limits.output_bytes) // 2)
    kept, printed, stopped = bytearray(), 0, None
    started = checked = time.monotonic()
    while not stopped:
        if pipe.poll(_POLL_S * 1000):
            if not (chunk := os.read(process.stdout.fileno(), MB)):
                process.wait()  # bubblewrap holds the pipe open to its own end
                break
            printed += len(chunk)
            kept += chunk
            del kept[half:-half]
        now = time.monotonic()
        if now - started > limits.timeout_s:
            stopped = f"the time limit of {limits.timeout_s:g} s"
        elif printed > _MAX_PRINTED_BYTES:
            stopped = f"the output limit of {_MAX_PRINTED_BYTES // MB} MB"
        elif now - checked >= _POLL_S:
            checked, stopped = now, _exceeded(status, limits)
    if printed > len(kept):
        kept[half:half] = b"\n[... the middle of the output is left out ...]\n"
    return kept.decode(errors="replace"), stopped


def _exceeded(status: int, limits: SandboxLimits) -> str | None:
    """Sum over the sandbox's processes. An rlimit on address space would stop Chromium."""
    proc = Path(f"/proc/{_reported(status, 'child-pid')}/root/proc")
    try:
        if proc.samefile("/proc"):  # the sandbox is still being built
            return None
        members = [entry for entry in proc.iterdir() if entry.name.isdigit()]
    except OSError:
        return None
    if len(members) > limits.processes:
        return f"the limit of {limits.processes} processes"
    used_kb = 0
    for member in members:
        with suppress(OSError):
            lines = (member / "status").read_bytes().splitlines()
            own = (line for line in lines if line.startswith((b"RssAnon:", b"RssShmem:")))
            used_kb += sum(int(line.split()[1]) for line in own)
    if used_kb > limits.memory_mb * 1024:
        return f"the memory limit of {limits.memory_mb} MB"
    return None


def _end(process: "subprocess.Popen[bytes]", status: int) -> None:
    while process.poll() is None:
        if first := _reported(status, "child-pid"):
            with suppress(ProcessLookupError):
                os.kill(first, signal.SIGKILL)  # the kernel then kills the rest of its namespace
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_S)


def _reported(status: int, key: str) -> int | None:
    *complete, _ = os.pread(status, 4096, 0).split(b"\n")
    return next((report[key] for report in map(json.loads, complete) if key in report), None)
