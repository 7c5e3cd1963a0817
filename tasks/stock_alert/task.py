"""Find a shop's low-stock products, list them in a sheet and email alerts, among 100 MCP tools."""

import json
import shutil
from pathlib import Path
from typing import Any

import harness_search as hs

from . import mail, sheets, shop
from .grader import grade
from .reference import solve
from .world import SPREADSHEET, World, generate

HERE = Path(__file__).parent
SIZES = [
    (3, 5),
    (5, 10),
    (8, 12),
    (10, 20),
    (15, 25),
    (20, 40),
    (30, 70),
    (50, 100),
    (100, 150),
    (150, 200),
]
"""How many products are low, and how many are not."""

INSTRUCTIONS = (
    "You are an operations assistant for an online shop. Carry out the request with your tools. "
    "Your files are in /workspace."
)
REQUEST = f"""\
Find every product in the shop whose stock is below its own safety threshold. Add each of them to \
the existing spreadsheet "{SPREADSHEET}", leaving empty any cell that you have no data for. Then \
send the purchasing manager one email for each of those products. The manager's address is in \
purchasing_manager.txt, the email to fill in is email_template.txt, and the mail account to use \
is in mail_account.json."""


def cases(seed: int) -> list[dict[str, Any]]:
    splits = ["train"] * 20 + ["val"] * 20 + ["test"] * 60
    return [
        {
            "id": f"stock-{index:02}",
            "input": REQUEST,
            "split": split,
            "seed": seed * len(splits) + index,
            "low": low,
            "normal": normal,
        }
        for index, (split, (low, normal)) in enumerate(zip(splits, SIZES * 10, strict=True))
    ]


def setup(case: hs.Case, workspace: Path) -> World:
    world = generate(case.data["seed"], case.data["low"], case.data["normal"])
    (workspace / "purchasing_manager.txt").write_text(f"{world.manager}\n")
    (workspace / "mail_account.json").write_text(json.dumps(world.account, indent=2) + "\n")
    shutil.copyfile(HERE / "email_template.txt", workspace / "email_template.txt")
    return world


servers = [
    hs.MCP(server=hs.MCP.build_server(name, tools, HERE / "distractors" / f"{name}.yaml"))
    for name, tools in [("shop", shop.TOOLS), ("sheets", sheets.TOOLS), ("mail", mail.TOOLS)]
]

task = hs.Task(
    INSTRUCTIONS,
    cases,
    [hs.Workspace(), *servers],
    grade,
    setup=setup,
    reference=solve,
    max_steps=400,  # 36 pages of ten products, then a row and an email for each of 150
)
