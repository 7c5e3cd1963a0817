"""Hashes of a task's parts, for the registry's evidence and to tell a resume what to run again.

They err towards changing. No stored score is trusted on them alone: see `recheck.py`.
"""

import inspect
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import make_dataclass
from functools import partial
from pathlib import Path
from types import CodeType

from pydantic import BaseModel

from harness_search.common.data import digest, plain
from harness_search.common.environment import own_environment
from harness_search.common.errors import BadInput
from harness_search.models.model import MODELS_FILE, resolve_model
from harness_search.runs import task_files
from harness_search.task.case import Case
from harness_search.task.inputs.prefix import Prefix
from harness_search.task.task import Task

CODE = ("tools", "grader")
"""The parts that a run may change: their rollouts are then run again from the cached replies."""
_SHELL = re.compile(r"PATH|PYTHONPATH|HOME|USER|LOGNAME|PWD|SHELL|TERM|LANG|TMPDIR|_")
_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
_HashedCase = make_dataclass("_HashedCase", ["id", "input", "expected", "data", "split", "group"])
"""A case without messages, in the form whose hash stored runs hold."""


def fingerprint(task: Task, cases: Sequence[Case]) -> dict[str, str]:
    added = [part for part in (task.user, task.output, task.has_program and task.agent) if part]
    tools, grader = _Code(task, [*task.tools, task.setup, *added]), _Code(task, [task.grade])
    users = [_named_models(task, tools.texts)] if task.user else []
    shared = _SharedHashes()
    specs = [(spec.as_function(), spec.side_effects) for spec in task.specs.values()]
    return {
        "instructions": digest(task.instructions, task.max_steps, *[task.max_turns] * len(users)),
        "agent": "program" if task.has_program else str(task.agent),  # its code counts as tools
        "cases": digest([_case_hash(case, shared) for case in cases]),
        # `digest` reads an array or a table as it prints, and that leaves out its middle.
        "columns": digest([digest(_whole(c.data)) for c in cases if c.data and not c.messages]),
        "tools": digest(specs, tools.hash, *users),
        "grader": digest(grader.hash, grader.grades, _named_models(task, grader.texts)),
    }


