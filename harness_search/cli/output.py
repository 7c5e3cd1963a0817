"""Where a verb's result, its progress and its errors go."""

import json
import os
import shlex
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass

from rich.console import Console, RenderableType
from rich.text import Text

from harness_search.cli.next_command import Next
from harness_search.common.data import Json
from harness_search.common.errors import HarnessSearchError, Interrupted


@dataclass(frozen=True)
class Output:
    data: Json
    shown: Sequence[RenderableType]
    failed: bool = False
    error: HarnessSearchError | None = None
    """For a result that is shown although its run did not finish."""
    next: Sequence[Next] = ()


def console(*, stderr: bool = False) -> Console:
    """Text from users and models is never read as markup."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 120
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def line(text: str, style: str = "") -> Text:
    """A line that no control character can rewrite."""
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text), style)


def execute(run: Callable[[Namespace], Output], args: Namespace, *, says_next: bool) -> int:
    error: HarnessSearchError | Interrupted | None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _stdout_to_stderr():
            output = run(args)
        error = output.error
    except (HarnessSearchError, KeyboardInterrupt) as stop:
        output = Output({}, [])
        error = stop if isinstance(stop, HarnessSearchError | Interrupted) else Interrupted()
    for part in output.shown:
        console(stderr=args.json).print(part, soft_wrap=isinstance(part, Text))
    data = output.data
    if error is not None:
        message = f"error: {error}{_how_to_resume(error)}"
        print(line(" ".join(message.split())).plain, file=sys.stderr)
        data |= {"ok": False, "error": message.removeprefix("error: ")}
        data |= {"spent_usd": error.spent_usd, "run_dir": error.run_dir}
    if args.json:
        print(json.dumps(data))
    elif says_next and error is None and not output.failed:
        for step in output.next:  # not on standard output, which a script may be reading
            print(line(f"\nTo {step.purpose}:\n  {step.command}").plain, file=sys.stderr)
    return 130 if isinstance(error, Interrupted) else int(error is not None or output.failed)


def _how_to_resume(error: HarnessSearchError | Interrupted) -> str:
    """Nothing if the error's own remedy says which folder to use."""
    if not error.run_dir or "--run-dir" in str(error):
        return ""
    stop = "" if str(error).endswith("?") else "."
    return f"{stop} To resume, repeat the command with --run-dir {shlex.quote(error.run_dir)}"


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """So that what a tool or its child process prints cannot spoil the result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
