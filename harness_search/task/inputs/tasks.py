"""One loader for bundled tasks and users' own."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, module_from_spec, spec_from_file_location
from os import PathLike
from pathlib import Path
from typing import Any

from harness_search.common.data import digest
from harness_search.common.errors import BadInput, HarnessSearchError, describe
from harness_search.common.paths import BUNDLED, PACKAGE
from harness_search.task.inputs.step_task import as_step_task
from harness_search.task.task import AGENTS, Task

TASK_PACKAGE = "harness_search_task_"
DEFAULT_INSTRUCTIONS = "Answer the request. Reply with the answer alone."

_helpers: dict[Path, dict[str, tuple[Path, bytes]]] = {}
"""By a task's folder, the modules that it imported from there, with their files and source."""


def bundled_tasks() -> dict[str, Path]:
    return {file.parent.name: file for file in sorted(BUNDLED.glob("tasks/*/task.py"))}


def load_task(
    source: str | PathLike[str] | Task,
    *,
    instructions: str | None = None,
    case_seed: int | None = None,
    agent: str | None = None,
    **options: Any,
) -> Task:
    """Load a bundled name, a Python file or folder that defines `task`, or a cases file.

    Where `task` is a function that returns a Task, it is given the options, and `agent` too if
    it has a parameter of that name.
    """
    task = source if isinstance(source, Task) else _load(str(source), options, agent)
    if agent is not None and isinstance(source, Task):
        task = replace(task, agent=agent)
    if case_seed is not None:
        if not callable(task.cases):
            raise BadInput(f"the cases of {task.name} are not generated; leave out --case-seed")
        task = replace(task, case_seed=case_seed)
    task, logged_prompt = as_step_task(task)
    if instructions is None and task.instructions in ("", DEFAULT_INSTRUCTIONS):
        instructions = logged_prompt
    return task if instructions is None else replace(task, instructions=instructions)


def _load(source: str, options: dict[str, Any], agent: str | None) -> Task:
    path = Path(source if Path(source).exists() else source.partition("?")[0])  # `?sheet=May`
    file = path / "task.py" if path.is_dir() else path
    if not file.is_file() and source in bundled_tasks():
        file = bundled_tasks()[source]
    if not file.is_file() and not source.startswith("hf://"):
        raise BadInput(
            f"there is no file {file}; name a cases file, a Python file or folder that defines "
            f"`task`, or a bundled task ({', '.join(bundled_tasks())})"
        )
    if file.suffix == ".py":
        return _from_python(file.resolve(), options, agent)
    if options:
        raise BadInput(f"{source} is a cases file, which takes no task options")
    task = Task(DEFAULT_INSTRUCTIONS, source, name=path.stem, folder=Path.cwd())
    return task if agent is None else replace(task, agent=agent)


def _from_python(file: Path, options: dict[str, Any], agent: str | None) -> Task:
    try:
        task = getattr(import_file(file), "task", None)
        if callable(task):
            known = inspect.signature(task).parameters
            if unknown := options.keys() - known.keys():
                raise BadInput(f"{file} has no option {min(unknown)!r}; it has {list(known)}")
            if agent is not None and "agent" in known:
                options = options | {"agent": agent}
                agent = agent if agent in AGENTS else None
            task = task(**options)
        elif options:
            raise BadInput(f"{file} takes no task options")
    except HarnessSearchError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise BadInput(f"fix {file}{''.join(lines[-1:])}: {describe(error)}") from error
    if not isinstance(task, Task):
        raise BadInput(f"{file} defines no task; add `task = hs.Task(...)`")
    if agent is not None:
        task = replace(task, agent=agent)
    name = file.parent.name if file.stem == "task" else file.stem
    return replace(task, name=name) if task.name == "task" else task


def import_file(file: Path) -> Any:
    """Import the file within a package of its folder, so that two tasks' modules never clash."""
    package = f"{TASK_PACKAGE}{digest(str(file.parent))[:12]}"
    if package not in sys.modules:
        sys.modules[package] = module_from_spec(ModuleSpec(package, None, is_package=True))
        sys.modules[package].__path__ = [str(file.parent)]
        if file not in bundled_tasks().values():
            sys.path.append(str(file.parent))  # `import helpers` works as in a script
    name = f"{package}.{file.stem.replace('.', '_')}"
    spec = spec_from_file_location(name, file)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    # From the source each time: bytecode misses an edit made within the same second.
    with _current_helpers(file.parent):
        exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), module.__dict__)
    return module


@contextmanager
def _current_helpers(folder: Path) -> Iterator[None]:
    """Once one has been edited, all are imported again: scores are filed under today's source."""
    known = _helpers.setdefault(folder, {})
    if any(not file.is_file() or file.read_bytes() != old for file, old in known.values()):
        while known:
            name, (file, _) = known.popitem()
            sys.modules.pop(name, None)
            parent, _, child = name.rpartition(".")
            if parent in sys.modules:
                vars(sys.modules[parent]).pop(child, None)
            Path(cache_from_source(str(file))).unlink(missing_ok=True)
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if folder in file.parents and _is_helper(file):
                known[name] = file, file.read_bytes()


def _is_helper(file: Path) -> bool:
    return "site-packages" not in file.parts and PACKAGE not in file.parents
