"""The files that a task needs at work: those that its code imports or names."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness_search.common.errors import BadInput, describe
from harness_search.deploy.export.task_code import own_names, without_measurement
from harness_search.deploy.export.task_paths import from_working_folder, patterns
from harness_search.task.task import Task

MAX_BYTES = 200_000_000
_NEVER = re.compile(
    r"\..*|__pycache__|runs|models\.toml|id_[a-z0-9]+sa|id_ed25519|.*\.(env|pem|key|p12|pfx)"
    r"|(.*[_-])?(secrets?|credentials?|tokens?)(\.(?!py$)\w+)?",
    re.I,
)


@dataclass
class TaskFiles:
    folder: Path
    withheld: list[Path]
    contents: dict[str, bytes] = field(default_factory=dict)
    """By path within the task's folder."""
    libraries: set[str] = field(default_factory=set)
    """Imported modules that are not in the folder."""
    own_names: set[str] = field(default_factory=set)
    """What the code takes from this package, such as `harness_search.MCP`."""
    left_out: set[str] = field(default_factory=set)
    included: list[Path] = field(default_factory=list)
    """What the user named."""
    _bytes: int = 0

    @classmethod
    def of(cls, task: Task, file: Path | None, include: Iterable[str]) -> "TaskFiles":
        paths = (one for one in (task.cases, task.teacher) if isinstance(one, str | os.PathLike))
        withheld = [(task.folder / str(path).partition("?")[0]).resolve() for path in paths]
        files = cls(file.parent if file else task.folder, withheld)
        if file:
            files._add(file)
        for name in include:
            path = files._within(files.folder / name)
            if path is None:
                raise BadInput(f"--include {name}: there is no such file inside {files.folder}")
            files.included.append(path)
            files._add(path)
        return files

    def is_included(self, name: str) -> bool:
        return any((self.folder / name).is_relative_to(path) for path in self.included)

    def _add(self, path: Path) -> None:
        name = path.relative_to(self.folder).as_posix()
        if not self._within(path) or self._is_private(path) or self._is_private(path.resolve()):
            self.left_out.update([name] if path.name != "__pycache__" else [])
        elif path.is_dir():
            for entry in sorted(path.iterdir()):
                self._add(entry)
        elif name not in self.contents:
            try:
                self._read(path, name)
            except (OSError, SyntaxError) as error:
                raise BadInput(f"cannot export {path}: {describe(error)}") from error

    def _is_private(self, path: Path) -> bool:
        parts = path.relative_to(self.folder).parts
        return path in self.withheld or any(map(_NEVER.fullmatch, parts))

    def _read(self, path: Path, name: str) -> None:
        self._bytes += path.stat().st_size
        if self._bytes > MAX_BYTES:
            raise BadInput(f"with {path} the task is over {MAX_BYTES:,} bytes; keep data elsewhere")
        self.contents[name] = path.read_bytes()
        if path.suffix == ".py":
            self.contents[name] = without_measurement(self.contents[name])
            module = ast.parse(self.contents[name])
            self.own_names.update(own_names(module))
            for text in from_working_folder(module):
                if any(os.path.isfile(root / text) for root in (Path(), self.folder)):  # noqa: PTH113
                    raise BadInput(
                        f"{name} looks for {text} in the working folder, where the exported "
                        "project will not have it; find it from __file__"
                    )
            for node in ast.walk(module):
                for named in filter(None, map(self._within, self._named(node, path.parent))):
                    self._add(named)

    def _named(self, node: ast.AST, here: Path) -> Iterator[Path]:
        for pattern in patterns(node):
            yield from sorted({*here.glob(pattern), *self.folder.glob(pattern)})
        match node:
            case ast.Constant(str(text)):
                yield from (here / text, self.folder / text)
            case ast.List([_, ast.Constant("-m"), ast.Constant(str(module)), *_]):  # a command
                yield from self._module(module, [here, self.folder])
            case ast.Import(names):
                for alias in names:
                    yield from self._module(alias.name, [here, self.folder])
            case ast.ImportFrom(module, names, level):
                roots = [here.joinpath(*[".."] * (level - 1))] if level else [here, self.folder]
                for alias in names:
                    dotted = ".".join(filter(None, [module, alias.name]))
                    yield from self._module(dotted, roots, may_be_library=not level)

    def _module(self, name: str, roots: list[Path], *, may_be_library: bool = True) -> list[Path]:
        parts = name.split(".")
        stems = [root.joinpath(*parts[: n + 1]) for root in roots for n in range(len(parts))]
        files = [file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py")]
        if may_be_library and not any(map(self._within, files)):
            self.libraries.add(parts[0])
        return files

    def _within(self, path: Path) -> Path | None:
        """The path, if it is something inside the folder, and no link that leads out."""
        path = Path(os.path.normpath(path))
        exists = os.path.exists(path)  # noqa: PTH110  (Path raises for text that is no path)
        inside = exists and all(self.folder in one.parents for one in (path, path.resolve()))
        return path if inside else None
