"""Tells whether a program's files have changed. It may read any of them, in any language."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from harness_search.common.data import digest
from harness_search.harness.folder import INDEX
from harness_search.models.model import MODELS_FILE
from harness_search.runs import task_files
from harness_search.runs.journal import Journal
from harness_search.task.task import Task

_NOTE = "program's files"


@contextmanager
def program_changed(task: Task, journal: Journal) -> Iterator[bool]:
    """Since the last command. Data that changes within this one is taken for the program's own
    output, such as its log. If they have changed, every rollout is marked to run again."""
    if not task.has_program:
        yield False
        return
    code, data = _hashes(task)
    before = journal.note(_NOTE)
    changed = journal.count_rollouts() > 0 and (data is None or before != [code, data])
    if changed:
        journal.mark_all_stale()
    journal.set_note(_NOTE, [code, data])
    try:
        yield changed
    finally:
        journal.set_note(_NOTE, [code, _hashes(task)[1]])


def _hashes(task: Task) -> tuple[str, str | None]:
    """Of its code, and of its other files. The latter is None if there are too many to read."""
    words = [] if callable(task.agent) else task.agent
    scripts = task_files.program_files(task.folder, [w for word in words for w in word.split()])
    folders = {task.folder.resolve(), *(script.resolve().parent for script in scripts)}
    most = task_files.MAX_FILES
    files = {file for one in folders for file in islice(task_files.files_below(one), most + 1)}
    if len(files) > most:
        return "", None
    python = task_files.sources(file for file in files if file.suffix == ".py")
    others = {file for file in files if file.suffix != ".py" and file.name != MODELS_FILE}
    code = {file for file in others if file.suffix in task_files.SCRIPTS}

    def hash_of(some: set[Path]) -> str:
        return digest(sorted((file.name, task_files.content_hash(file)) for file in some))

    parsed = sorted(source.code for source in python.values())
    harnesses = {file.parent for file in others if file.name == INDEX} - folders
    data = {file for file in others - code if harnesses.isdisjoint(file.parents)}
    return digest(parsed, hash_of(code)), hash_of(data)
