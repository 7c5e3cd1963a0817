"""The tools that a program offers its model. A run keeps them, so a resume need not start it."""

from dataclasses import replace
from pathlib import Path

from harness_search.agents.program.own_tools import ProgramTools, declares_tools, with_program_tools
from harness_search.runs.fingerprint import fingerprint
from harness_search.runs.journal import FILE, Journal
from harness_search.task.case import Case
from harness_search.task.task import Task
from harness_search.tools.toolset import ToolSpec


def find_tools(task: Task, case: Case, folder: Path | None) -> Task:
    if declares_tools(task):
        return task
    if folder and (folder / FILE).is_file():
        with Journal(folder) as journal:
            stored = journal.note(_note(task))
        if stored is not None:
            specs = [ToolSpec(*spec) for spec in stored]
            return replace(task, tools=[ProgramTools(specs)]) if specs else task
    return with_program_tools(task, case)


def store_tools(task: Task, journal: Journal) -> None:
    if not declares_tools(task):
        specs = [(spec.name, spec.description, spec.parameters) for spec in task.specs.values()]
        journal.set_note(_note(task), specs)


def _note(task: Task) -> str:
    return f"program's tools/{fingerprint(replace(task, tools=()), [])['tools']}"
