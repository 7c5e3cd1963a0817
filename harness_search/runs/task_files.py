"""Finds a task's own files by reading its source: the modules it imports and the files it names."""

import ast
import hashlib
import re
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice, pairwise
from pathlib import Path

from harness_search.common.data import digest
from harness_search.common.paths import PACKAGE

MAX_FILES = 2000
"""Of one folder or pattern."""
MAX_HASHED_BYTES = 50_000_000
"""A larger file is known by its size and the time of its last change."""

_STDLIB = Path(sysconfig.get_path("stdlib")).resolve()
_WRITERS = {"write_text", "write_bytes", "touch", "mkdir", "makedirs", "connect", "FileHandler"}
SCRIPTS = {".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".php", ".go", ".java", ".sh"}
_WRITE_MODE = re.compile(r"[wax][bt]?\+?")
_RUN_CALL = re.compile(r"(hs|harness_search)\.(evaluate|optimize|experiment|report)")


@dataclass(frozen=True)
class PythonFile:
    code: str
    """A hash that comments and layout do not change. It leaves out `Task(grade=...)`."""
    grade: str
    """That argument, on which the tools do not depend."""
    imports: tuple[tuple[int, str], ...]
    """Each with its number of leading dots."""
    texts: frozenset[str]
    """Its string literals, except those that name a file which it writes."""


def is_own(file: Path) -> bool:
    """It belongs to neither Python nor this package. Bundled tasks count as a user's."""
    ours = file.is_relative_to(PACKAGE) and "_bundled" not in file.parts
    return not (ours or (file.is_relative_to(_STDLIB) and not _is_installed(file)))


def sources(files: Iterable[Path]) -> dict[Path, PythonFile]:
    """These files, and the user's own modules that they import at any depth."""
    found: dict[Path, PythonFile] = {}
    pending = list(files)
    while pending:
        if (file := pending.pop().resolve()) in found:
            continue
        with suppress(OSError):
            found[file] = source = _parse(file.read_bytes())
            for level, name in source.imports:
                pending += _imported(file, level, name)
            for text in source.texts:  # such as `import_module("rules")` or "python check.py"
                words = [word for word in text.split() if word.endswith(".py")]
                names = [f"{text}.py"] if text.isidentifier() else words
                pending += [one for name in names if _is_file(one := file.parent / name)]
    return found


def program_files(folder: Path, command: Sequence[str]) -> Iterator[Path]:
    """The source files that a command starts from. Only Python's imports can be followed, so a
    script in another language stands for all files of its kind in and below its folder."""
    for before, word in pairwise(["", *command]):
        if before == "-m":
            yield from _imported(folder / "task.py", 0, f"{word}.__main__")
        elif _is_file(file := folder / word) and file.suffix == ".py":
            yield file
        elif _is_file(file) and file.suffix in SCRIPTS:
            alike = (one for one in files_below(file.parent) if one.suffix in SCRIPTS)
            yield from islice(alike, MAX_FILES)


def data_files(folder: Path, texts: Iterable[str]) -> Iterator[Path]:
    """What these texts, or their words, name: files, folders below `folder`, and patterns."""
    for name in {word for text in texts for word in (text, *text.split()[:20])}:
        with suppress(OSError, ValueError, NotImplementedError):  # most texts are no path
            path = (folder / name).resolve()
            if path.is_file():
                yield path
            elif path.is_dir() and folder in path.parents:
                yield from islice(files_below(path), MAX_FILES)
            elif re.fullmatch(r"[\w/-]*\*[\w-]*\.\w+", name):
                yield from islice(filter(Path.is_file, sorted(folder.glob(name))), MAX_FILES)


def content_hash(file: Path) -> str:
    try:
        if (stat := file.stat()).st_size > MAX_HASHED_BYTES:
            return digest(stat.st_size, stat.st_mtime_ns)
        return hashlib.sha256(file.read_bytes() if stat.st_size else b"").hexdigest()
    except OSError:
        return "unreadable"


def files_below(folder: Path) -> Iterator[Path]:
    """Without hidden folders, caches, installed packages, and the folders of runs."""
    for parent, folders, files in folder.walk():
        if {"journal.sqlite", "lock", "pyvenv.cfg"} & set(files):
            folders.clear()
            continue
        folders[:] = sorted(
            name for name in folders if not name.startswith((".", "__", "node_modules"))
        )
        yield from filter(Path.is_file, (parent / name for name in sorted(files)))


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name that is too long
        return False


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _imported(file: Path, level: int, name: str) -> Iterator[Path]:
    """The module's file, and those of the packages above it."""
    parts = name.split(".")
    roots = [file.parents[min(max(level - 1, 0), len(file.parents) - 1)]]
    if not level:
        with suppress(ImportError, ValueError):
            if spec := find_spec(parts[0]):
                places = spec.submodule_search_locations or [str(spec.origin)] * spec.has_location
                paths = (Path(place).resolve() for place in places)
                roots += [path.parent for path in paths if is_own(path) and not _is_installed(path)]
    for root in roots:
        for depth in range(1, len(parts) + 1):
            path = root.joinpath(*parts[:depth])
            modules = path.parent / f"{path.name}.py", path / "__init__.py"
            yield from (module for module in modules if _is_file(module) and is_own(module))


@lru_cache(256)
def _parse(text: bytes) -> PythonFile:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return PythonFile(hashlib.sha256(text).hexdigest(), "", (), frozenset())
    imports: list[tuple[int, str]] = []
    calls: list[ast.Call] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            imports += [(node.level, prefix + alias.name) for alias in node.names]
        elif isinstance(node, ast.Call):
            calls.append(node)
    for call in calls:
        if _RUN_CALL.fullmatch(_name(call)):
            call.keywords = []  # a script's models, limits and folders are not the task
    texts = _texts([tree]) - _written(tree)
    grades = [_take_grade(call) for call in calls if _name(call).rpartition(".")[2] == "Task"]
    return PythonFile(digest(ast.dump(tree)), digest(grades), tuple(imports), frozenset(texts))


def _name(call: ast.Call) -> str:
    if isinstance(call.func, ast.Attribute):
        return f"{getattr(call.func.value, 'id', '')}.{call.func.attr}"
    return getattr(call.func, "id", "")


def _take_grade(task: ast.Call) -> list[str]:
    """Remove the grader from the call, and literal instructions, which are compared as text."""
    named = [one.value for one in task.keywords if one.arg == "instructions"]
    for instructions in [*task.args[:1], *named]:
        if isinstance(instructions, ast.Constant):
            instructions.value = ""
    grades = [ast.dump(one) for one in task.keywords if one.arg == "grade"]
    task.keywords = [one for one in task.keywords if one.arg != "grade"]
    return grades


def _texts(nodes: Iterable[ast.AST]) -> set[str]:
    parts = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant))
    return {part.value for part in parts if isinstance(part.value, str) and len(part.value) < 300}


def _written(tree: ast.AST) -> set[str]:
    """The names of logs and databases, which change with every run."""
    targets: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            name = _name(node).rpartition(".")[2]
            modes = _texts([*node.args, *node.keywords]) if name == "open" else set()
            if name in _WRITERS or any(map(_WRITE_MODE.fullmatch, modes)):
                targets += [node.func, *node.args[:1]]
    names = {part.id for node in targets for part in ast.walk(node) if isinstance(part, ast.Name)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) in names:
            targets.append(node.value)
    return _texts(targets)
