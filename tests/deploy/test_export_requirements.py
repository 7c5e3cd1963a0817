"""An exported project declares what it uses, at exact versions, and runs on that alone."""

import json
import re
import subprocess
import sys
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path

import httpx
import pytest
from packaging.utils import canonicalize_name
from scripted import call, finish, in_turn, last

import harness_search as hs
from harness_search.cli import main
from harness_search.harness.fitted.router import LANDMARKS

pytestmark = pytest.mark.usefixtures("in_tmp")

TASK = '''
import harness_search as hs

def find_order(order_id: str) -> str:
    """Look up an order."""
    return "shipped"

task = hs.Task("Help.", [], [%s], hs.graders.tool_calls())
'''
MCP_TOOL = "hs.MCP(server=hs.MCP.build_server('shop', [find_order]))"
HOOK = "def after_call(name, arguments, result, calls):\n    return result.upper()\n"
BLOCKING = """
import json, runpy, sys
from importlib.machinery import PathFinder
blocked, find = set(json.loads(sys.argv.pop(1))), PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in blocked else find(name, *more)
runpy.run_path("main.py", run_name="__main__")
"""
OPTIONAL = {"mcp", "openhands-sdk", "xllamacpp", "playwright", "numpy", "scipy", "pytest", "ray"}
OPTIONAL |= {"dspy", "datasets", "pyarrow", "matplotlib", "litellm", "pydantic-monty"}
OPTIONAL |= {"scikit-learn", "onnxruntime", "tokenizers", "huggingface-hub"}
FOR_LITELLM = {"tokenizers", "huggingface-hub"}
providers = cache(metadata.packages_distributions)


def export(*flags, tool="find_order"):
    """Gives the project's libraries, with their versions."""
    Path("mine.py").write_text(TASK % tool)
    assert main(["export", "mine.py", *flags, "--out", "out"]) == 0
    return declared()


def declared():
    project = tomllib.loads(Path("out/pyproject.toml").read_text())
    pins = project["project"]["dependencies"] + project["tool"]["uv"]["constraint-dependencies"]
    return dict(pin.split("==") for pin in pins)


def start(*arguments):
    """Runs main.py as if nothing else were installed."""
    names = declared().keys()
    blocked = [m for m, of in providers().items() if names.isdisjoint(map(canonicalize_name, of))]
    blocked = {*blocked} - {"harness_search", *sys.stdlib_module_names}
    command = [sys.executable, "-c", BLOCKING, json.dumps([*blocked]), *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd="out", text=True, stdout=pipe, stderr=pipe)


def answer(*flags):
    printed, errors = start("Where is A1?", *flags).communicate()
    return printed.strip() or errors.strip()


@pytest.fixture
def own_server(server):
    def look_up(request):
        has_looked = request["messages"][-1]["role"] == "tool"
        return finish(last(request)) if has_looked else call("find_order", order_id="A1")

    server.model("small", look_up)
    return ["--model", "small", "--base-url", server.url]


def test_a_project_for_ones_own_server_runs_and_serves_on_a_few_libraries(own_server):
    libraries = export(*own_server)
    assert OPTIONAL.isdisjoint(libraries)
    assert all(metadata.version(name) == version for name, version in libraries.items())
    for package in ("search", "reports", "graders", "tools/mcp", "deploy/registry"):
        assert not Path("out/harness_search", package).exists()
    assert answer() == "shipped"
    with start("serve", "--port", "0") as serving:
        try:
            url = re.search(r"http://\S+/v1", serving.stderr.readline())[0]
            body = {"messages": [{"role": "user", "content": "Where is A1?"}]}
            reply = httpx.post(f"{url}/chat/completions", json=body, trust_env=False, timeout=60)
        finally:
            serving.terminate()
    assert reply.json()["choices"][0]["message"]["content"] == "shipped"


def test_a_listed_price_is_known_without_litellm(server):
    server.model("gpt-4o-mini", in_turn(finish("shipped")))
    assert "litellm" not in export("--model", "gpt-4o-mini", "--base-url", server.url)
    assert json.loads(answer("--json"))["spent_usd"] > 0


def test_a_feature_that_was_not_exported_gives_one_line(own_server):
    export(*own_server)
    Path("out/model.gguf").write_text("GGUF")
    for flags in (
        ["--agent", "openhands"],
        ["--fallback", "openai/gpt-4o"],
        ["--fallback", "local/model.gguf"],
    ):
        assert re.fullmatch("error: .*not installed.*", answer(*flags))


