"""Importing the package leaves its user's process as it was, and loads little."""

import json
import subprocess
import sys
from pathlib import Path

import shop
from scripted import say

import harness_search as hs

PACKAGE = Path(hs.__file__).parent
LOADED_ON_USE = (
    "harness_search.agents.openhands.",
    "harness_search.harness.fitted.",
    "harness_search.harness.step.guidance",
    "harness_search.harness.step.routing",
    "harness_search.runs.ray.",
    "harness_search.search.diagnosis",
    "harness_search.search.proposers.miner.cross_validation",
    "harness_search.task.inputs.hub",
)
"""Their job is to import a heavy library: OpenHands, scipy, Ray, dspy and datasets."""
IMPORT_EACH = """
import importlib, json, logging, os, sys, threading

def state():
    found = {f"variable {name}": value for name, value in os.environ.items()}
    found |= {f"thread {thread.name}": True for thread in threading.enumerate()}
    found["logging"] = logging.root.manager.disable, logging.getLoggerClass()
    for name, logger in [("root", logging.root), *logging.root.manager.loggerDict.items()]:
        if isinstance(logger, logging.Logger):
            # Many libraries give their own logger a handler that does nothing.
            handlers = [one for one in logger.handlers if type(one) is not logging.NullHandler]
            changes = logger.level, not logger.propagate, logger.disabled, *handlers
            if any(changes):
                found[f"logger {name}"] = changes
    return found

offenders = {}
for module in sys.argv[1:]:
    before = state()
    importlib.import_module(module)
    if changed := before.items() ^ state().items():
        offenders[module] = sorted({name for name, _ in changed})
print(json.dumps(offenders))
"""
EVALUATE = """
import sys
from harness_search.cli import main

assert main(sys.argv[1:]) == 0
print(*sys.modules)
"""


def output_of(code, *arguments, **options):
    """With a bare environment, as this process has imported the package already."""
    environment = {"PYTHONPATH": str(PACKAGE.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, env=environment, text=True, **options)


def test_no_import_changes_the_environment_or_a_logger_or_starts_a_thread():
    paths = (file.relative_to(PACKAGE.parent).with_suffix("") for file in PACKAGE.rglob("*.py"))
    names = sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)
    modules = [name for name in names if not name.startswith(LOADED_ON_USE)]
    assert modules[0] == "harness_search" and len(modules) > 100
    assert json.loads(output_of(IMPORT_EACH, *modules)) == {}


def test_an_evaluation_loads_no_heavy_library_and_no_search(server, tmp_path):
    server.model("small", shop.small_model)
    flags = ["--model", "small", "--base-url", server.url, "--limit", "2"]
    loaded = output_of(EVALUATE, "eval", shop.__file__, *flags, cwd=tmp_path).splitlines()[-1]
    heavy = {"numpy", "scipy", "sklearn", "litellm", "openhands", "harness_search.search"}
    assert "harness_search.runs.run" in loaded and not heavy & set(loaded.split())


def test_a_router_and_similar_steps_start_without_scikit_learn(server, tmp_path):
    server.model("small", lambda _: say("billing"))
    steps = [{"messages": [{"role": "user", "content": "Charged twice"}], "answer": "billing"}]
    bank = {"steps": steps, "labels": ["billing", "shipping"]}
    hs.Harness(bank=bank, router={}, similar={}).save(tmp_path / "h")
    (tmp_path / "cases.csv").write_text("input,expected\nCharged again,billing")
    flags = ["--harness", "h", "--model", "small", "--base-url", server.url]
    loaded = output_of(EVALUATE, "run", "cases.csv", "Charged again", *flags, cwd=tmp_path).split()
    assert "harness_search.harness.fitted.router" in loaded and "sklearn" not in loaded


def test_a_diagnosed_search_of_free_text_loads_neither_litellm_nor_a_fitted_part(server, tmp_path):
    """dspy would import litellm with its downloads."""
    cases = [json.dumps({"input": f"Item {n}", "expected": f"text {n}"}) for n in range(15)]
    (tmp_path / "cases.jsonl").write_text("\n".join(cases))
    (tmp_path / "task.py").write_text(
        "import harness_search as hs\ntask = hs.Task('Answer.', 'cases.jsonl')"
    )
    for name in ("small", "doctor"):
        server.model(name, lambda _: say("no"))
    (tmp_path / "models.toml").write_text(
        "".join(f'[{n}]\nname = "{n}"\nbase_url = "{server.url}"\n' for n in server.scripts)
    )
    flags = ["--model", "small", "--diagnosis-model", "doctor", "--max-rollouts", "40"]
    loaded = output_of(EVALUATE, "search", "task.py", *flags, cwd=tmp_path).splitlines()[-1]
    assert server.sent_to("doctor")
    assert not {"litellm", "sklearn", "optuna", "huggingface_hub"} & set(loaded.split())
