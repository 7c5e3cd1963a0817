"""Apply a described change across the files of a Python package."""

import random
import shlex
from pathlib import Path
from typing import Any

import harness_search as hs

from . import package
from .grader import grade
from .plan import KINDS, Plan
from .refactorbench import Checkout

INSTRUCTIONS = (
    "You are a software engineer. Carry out the requested refactoring on the repository in "
    "/workspace, using the terminal and the file editor."
)


def task(refactorbench: str | Path | None = None) -> hs.Task:
    """With `refactorbench`, the path of a checkout, the cases are that benchmark's own."""
    if refactorbench is None:
        return hs.Task(INSTRUCTIONS, cases, [hs.Workspace()], grade, setup=setup, reference=solve)
    checkout = Checkout(refactorbench)

    def real_cases(seed: int) -> list[dict[str, Any]]:
        rows = [{"id": name, "input": p.request} for name, p in checkout.problems.items()]
        random.Random(f"refactorbench {seed}").shuffle(rows)
        return _split_by_position(rows)

    tools = [hs.Workspace(hidden=[checkout.root])]
    return hs.Task(INSTRUCTIONS, real_cases, tools, checkout.grade, setup=checkout.setup)


def cases(seed: int) -> list[dict[str, Any]]:
    plans = (Plan.draw(f"{seed}-{number}", KINDS[number % len(KINDS)]) for number in range(100))
    return _split_by_position(
        [
            {"id": f"refactoring-{n:03}", "input": p.request(), "kind": p.kind, "seed": p.seed}
            for n, p in enumerate(plans)
        ]
    )


def _split_by_position(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    fifths = ("train", "val", "test", "test", "test")
    return [row | {"split": fifths[5 * number // len(rows)]} for number, row in enumerate(rows)]


def setup(case: hs.Case, workspace: Path) -> Plan:
    plan = Plan.draw(case.data["seed"], case.data["kind"])
    for path, text in package.files(plan, done=False).items():
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(text)
    return plan


def solve(request: str, call: hs.CallTool) -> str:
    script = Path(__file__).with_name("refactor.py").read_text()
    return str(call("terminal", command=shlex.join(["python", "-c", script, request])))
