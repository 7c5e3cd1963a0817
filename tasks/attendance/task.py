"""Audit attendance records and write a payroll table, with a shell and a file editor."""

import random
from pathlib import Path
from typing import Any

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
SPLITS = ["train"] * 20 + ["val"] * 20 + ["test"] * 60


def setup(case: hs.Case, workspace: Path) -> World:
    world = generate(TEMPLATES[case.data["template"]], case.data["seed"])
    for path, text in documents(world).items():
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(text, encoding="utf-8")
    return world


def task(templates: int = 8, held_out: bool = False) -> hs.Task:
    """Use the first `templates` templates. With `held_out`, test on the others alone."""
    sizes = (1, 3, 8) if held_out else (1, 3, 8, 20)
    if type(templates) is not int or templates not in sizes:
        raise hs.BadInput(f"with held_out={held_out}, set templates to one of {sizes}")
    seen, unseen = list(TEMPLATES)[:templates], list(TEMPLATES)[templates:]

    def cases(seed: int) -> list[dict[str, Any]]:
        rng, rows = random.Random(f"attendance {seed}"), []
        for index, split in enumerate(SPLITS):
            names = unseen if held_out and split == "test" else seen
            name, world = names[index % len(names)], rng.getrandbits(32)
            row = {"id": f"{name}-{world:08x}", "input": request(TEMPLATES[name]), "split": split}
            rows.append(row | {"template": name, "seed": world})
        return rows

    return hs.Task(INSTRUCTIONS, cases, [hs.Workspace()], grade, setup=setup, reference=solve)
