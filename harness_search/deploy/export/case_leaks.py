"""Keeps a task's cases out of an exported project."""

import json
import re
import shlex

from harness_search.common.errors import BadInput
from harness_search.deploy.export.task_files import TaskFiles
from harness_search.task.inputs.cases import load_cases
from harness_search.task.task import Task

_SHORTEST_INPUT = 12  # shorter ones occur by chance
_WORD = re.compile(rb"\w+")


def refuse_cases(task: Task, files: TaskFiles) -> None:
    """Raise BadInput if a file that the user did not name holds the input of a case."""
    try:
        inputs = {case.input for case in load_cases(task)}
    except BadInput:  # a task needs no cases to be exported
        return
    private = (t for t in inputs if len(t) >= _SHORTEST_INPUT and t not in task.instructions)
    forms = {form for text in private for form in _as_stored(text)}
    unasked = sorted(name for name in files.contents if not files.is_included(name))
    if holders := [name for name in unasked if _holds_any(files.contents[name], forms)]:
        flags = " ".join(f"--include {shlex.quote(name)}" for name in holders)
        raise BadInput(
            f"the text of a case is in {', '.join(holders)}; take it out or, to export it all "
            f"the same, add {flags}"
        )


def _holds_any(content: bytes, forms: set[bytes]) -> bool:
    content = content.replace(b"\r\n", b"\n")
    words = set(_WORD.findall(content))  # spares a search of the whole file for most forms
    return any(words.issuperset(_WORD.findall(form)[1:-1]) and form in content for form in forms)


def _as_stored(text: str) -> list[bytes]:
    """As plain text, CSV, Python and JSON write it."""
    bare = text.replace("\r\n", "\n")
    quoted = (repr(text), json.dumps(text), json.dumps(text, ensure_ascii=False))
    forms = (bare, bare.replace('"', '""'), *(one[1:-1] for one in quoted))
    return [form.encode(errors="replace") for form in forms]
