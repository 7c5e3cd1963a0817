"""Imports point down the list of layers, and bundled tasks use the public API alone."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = (
    "cli deploy experiments reports starter api search runs agents graders task harness tools "
    "models common"
)


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def package_imports():
    for file in (ROOT / "harness_search").rglob("*.py"):
        layer = file.relative_to(ROOT).parts[1].removesuffix(".py")
        if layer != "__init__":
            yield from ((layer, name) for name in imports(file))


def test_imports_point_down():
    order = LAYERS.split()
    own = {(a, b.split(".")[1]) for a, b in package_imports() if b.startswith("harness_search.")}
    assert len(own) > len(order)
    assert [pair for pair in own if order.index(pair[0]) > order.index(pair[1])] == []


def test_only_models_imports_litellm():
    assert {a for a, name in package_imports() if name.startswith("litellm")} == {"models"}


def test_bundled_tasks_use_the_public_api_alone():
    names = {name for file in (ROOT / "tasks").rglob("*.py") for name in imports(file)}
    assert {name for name in names if name.startswith("harness_search")} == {"harness_search"}
