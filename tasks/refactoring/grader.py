"""Compares the agent's package with the plan's, by syntax tree. All or nothing."""

import os
from pathlib import Path

import harness_search as hs

from . import package
from .plan import Plan
from .syntax import Repository

_MAX_FILE_BYTES = 500_000


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    plan: Plan = outcome.state
    expected = package.files(plan, done=True)
    wanted = {path: text for path, text in expected.items() if path.endswith(".py")}
    try:
        found = Repository({path: _source(outcome.workspace, path) for path in wanted})
        faults = _faults(plan, found, Repository(wanted), list(wanted))
    except (hs.ToolError, SyntaxError, ImportError, RecursionError, MemoryError) as error:
        return hs.Score(0, {"files exist and parse": False}, str(error))
    faults["nothing left behind"] += [
        path
        for path in sorted(package.files(plan, done=False).keys() - expected.keys())
        if os.path.lexists(outcome.workspace / path)
    ]
    checks = {"files exist and parse": True} | {name: not at for name, at in faults.items()}
    feedback = "\n".join(f"{name}: {'; '.join(at[:5])}" for name, at in faults.items() if at)
    return hs.Score(all(checks.values()), checks, feedback)


def _source(workspace: Path, path: str) -> bytes:
    file = hs.Workspace.file(workspace, path)
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise hs.ToolError(f"{path} has grown past {_MAX_FILE_BYTES:,} bytes.")
    return file.read_bytes()


def _faults(
    plan: Plan, found: Repository, wanted: Repository, paths: list[str]
) -> dict[str, list[str]]:
    """For each check, the places where it fails."""
    public, home = f"{plan.package}/__init__.py", f"{plan.package}/{plan.home}.py"
    exported = found.exports(plan.package) == wanted.exports(plan.package)
    faults = {
        "definitions": [],
        "imports": found.broken_imports(),
        "public exports": [] if exported else [public],
        "callers": [],
        "test files": [],
        "unrelated code": [],
        "nothing left behind": [
            f"{plan.function} in {path}"
            for path in (home, public)
            if path in paths and plan.function in found.names(path) - wanted.names(path)
        ],
    }
    for path in paths:
        have, want = found.functions(path), wanted.functions(path)
        wrong = [name for name in want if have.get(name) != want[name]]
        faults[_check_for(path)] += [f"{name} in {path}" for name in wrong]
    return faults


def _check_for(path: str) -> str:
    if path.startswith("tests/"):
        return "test files"
    if path.endswith("/legacy.py"):
        return "unrelated code"
    return "definitions" if path.count("/") == 1 else "callers"
