"""Carries a task to another process.

What a task's files define is sent by name, and the other side imports the files from the same
path. That repeats what their import does, and suits locks and connections, which cannot be
copied. The rest, such as closures and whatever `__main__` defines, is sent by value.
"""

import hashlib
import io
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from harness_search.common.errors import BadInput, describe
from harness_search.runs import task_files
from harness_search.task.task import Task
from harness_search.tools.toolset import Toolset
from harness_search.tools.workspace import sandbox_view

TASK_PACKAGE = "harness_search_task_"
"""How the loader's name for a task's folder begins."""
_BY_VALUE = (str, bytes, int, float, tuple, frozenset, type(None), type, ModuleType)

type Name = tuple[str, str, int | None]
"""A module, one of its variables, and for a tool within that, its position."""


@dataclass(frozen=True)
class TaskBundle:
    task: bytes
    packages: dict[str, str]
    """The folder of each package of task files."""
    import_paths: list[str]
    files: dict[str, str]
    """The content hash of each of the task's source files, and of its program's."""
    hidden: list[Path]
    working_folder: Path

    @classmethod
    def of(cls, task: Task) -> "TaskBundle":
        modules = [m for name, m in list(sys.modules.items()) if name.startswith(TASK_PACKAGE)]
        stream = io.BytesIO()
        try:
            # Cases go one by one, with their rollouts.
            _Packer(stream, modules).dump(replace(task, cases=(), teacher=None, reference=None))
        except (pickle.PicklingError, TypeError) as error:
            raise BadInput(
                f"cannot send {task.name} to the cluster ({describe(error)}); make that object in "
                "`setup`, or at the top level of a task file that is loaded by its path"
            ) from error
        packages = {m.__name__: m.__path__[0] for m in modules if "." not in m.__name__}
        files = (Path(m.__file__) for m in modules if "." in m.__name__ and m.__file__)
        own = {str(file): _hash(file) for file in files if file.is_relative_to(task.folder)}
        if isinstance(task.agent, list):
            program = task_files.sources(task_files.program_files(task.folder, task.agent))
            own |= {str(file): _hash(file) for file in program}
        paths = [path for path in packages.values() if path in sys.path]
        return cls(stream.getvalue(), packages, paths, own, sandbox_view.hidden(), Path.cwd())

    def open(self) -> Task:
        """Make this process like the one that packed the task, and unpack it."""
        for file, expected in self.files.items():
            if not Path(file).is_file() or _hash(Path(file)) != expected:
                raise BadInput(f"{file} is missing or differs; copy the task's files there")
        with suppress(OSError):  # it matters only to relative paths, which then fail by name
            os.chdir(self.working_folder)
        for folder in self.hidden:
            sandbox_view.hide(folder)
        for name, path in self.packages.items():
            package = module_from_spec(ModuleSpec(name, None, is_package=True))
            sys.modules.setdefault(name, package).__path__ = [path]
        sys.path += self.import_paths
        try:
            task: Task = _Unpacker(io.BytesIO(self.task)).load()
        except (ImportError, AttributeError, KeyError, OSError) as error:
            raise BadInput(
                f"the task does not load ({describe(error)}); install what it needs there"
            ) from error
        return task


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, modules: list[ModuleType]) -> None:
        super().__init__(stream)
        self._names: dict[int, Name] = {}
        self._read = {"__main__"}
        for module in modules:
            self._learn(module)

    def _learn(self, module: ModuleType | None) -> None:
        if module and module.__name__ not in self._read:
            self._read.add(module.__name__)
            self._names = {id(value): name for name, value in _named(module)} | self._names

    def persistent_id(self, value: object) -> Name | None:
        return self._names.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and "<" in value.__code__.co_qualname:
            # A closure is copied, but must share its module's variables, not take copies.
            self._learn(sys.modules.get(value.__globals__.get("__name__", "")))
        return super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: Name) -> object:
        return dict(_named(import_module(name[0])))[name]


def _named(module: ModuleType) -> Iterator[tuple[Name, object]]:
    for variable, value in vars(module).items():
        if not variable.startswith("__") and not isinstance(value, _BY_VALUE):
            yield (module.__name__, variable, None), value
        items = value.tools if isinstance(value, Task) else value
        for position, item in enumerate(items if isinstance(items, list | tuple) else ()):
            if isinstance(item, Toolset | partial | MethodType):
                yield (module.__name__, variable, position), item


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
