"""The commands that made the stored runs. The tests repeat them."""

import io
import json
import shlex
import signal
from contextlib import redirect_stdout
from unittest.mock import patch

from harness_search.cli import main

RUNS = {
    "search": "search mine --model small --meta-model frontier --baseline frontier --limit 6",
    "external": "search mine --model small --proposer external --limit 4",
    "fallback": "eval mine --harness fitted --model small --fallback frontier --limit 6",
    "stopped": "eval mine --model small --limit 4 --workers 1",
    "experiment": "experiment refunds.toml --budget-usd 50",
}
EVERY_PART = "run mine 'My money back for A104, please.' --harness every-part --model small"
REGISTRY = "--registry versions.sqlite"
LISTINGS = ("status", "reports", "lessons", "log", "set", "show 2", "show 3")


def run(command, status=0):
    """Gives what the command prints with --json."""
    with redirect_stdout(io.StringIO()) as printed, patch.object(signal, "signal"):
        ended = main([*shlex.split(command), "--json"])
    assert ended == status, (command, printed.getvalue())
    return json.loads(printed.getvalue())


def repeat(name, status=0):
    return run(f"{RUNS[name]} --run-dir runs/{name}", status)
