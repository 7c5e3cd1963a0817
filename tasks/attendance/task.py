"""Audit attendance records and write a payroll table, with a shell and a file editor."""

from pathlib import Path

import harness_search as hs

from .documents import documents, request
from .grader import grade
from .reference import solve
from .templates import TEMPLATES
from .world import World, generate

INSTRUCTIONS = (
    "You are an analyst in a company's personnel office. "
    "Do what is asked with the files in /workspace, and save your results there."
)


def setup(case: hs.Case, workspace: Path) -> World:
    world = generate(TEMPLATES[case.data["template"]], case.data["seed"])
    for path, text in documents(world).items():
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(text, encoding="utf-8")
    return world


def task(templates: int = 8, held_out: bool = False) -> hs.Task:
    """Use the first `templates` templates. With `held_out`, test on the others alone."""
    requests = {name: request(template) for name, template in TEMPLATES.items()}
    cases = hs.template_cases("attendance", requests, templates, held_out=held_out)
    return hs.Task(INSTRUCTIONS, cases, [hs.Workspace()], grade, setup=setup, reference=solve)
