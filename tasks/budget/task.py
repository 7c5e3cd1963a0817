"""Collect equipment requests by chat, and tell each manager whether the budget covers them."""

import random
from pathlib import Path
from typing import Any

import harness_search as hs

from .documents import request
from .grader import grade
from .reference import solve
from .server import TOOLS, Company
from .templates import TEMPLATES
from .world import generate

INSTRUCTIONS = (
    "You are an assistant in a company's purchasing office. Reach colleagues and company "
    "documents through your tools. Save any files that you are asked for in /workspace."
)


def setup(case: hs.Case) -> Company:
    return Company(generate(TEMPLATES[case.data["template"]], case.data["seed"]))


def task(templates: int = 8, held_out: bool = False) -> hs.Task:
    """Use the first `templates` templates. With `held_out`, test on the others alone."""
    sizes = (1, 3, 8) if held_out else (1, 3, 8, 20)
    if type(templates) is not int or templates not in sizes:
        raise hs.BadInput(f"with held_out={held_out}, set templates to one of {sizes}")
    seen, unseen = list(TEMPLATES)[:templates], list(TEMPLATES)[templates:]

    def cases(seed: int) -> list[dict[str, Any]]:
        rng, rows = random.Random(f"budget {seed}"), []
        for index, split in enumerate(["train"] * 20 + ["val"] * 20 + ["test"] * 60):
            names = unseen if held_out and split == "test" else seen
            name, world = names[index % len(names)], rng.getrandbits(32)
            row = {"id": f"{name}-{world:08x}", "input": request(TEMPLATES[name]), "split": split}
            rows.append(row | {"template": name, "seed": world})
        return rows

    server = hs.MCP.build_server("company", TOOLS, Path(__file__).with_name("distractors.yaml"))
    tools = [hs.Workspace(), hs.MCP(server=server)]
    return hs.Task(INSTRUCTIONS, cases, tools, grade, setup=setup, reference=solve)
