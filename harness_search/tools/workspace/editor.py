"""The file editor. It runs on the host, so every path goes through `locate`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Literal

from harness_search.common.errors import ToolError, one_line
from harness_search.tools.workspace.sandbox_view import ROOT

VIEW_LIMIT = 16_000
MAX_FILE_BYTES = 10_000_000
_MAX_LINKS = 40
_MAX_PATH = 1024
_CONTEXT_LINES = 3


def locate(workspace: Path, path: str) -> Path:
    """The host's path for one in the sandbox, following links as the sandbox would."""
    if len(path) > _MAX_PATH or "\0" in path:
        raise ToolError(f"A path has at most {_MAX_PATH} characters, none of them NUL.")
    here, pending, links = PurePosixPath(ROOT), list(PurePosixPath(path).parts), 0
    while pending:
        part = pending.pop(0)
        here = here.parent if part == ".." else here / part
        if here.is_relative_to(ROOT) and (link := workspace / here.relative_to(ROOT)).is_symlink():
            if (links := links + 1) > _MAX_LINKS:
                raise ToolError(f"{path} goes through too many links.")
            here, pending = here.parent, [*link.readlink().parts, *pending]
    if not here.is_relative_to(ROOT):
        raise ToolError(f"{path} is outside {ROOT}.")
    return workspace / here.relative_to(ROOT)


def regular_file(workspace: Path, path: str) -> Path:
    with _in_agents_words(path):
        file = locate(workspace, path)
        if not file.is_file():
            fault = "is not a regular file" if file.exists() else "does not exist"
            raise ToolError(f"{path} {fault}.")
        file.open("rb").close()  # fails here, with no host path, if it is unreadable
        return file


def file_editor(
    workspace: Path,
    command: Literal["view", "create", "str_replace", "insert"],
    path: str,
    file_text: str | None = None,
    old_str: str | None = None,
    new_str: str | None = None,
    insert_line: int | None = None,
    view_range: list[int] | None = None,
) -> str:
    """View a text file or a folder, or create or edit a file, in /workspace.

    Args:
        path: Absolute, or relative to /workspace.
        file_text: For create: the whole content.
        old_str: For str_replace: exact text that occurs once in the file.
        new_str: For str_replace: the replacement. For insert: the lines to add.
        insert_line: For insert: the line to add them after; 0 is the top.
        view_range: For view: first and last line, from 1; -1 is the end.
    """
    with _in_agents_words(path):
        target = locate(workspace, path)
        if command == "view" and target.is_dir():
            return _clipped("\n".join(_listing(target, workspace, 2)), "View a subfolder.")
        if command == "create":
            content = _given(file_text, "file_text").encode()
            if target.exists():
                regular_file(workspace, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            _write(target, content)
            return f"Wrote {path}."
        text = _read(regular_file(workspace, path), path)
        if command == "view":
            return _view(text, view_range)
        if command == "insert":
            added = _given(new_str, "new_str")
            before, added, after = _insertion(text, _given(insert_line, "insert_line"), added)
        else:
            before, added, after = _replacement(text, _given(old_str, "old_str"), new_str or "")
        _write(target, (before + added + after).encode())
        first = before.count("\n") + 1
        around = [max(1, first - _CONTEXT_LINES), first + added.count("\n") + _CONTEXT_LINES]
        return f"Edited {path}:\n{_view(before + added + after, around)}"


@contextmanager
def _in_agents_words(path: str) -> Iterator[None]:
    """The system's own message would name the host's path."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise ToolError(f"{path}: the text is not UTF-8. Use the terminal.") from error


def _given[T](value: T | None, name: str) -> T:
    if value is None:
        raise ToolError(f"This command needs {name}.")
    return value


def _read(file: Path, path: str) -> str:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{path} has over {MAX_FILE_BYTES:,} bytes. Use the terminal.")
    return file.read_bytes().decode()


def _write(file: Path, content: bytes) -> None:
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"The editor writes at most {MAX_FILE_BYTES:,} bytes.")
    file.write_bytes(content)


def _lines(text: str) -> list[str]:
    """Split as `grep -n` counts; `splitlines` also breaks at form feeds."""
    return text.removesuffix("\n").split("\n") if text else []


def _view(text: str, view_range: list[int] | None) -> str:
    if not (lines := _lines(text)):
        return "(empty file)"
    if view_range and len(view_range) != 2:
        raise ToolError("view_range is two numbers: [first, last].")
    first, last = view_range or (1, -1)
    last = len(lines) if last == -1 else last
    if not 1 <= first <= min(last, len(lines)):
        raise ToolError(f"view_range must run upwards within the file's {len(lines)} lines.")
    numbered = (f"{n:6}\t{line}" for n, line in enumerate(lines[first - 1 : last], first))
    return _clipped("\n".join(numbered), f"The file has {len(lines)} lines; use view_range.")


def _clipped(text: str, remedy: str) -> str:
    if len(text) <= VIEW_LIMIT:
        return text
    return f"{text[:VIEW_LIMIT]}\n[... cut at {VIEW_LIMIT:,} characters. {remedy}]"


def _listing(folder: Path, workspace: Path, depth: int) -> Iterator[str]:
    is_folder = not folder.is_symlink() and folder.is_dir()
    name = os.fsencode(ROOT / folder.relative_to(workspace)).decode(errors="replace")
    yield f"{name}/" if is_folder else name
    if is_folder and depth:
        for entry in sorted(folder.glob("[!.]*")):
            yield from _listing(entry, workspace, depth - 1)


def _insertion(text: str, line: int, added: str) -> tuple[str, str, str]:
    lines = _lines(text)
    if not 0 <= line <= len(lines):
        raise ToolError(f"insert_line must be from 0 to {len(lines)}.")
    before = "".join(f"{kept}\n" for kept in lines[:line])
    return before, _with_endings_of(text, added.removesuffix("\n") + "\n"), text[len(before) :]


def _replacement(text: str, old: str, new: str) -> tuple[str, str, str]:
    if not old:
        raise ToolError("old_str is empty. Use insert or create to add text.")
    if old not in text:
        old = _with_endings_of(text, old)
    before, found, after = text.partition(old)
    if not found:
        raise ToolError(f"Nothing changed: the file does not hold exactly `{one_line(old, 80)}`.")
    if old in text[len(before) + 1 :]:
        raise ToolError("Nothing changed: old_str occurs more than once. Include more lines.")
    return before, _with_endings_of(text, new), after


def _with_endings_of(text: str, part: str) -> str:
    """A model cannot see that a file's lines end in CRLF."""
    return part.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else part
