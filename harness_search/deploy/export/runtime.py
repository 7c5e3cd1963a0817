"""The modules of this package that an exported project needs, and the libraries they import."""

import ast
import inspect
import pkgutil
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harness_search.common.paths import PACKAGE
from harness_search.harness.schema import Harness
from harness_search.models.catalog import EXPORTED_CATALOG, catalog_file
from harness_search.models.model import Model, resolve_model
from harness_search.models.routes import route_to
from harness_search.task.task import Task

_CLI = "harness_search.cli"
_ENTRY_POINTS = {f"{_CLI}.{name}" for name in ("run", "serve", "flags", "output")}
_NEVER_USED = ["harness_search.deploy.registry", "harness_search.runs.ray"]
_FOR_CASES = ["harness_search.task.inputs.hub", "harness_search.task.inputs.workbook", "pyarrow"]
_FOR_LOCAL_MODELS = ["harness_search.models.local", "filelock", "xllamacpp"]
_FOR_FITTED_PARTS = [
    "harness_search.harness.fitted",
    "harness_search.harness.step.guidance",
    "harness_search.models.embeddings",
]


@dataclass(frozen=True)
class Runtime:
    modules: set[str]
    libraries: set[str]
    """The top-level names of all else that the modules import."""

    def copy_to(self, project: Path) -> None:
        """With the prompts and other data that lie in the modules' packages, and the prices."""
        files = {_files()[module] for module in self.modules}
        for package in [file.parent for file in files if file.name == "__init__.py"]:
            files.update(_data_files(package))
        for file in files:
            copy = project / file.relative_to(PACKAGE.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        shutil.copyfile(catalog_file(), project / EXPORTED_CATALOG.relative_to(PACKAGE.parent))


def runtime_for(
    task: Task, harness: Harness, models: Collection[Model], names: Iterable[str]
) -> Runtime:
    """Follow the imports of `run`, `serve` and the `names` that the task takes from this package.

    An import inside a function is followed too, unless it is known to be for an unused feature.
    """
    used = set(_defining_modules(names))
    calls_api = any(_is_within(module, ["harness_search.api"]) for module in used)
    # A tool that calls the API may name any model, harness or cases.
    unused = _NEVER_USED + ([] if calls_api else _unused(task, harness, models))
    runtime, pending = Runtime(set(), set()), [*_ENTRY_POINTS, *used]
    while pending:
        name = pending.pop()
        if not _is_within(name, [PACKAGE.name]):
            runtime.libraries.add(name.partition(".")[0])
        elif name not in runtime.modules:
            pending += filter(None, [name.rpartition(".")[0]])
            if name in _files():  # otherwise it is a name inside a module
                runtime.modules.add(name)
                is_other_verb = _is_within(name, [_CLI]) and name not in _ENTRY_POINTS
                is_idle = is_other_verb or _is_within(name, unused)
                pending += [
                    imported
                    for imported, is_lazy in _imports_of(name)
                    if not (is_lazy and (is_idle or _is_within(imported, unused)))
                ]
    return runtime


def _unused(task: Task, harness: Harness, models: Collection[Model]) -> list[str]:
    """With no model given, the project must be able to run any."""
    unused = [*_FOR_CASES, "harness_search.agents.program"]
    embedding = embedding_model_of(harness, task)
    if task.agent != "openhands":
        unused += ["harness_search.agents.openhands", "openhands"]
        if models and not any(map(_is_hosted, filter(None, [*models, embedding]))):
            unused.append("litellm")
    if models and not any(model.is_local for model in models):
        unused += _FOR_LOCAL_MODELS
        if not harness.needs_bank:  # vectors and large routers are kept in the hub's folder
            unused.append("huggingface_hub")
    if not harness.needs_bank:
        unused += _FOR_FITTED_PARTS
    if not harness.arguments:
        unused.append("sklearn")
    if not (embedding and embedding.is_local):
        unused += ["onnxruntime", "tokenizers"]
    if not harness.code.files:
        unused += ["harness_search.harness.code", "pydantic_monty"]
    return unused


def embedding_model_of(harness: Harness, task: Task) -> Model | None:
    name = harness.needs_bank and harness.bank and harness.bank.embedding_model
    return resolve_model(name, folder=task.folder) if name else None


def _is_hosted(model: Model) -> bool:
    """Asks for no key: the machine that exports need not have it."""
    if model.is_local:
        return False
    return not (model.base_url and route_to(replace(model, api_key_env=None)).is_compatible)


def _defining_modules(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield name
        with suppress(AttributeError, ImportError):  # the task's own fault, if it gets there
            if module := inspect.getmodule(pkgutil.resolve_name(name)):
                yield module.__name__


def _is_within(name: str, packages: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@cache
def _files() -> dict[str, Path]:
    """By the name of the module."""
    paths = {file: file.relative_to(PACKAGE.parent) for file in PACKAGE.rglob("*.py")}
    names = {file: ".".join(path.with_suffix("").parts) for file, path in paths.items()}
    return {name.removesuffix(".__init__"): file for file, name in names.items()}


def _data_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_file():
            yield from [path] * (path.suffix != ".py")
        elif not (path.name.startswith("_") or (path / "__init__.py").exists()):
            yield from path.rglob("[!_]*.*")


@cache
def _imports_of(module: str) -> list[tuple[str, bool]]:
    """Each imported name, and whether the import is inside a function."""

    def within(node: ast.AST, is_lazy: bool) -> Iterator[tuple[str, bool]]:
        match node:
            case ast.Import(names):
                yield from ((alias.name, is_lazy) for alias in names)
            case ast.ImportFrom(source, names):
                yield from ((f"{source}.{alias.name}", is_lazy) for alias in names)
            case ast.If(ast.Name("TYPE_CHECKING")) | ast.expr():
                pass
            case _:
                is_lazy |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                for child in ast.iter_child_nodes(node):
                    yield from within(child, is_lazy)

    return list(within(ast.parse(_files()[module].read_bytes()), False))