class _SharedHashes:
    """The steps of a conversation share its messages and columns, so each is hashed once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, str]] = {}  # kept alive, so that no id is used twice

    def of(self, value: object) -> str:
        if id(value) not in self._known:
            self._known[id(value)] = value, digest(_whole({"": value}))
        return self._known[id(value)][1]


def _case_hash(case: Case, shared: _SharedHashes) -> str:
    if messages := case.messages:
        history = messages.digest if isinstance(messages, Prefix) else [*map(shared.of, messages)]
        data = {str(name): shared.of(value) for name, value in case.data.items()}
        return digest(case.id, case.expected, data, case.split, case.group, history, case.step_kind)
    return digest(
        _HashedCase(case.id, case.input, case.expected, case.data, case.split, case.group)
    )


def _whole(data: Mapping[str, object]) -> object:
    def written(value: object) -> object:
        return digest(value) if isinstance(value, set | frozenset) else plain(value)

    return json.loads(json.dumps(dict(data), default=written, skipkeys=True))


def _source_file(function: object) -> Path | None:
    """None for a function that was typed at a prompt or in a notebook."""
    code = getattr(function, "__code__", None)
    return file.resolve() if code and (file := Path(code.co_filename)).is_file() else None


class _Code:
    """Some of a task's callables: their files, the arguments that they were made with, and the
    environment variables that they name."""

    def __init__(self, task: Task, callables: Sequence[object]) -> None:
        self._seen: dict[int, object] = {}
        self._files: set[Path] = set()
        self._output = task.output
        # A key that was read from the environment may be rotated.
        self._secrets = {value for name, value in own_environment().items() if _SECRET.search(name)}
        if any(one is not None for one in callables):
            self._files.add(task.folder / "task.py")  # it may name an MCP server's script
        arguments = [part for one in callables for part in self._arguments(one)]
        for command in (one for one in callables if isinstance(one, list)):
            arguments += command
            self._files.update(task_files.program_files(task.folder, command))
        sources = task_files.sources(self._files)
        given = {part for part in arguments if isinstance(part, str)}
        self.texts = given.union(*(source.texts for source in sources.values()))
        data = set(task_files.data_files(task.folder.resolve(), given))
        for file, source in sources.items():
            data.update(task_files.data_files(file.parent, source.texts))
        if isinstance(task.cases, str | Path):  # cases are compared by their content
            data.discard((task.folder / str(task.cases).partition("?")[0]).resolve())
        data = {file for file in data - sources.keys() if file.name != MODELS_FILE}
        self.grades = sorted(source.grade for source in sources.values())
        codes = sorted(source.code for source in sources.values())
        named = (name for name in self.texts & set(os.environ) if not _SHELL.fullmatch(name))
        settings = {name: os.environ[name] for name in named if not _SECRET.search(name)}
        self.hash = digest(arguments, codes, settings, sorted(map(task_files.content_hash, data)))

    def _arguments(self, value: object) -> Iterator[object]:
        if isinstance(value, str | Path):
            yield "" if value in self._secrets else str(value)
        elif isinstance(value, int | float | None):
            yield value
        elif isinstance(value, bytes | re.Pattern):
            yield repr(getattr(value, "pattern", value))
        elif isinstance(value, frozenset):
            yield digest(sorted(digest(list(self._arguments(part))) for part in value))
        elif isinstance(value, tuple | CodeType) or id(value) not in self._seen:
            self._seen[id(value)] = value  # kept alive, or a later object could take its id
            for part in self._parts(value):
                yield from self._arguments(part)

    def _parts(self, value: object) -> Sequence[object]:
        """Lists and dictionaries that a function holds are left out, since tools change them."""
        if isinstance(value, tuple):
            return value
        if isinstance(value, CodeType):
            return [value.co_code, *value.co_consts, " ".join(value.co_names).encode()]
        if isinstance(value, partial):
            return [value.func, value.args, tuple(value.keywords.items())]
        if inspect.ismethod(value):
            return [value.__func__]
        if inspect.isfunction(value):
            return self._function_parts(value)
        if value is self._output and self._output:
            return self._output_parts(self._output)
        if type(value).__module__.startswith("harness_search."):  # ready graders and toolsets
            settings = getattr(value, "__dict__", {}).items()
            return [type(value).__name__, *(_frozen(v) for k, v in settings if k[0] != "_")]
        return [type(value).__call__] if callable(value) else []

    def _output_parts(self, output: type[BaseModel]) -> Sequence[object]:
        """Its validators are in its file."""
        if file := getattr(sys.modules.get(output.__module__), "__file__", None):
            self._files.add(Path(file))
        return [digest(output.model_json_schema())]

    def _function_parts(self, function: object) -> Sequence[object]:
        assert inspect.isfunction(function)
        held = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                held.append(cell.cell_contents)
        if (file := _source_file(function)) is None:
            held += map(function.__globals__.get, function.__code__.co_names)
        elif task_files.is_own(file):
            self._files.add(file)
        else:
            return [function.__qualname__, *held]
        return [function.__code__, *held]


def _frozen(setting: object) -> object:
    if isinstance(setting, Mapping):
        return tuple(map(_frozen, setting.items()))
    return tuple(map(_frozen, setting)) if isinstance(setting, list | tuple) else setting


def _named_models(task: Task, texts: set[str]) -> list[object]:
    """The entries of `models.toml` that these texts name, such as a judge's."""
    files = [
        file for folder in (Path.cwd(), task.folder) if (file := folder / MODELS_FILE).is_file()
    ]
    listed = "".join(file.read_text(encoding="utf-8", errors="replace") for file in files)
    entries: list[object] = []
    for name in sorted(text for text in texts if text and text in listed):
        with suppress(BadInput):  # it is reported when the judge is asked
            model = resolve_model(name, folder=task.folder)
            if model.name != name or model.base_url or model.settings:
                entries.append([name, model.name, model.base_url, model.settings])
    return entries
