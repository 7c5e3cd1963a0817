from pathlib import Path

from scripted import say

import harness_search as hs
from harness_search.cli import main

TASK = """
import harness_search as hs

TOPICS = {"billing": "invoice", "delivery": "parcel", "login": "password"}
rows = [
    {"input": f"my {word}, {split} {n}", "expected": label, "split": split}
    for label, word in TOPICS.items()
    for split, size in {"train": 6, "val": 2, "test": 2}.items()
    for n in range(size)
]
task = hs.Task("Label it.", rows)
"""
PLAN = """
version = 1
title = "Tickets"
tasks = ["tickets.py"]
models = ["small"]
baseline = "big"
tables = ["main", "edits", "ablation"]
search = { budget_usd = 1, max_rollouts = 120 }
"""


def test_an_experiment_tests_reports_and_resumes_a_harness_with_a_bank(server, in_tmp):
    entry = '[{0}]\nname = "{0}"\nbase_url = "{1}"\nprice = [1, 2]\n'
    for name in ("small", "big"):
        server.model(name, lambda _: say("no idea"))
    Path("models.toml").write_text("".join(entry.format(n, server.url) for n in server.scripts))
    Path("tickets.py").write_text(TASK)
    Path("plan.toml").write_text(PLAN)
    first = hs.experiment("plan.toml", run_dir="out", budget_usd=5)
    (ablation,) = (table for table in first.tables if table.title == "Ablation")
    assert "router" in str(ablation.rows) and "+100" in str(ablation.rows)
    (best,) = Path("out").rglob("best")
    assert hs.Harness.load(best).bank.steps and main(["report", str(best.parent)]) == 0
    asked = len(server.requests)
    assert hs.experiment("plan.toml", run_dir="out", budget_usd=5).tables == first.tables
    assert len(server.requests) == asked
