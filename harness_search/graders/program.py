"""A grader in any language: JSON on standard input, a grade on standard output."""

import atexit
import hashlib
import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from harness_search.common.data import plain
from harness_search.common.environment import own_environment
from harness_search.common.errors import BadInput, one_line
from harness_search.graders.values import names
from harness_search.task.case import Case
from harness_search.task.score import Outcome, Score, as_score

INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TZ", "VIRTUAL_ENV", "JAVA_HOME")
"""The only variables that the program is given unasked, so that no key reaches it."""
_CALL_KEYS = ("name", "arguments", "result", "error")
_TAIL_BYTES = 1_000_000


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    timeout_s: float
    env: tuple[str, ...]
    files: tuple[str, ...]
    """Hashes of the files that `argv` names, so that a run notices an edited script."""
    folder: Path = field(repr=False)

    def __call__(self, case: Case, outcome: Outcome) -> Score:
        request = {
            "case": {key: getattr(case, key) for key in ("id", "input", "expected", "data")},
            "answer": outcome.answer,
            "calls": [{key: getattr(call, key) for key in _CALL_KEYS} for call in outcome.calls],
            "messages": outcome.messages,
            "skipped_user": outcome.skipped_user,
            "workspace": str(outcome.workspace),
        }
        # Files and not pipes: a child left running would hold a pipe open.
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(json.dumps(plain(request)).encode() + b"\n")
            stdin.seek(0)
            if status := self._run(stdin, stdout, stderr):
                said = (
                    one_line(_tail(stderr)[-250:]) or "to fail an answer, print 0 and exit with 0"
                )
                raise RuntimeError(f"{self.argv[0]} exited with status {status}: {said}")
            return _grade(_tail(stdout))

    def _run(self, stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes]) -> int:
        ours = own_environment()
        passed = {name: ours[name] for name in (*INHERITED, *self.env) if name in ours}
        try:
            # Not in the workspace, where the agent could have planted a file for it to load.
            process = subprocess.Popen(
                self.argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env=passed,
                start_new_session=True,
            )
        except OSError as error:
            raise BadInput(
                f"cannot start the grader {self.argv[0]!r} in {self.folder} ({error.strerror}); "
                'give the program and each argument apart, as in ["node", "grade.js"]'
            ) from error

        def kill() -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        atexit.register(kill)  # Ctrl-C does not unwind the thread that a grader runs on
        try:
            return process.wait(self.timeout_s)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{self.argv[0]} gave no grade in {self.timeout_s:g} s") from None
        finally:
            kill()
            process.wait()
            atexit.unregister(kill)


def command(
    argv: Sequence[str | os.PathLike[str]], *, timeout_s: float = 60, env: Sequence[str] = ()
) -> Command:
    """Run `argv`, with no shell, in the folder of the file that calls this.

    `env` names further variables to pass on.
    """
    if isinstance(argv, str) or not argv:
        raise BadInput('give the command as a list, as in command(["node", "grade.js"])')
    if not 0 < timeout_s < math.inf:
        raise BadInput("a command's timeout_s must be positive")
    caller = sys._getframe(1).f_globals.get("__file__")
    folder = Path(caller).resolve().parent if caller else Path.cwd()
    words = tuple(map(str, argv))
    files = tuple(filter(None, (_file_hash(folder / word) for word in words)))
    return Command(words, timeout_s, names(env), files, folder)


def _file_hash(path: Path) -> str | None:
    with suppress(OSError, ValueError):  # most words are no file
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return None


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return file.read().decode(errors="replace").strip()


def _grade(output: str) -> Score:
    """The whole output, or else its last line."""
    last_line = output.rpartition("\n")[2].strip()
    for text in (output, last_line):
        with suppress(ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            grade = json.loads(text.lower() if text in ("True", "False") else text)
            if isinstance(grade, dict) and "score" in grade:
                return Score(grade["score"], grade.get("checks") or {}, grade.get("feedback") or "")
            return as_score(grade)
    raise ValueError(
        f"the command printed {one_line(last_line, 80)!r}; print true, false, a number in 0..1, "
        'an object of checks, or {"score": ...}'
    )
