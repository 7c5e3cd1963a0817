"""Writes `stored/` and `programs.json`. It is run once for a release, with that release's code:

PYTHONPATH=RELEASE:tests python tests/released/record.py
"""

import json
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from deploy.serving import ask, serving
from released import help_desk
from released.commands import EVERY_PART, LISTINGS, REGISTRY, RUNS, repeat, run
from scripted import Server, error

import harness_search as hs

HERE, RELEASE = Path(__file__).resolve().parent, Path(hs.__file__).parents[1]
EXPERIMENT = """\
version = 1
title = "Refunds"
tasks = ["mine/task.py"]
models = ["small"]
baseline = "frontier"
meta_model = "frontier"
cases = { train = 4, val = 4, test = 4 }
search = { budget_usd = 20, max_rollouts = 30 }
"""
ORDER_STATUS = '''\
def order_status(order_id: str) -> str:
    """Find an order's status."""
    return call_tool("find_order", order_id=order_id)["status"]'''
SHOUT = """\
def after_call(name, arguments, result, calls):
    return result + " (checked)" """
HARNESS = {
    "prompt": "Decide on the refund, in one word.",
    "rules": ["Never promise a date."],
    "plan": ["Look up the order.", "Decide."],
    "examples": [
        {
            "input": f"Money back for {order}.",
            "calls": [{"name": "find_order", "arguments": {"order_id": order}, "result": status}],
            "answer": answer,
            "case": order,
        }
        for order, status, answer in (("C1", "processing", "cancel"), ("C2", "in transit", "wait"))
    ],
    "nearest_examples": 1,
    "skills": {
        "tone": {"text": "Be brief."},
        "late": {"text": help_desk.DECLINE, "when": "keyword", "keywords": ["delivered"]},
        "law": {"text": "Thirty days.", "when": "on_demand", "description": "The law on refunds"},
    },
    "tools": {
        "allow": ["find_order", "order_status"],
        "stages": [{"tools": ["find_order"], "until": ["find_order"]}],
        "descriptions": {"find_order": "Find an order by its id."},
    },
    "hooks": {
        "once": {"kind": "no_repeat", "times": 2},
        "first": {"kind": "call_order", "tool": "order_status", "after": ["find_order"]},
        "real": {"kind": "check_argument", "tool": "find_order", "argument": "order_id"}
        | {"pattern": r"[A-Z]\d+", "grounded": True, "message": "Use the customer's id."},
        "short": {"kind": "trim_result", "max_chars": 500},
        "remind": {"kind": "reminder", "text": "One word.", "tools": ["find_order"]},
        "looked": {"kind": "stop_check", "called_all": ["find_order"], "pattern": r"\w+"},
        "done": {"kind": "stop_after", "tools": ["order_status"]},
    },
    "condenser": {"kind": "summary", "max_steps": 8, "keep_steps": 2},
    "subagents": {"clerk": {"description": "Asks a clerk.", "prompt": "Help.", "max_steps": 3}},
    "decoding": {"temperature": 0, "top_p": 0.9, "max_tokens": 500, "require_tool_call": True}
    | {"answer_choices": ["cancel", "wait", "refund", "decline"]},
    "code": {"tools": {"order_status": ORDER_STATUS}, "hooks": {"checked": SHOUT}},
}


def record_runs(server):
    results = {name: repeat(name) for name in ("search", "fallback", "experiment")}
    repeat("external", status=1)
    before = len(server.requests)

    def going_down(request):  # after one case, and the first step of the next
        return error(401) if len(server.requests) > before + 3 else help_desk.small(request)

    server.model("small", going_down)
    repeat("stopped", status=1)
    server.model("small", help_desk.small)
    return {"results": results, "reports": {name: run(f"report runs/{name}") for name in RUNS}}


def record_registry():
    def act(words, user="olga"):
        run(f"registry {words} {REGISTRY} --user {user}")

    for words in ("init mine --model small", "grant pat proposer", "set alpha=0.4"):
        act(words)
    with serving("mine", "--model", "small", *REGISTRY.split(), "--log") as client:
        for text in ("Kindly repay B207.", "I want B207 repaid."):
            report = {
                "id": ask(client, text).json()["id"],
                "verdict": "wrong",
                "expected": "decline",
            }
            client.post("/feedback", json=report).raise_for_status()
    act("review drop 1")
    act(f"learn late --cue delivered --action '{help_desk.DECLINE}'", "pat")
    act("gate 2", "pat")
    act("approve 2")
    act(f"learn transit --cue transit --action '{help_desk.WAIT}'", "pat")
    act("gate 3", "pat")
    act("shadow 3")
    act("propose every-part --scope acme", "pat")
    shutil.rmtree("versions.sqlite.runs")


def remove_paths(folder):
    """Make each path relative, so that the files work from wherever they are copied to."""

    def relative(text):
        text = text.replace(f"{folder}/", "").replace(str(folder), ".")
        return text.replace(sys.executable, "python")

    for file in filter(Path.is_file, sorted(folder.rglob("*"))):
        if file.name == "lock" or file.suffix == ".pyc":
            file.unlink()
        elif file.suffix == ".sqlite":
            with closing(sqlite3.connect(file)) as db:
                marks = [
                    (n, *db.execute(f"PRAGMA {n}").fetchone())
                    for n in ("application_id", "user_version")
                ]
                script = relative("\n".join(db.iterdump()))
            for part in file.parent.glob(f"{file.name}*"):  # its write-ahead log too
                part.unlink()
            with closing(sqlite3.connect(file)) as db:
                db.executescript(f"PRAGMA page_size = 1024; {script} PRAGMA journal_mode = WAL;")
                db.executescript("".join(f"PRAGMA {name} = {value};" for name, value in marks))
        else:
            file.write_text(relative(file.read_text()))


def record_stored(folder, server):
    run("init mine")
    help_desk.connect(server, ".")
    Path("mine/models.toml").unlink()
    Path("refunds.toml").write_text(EXPERIMENT)
    hs.Harness.model_validate(HARNESS).save("every-part")
    hs.Harness(rules=(help_desk.WAIT,)).save("fitted")
    seen = {"answer": run(EVERY_PART)["answer"]}
    seen["requests"] = [*map(help_desk.without_ids, server.requests)]
    seen |= record_runs(server)
    record_registry()
    seen["registry"] = {words: run(f"registry {words} {REGISTRY}") for words in LISTINGS}
    seen["hashes"] = {str(f.parent): hs.Harness.load(f).hash for f in Path().rglob("harness.yaml")}
    Path("seen.json").write_text(json.dumps(seen, sort_keys=True) + "\n")
    Path("models.toml").unlink()
    remove_paths(folder)


def record_programs():
    pages = [RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md"))]
    found = {
        page.stem: re.findall(r"(?ms)^```(?:sh|python|toml|yaml)\n(.*?)^```", page.read_text())
        for page in pages
    }
    lines = {page: [b.splitlines() for b in blocks] for page, blocks in found.items() if blocks}
    (HERE / "programs.json").write_text(json.dumps(lines, indent=1) + "\n")


if __name__ == "__main__":
    record_programs()
    with tempfile.TemporaryDirectory() as name, chdir(name), Server() as scripted:
        record_stored(Path(name).resolve(), scripted)
        shutil.rmtree(HERE / "stored", ignore_errors=True)
        shutil.copytree(name, HERE / "stored", ignore=shutil.ignore_patterns("__pycache__"))
