"""Search for the harness with which a small model does a workflow as well as a frontier model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness_search import graders as graders
    from harness_search.analysis.experiment import experiment as experiment
    from harness_search.analysis.report import report as report
    from harness_search.api import evaluate as evaluate
    from harness_search.api import optimize as optimize
    from harness_search.api import solve as solve
    from harness_search.api.openhands import openhands_llm as openhands_llm
    from harness_search.core.case import Case as Case
    from harness_search.core.errors import BadInput as BadInput
    from harness_search.core.errors import BudgetExhausted as BudgetExhausted
    from harness_search.core.errors import HarnessSearchError as HarnessSearchError
    from harness_search.core.errors import Outage as Outage
    from harness_search.core.errors import ToolError as ToolError
    from harness_search.core.function_tool import tool as tool
    from harness_search.core.harness import Harness as Harness
    from harness_search.core.score import Outcome as Outcome
    from harness_search.core.score import Score as Score
    from harness_search.core.task import CallTool as CallTool
    from harness_search.core.task import Task as Task
    from harness_search.deploy.registry.registry import Registry as Registry
    from harness_search.inputs.tasks import load_task as load_task
    from harness_search.models.model import Model as Model
    from harness_search.proposers.external import External as External
    from harness_search.runtime.browser import Browser as Browser
    from harness_search.runtime.mcp import MCP as MCP
    from harness_search.runtime.workspace import Workspace as Workspace

# Names load on first use, so that `--help` does not wait for the SDK.
_MODULES = {
    "BadInput": "core.errors",
    "Browser": "runtime.browser",
    "BudgetExhausted": "core.errors",
    "CallTool": "core.task",
    "Case": "core.case",
    "External": "proposers.external",
    "Harness": "core.harness",
    "HarnessSearchError": "core.errors",
    "MCP": "runtime.mcp",
    "Model": "models.model",
    "Outage": "core.errors",
    "Outcome": "core.score",
    "Registry": "deploy.registry.registry",
    "Score": "core.score",
    "Task": "core.task",
    "ToolError": "core.errors",
    "Workspace": "runtime.workspace",
    "evaluate": "api",
    "experiment": "analysis.experiment",
    "load_task": "inputs.tasks",
    "openhands_llm": "api.openhands",
    "optimize": "api",
    "report": "analysis.report",
    "solve": "api",
    "tool": "core.function_tool",
}


def __getattr__(name: str) -> Any:
    if name == "graders":
        return import_module(f"{__name__}.graders")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["graders", *_MODULES]