def test_mcp_tools_and_generated_code_bring_their_libraries(own_server):
    hs.Harness(code={"hooks": {"loud": HOOK}}).save("h")
    libraries = export(*own_server, "--harness", "h", tool=MCP_TOOL)
    assert OPTIONAL & libraries.keys() == {"mcp", "pydantic-monty"}
    assert answer() == "SHIPPED"


def routed(embedding_model, copies=1, **parts):
    steps = [
        {"messages": [{"role": "user", "content": text}], "answer": label}
        for text, label in {"Where is A1?": "shipping", "Refund me.": "billing"}.items()
    ]
    bank = {
        "steps": steps * copies,
        "labels": ["shipping", "billing"],
        "embedding_model": embedding_model,
    }
    hs.Harness(bank=bank, router={"decide_above": 0}, **parts).save("h")
    return "--harness", "h"


def test_a_router_brings_its_bank_its_libraries_and_its_embedding_model(own_server, server):
    server.embedding_model("words")
    Path("models.toml").write_text(f'[near]\nname = "words"\nbase_url = "{server.url}"')
    Path("mine.py").write_text(TASK.replace("[],", "'cases.csv',") % "")
    Path("cases.csv").write_text("input,expected\nWhere is A1?,shipping")
    assert main(["export", "mine.py", *own_server, *routed("near"), "--out", "out"]) == 0
    assert "Where is A1?" in Path("out/harness/solved_steps.jsonl").read_text()
    assert "scipy" in declared()
    assert declared().keys().isdisjoint({"scikit-learn", "onnxruntime", "litellm"})
    assert answer() == "shipping" and server.sent_to("words") and not server.sent_to("small")


def test_a_large_bank_with_no_embedding_model_can_store_its_router(own_server, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(cache := Path("cache").resolve()))
    export(*own_server, *routed(None, copies=LANDMARKS // 2 + 1), tool="")
    assert answer() == "shipping" and list(cache.rglob("*.npy"))


def test_held_arguments_bring_scikit_learn(own_server):
    assert "scikit-learn" in export(*own_server, *routed(None, arguments={}))


def test_a_local_embedding_model_brings_its_runtime(own_server):
    libraries = export(*own_server, *routed("local/no/such"))
    assert {"onnxruntime", "tokenizers"} <= libraries.keys() and "xllamacpp" not in libraries
    assert re.fullmatch("error: .*local/no/such.*", answer())


def test_the_agent_carries_over_with_its_sdk(own_server):
    assert "openhands-sdk" in export(*own_server, "--agent", "openhands")
    assert "--agent=openhands" in Path("out/main.py").read_text()
    assert answer() == "shipped"


def test_a_hosted_model_brings_litellm_and_needs_no_key_to_export(server, monkeypatch):
    server.model("small", in_turn(finish("hosted")))
    entry = f'name = "openrouter/small"\nbase_url = "{server.url}"\napi_key_env = "SHOP"'
    Path("models.toml").write_text(f"[hosted]\n{entry}")
    assert OPTIONAL & export("--model", "hosted").keys() == {"litellm", *FOR_LITELLM}
    monkeypatch.setenv("SHOP", "made-up-key")
    assert answer() == "hosted"


def test_with_no_model_named_any_kind_can_run():
    assert {"litellm", "xllamacpp", "huggingface-hub", "gguf"} <= export().keys()


def test_a_local_model_brings_its_libraries():
    assert {"xllamacpp", "huggingface-hub", "gguf"} <= export("--model", "local/m.gguf").keys()
    Path("out/m.gguf").write_text("GGUF")
    assert "llama.cpp" in answer()  # which got as far as the file


@pytest.mark.real_model
def test_a_local_model_runs_on_its_libraries():
    export("--model", "local/HuggingFaceTB/SmolLM2-135M-Instruct", tool="")
    assert json.loads(answer("--json"))["ending"]


@pytest.mark.needs_sandbox
def test_a_shell_brings_pytest_and_a_warning(own_server, capfd):
    assert "pytest" in export(*own_server, tool="hs.Workspace()")
    assert "shell has only the libraries" in capfd.readouterr().out


def test_what_a_tool_takes_from_the_package_once_called_is_exported(own_server):
    lazy = "def find_order(order_id: str) -> str:\n    'Look.'\n    return hs.MCP.__name__\n"
    Path("lazy.py").write_text(
        f"import harness_search as hs\n{lazy}task = hs.Task('', [], [find_order])"
    )
    assert main(["export", "lazy.py", *own_server, "--out", "out"]) == 0
    assert answer() == "MCP"
