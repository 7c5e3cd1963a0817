"""Search for the harness with which a small model does a workflow as well as a frontier model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness_search import graders as graders
    from harness_search.api import evaluate as evaluate
    from harness_search.api import optimize as optimize
    from harness_search.api import solve as solve
    from harness_search.api.openhands import openhands_llm as openhands_llm
    from harness_search.common.errors import BadInput as BadInput
    from harness_search.common.errors import BudgetExhausted as BudgetExhausted
    from harness_search.common.errors import HarnessSearchError as HarnessSearchError
    from harness_search.common.errors import Outage as Outage
    from harness_search.common.errors import ToolError as ToolError
    from harness_search.deploy.registry.registry import Registry as Registry
    from harness_search.experiments import experiment as experiment
    from harness_search.harness.schema import Harness as Harness
    from harness_search.models.model import Model as Model
    from harness_search.reports import report as report
    from harness_search.search.proposers.brief import Brief as Brief
    from harness_search.search.proposers.brief import Failure as Failure
    from harness_search.search.proposers.external import External as External
    from harness_search.search.strategies.protocol import Proposal as Proposal
    from harness_search.search.strategies.protocol import Propose as Propose
    from harness_search.search.strategies.protocol import Result as Result
    from harness_search.search.strategies.protocol import SearchState as SearchState
    from harness_search.search.strategies.protocol import Strategy as Strategy
    from harness_search.search.strategies.protocol import Try as Try
    from harness_search.task.case import Case as Case
    from harness_search.task.inputs.tasks import load_task as load_task
    from harness_search.task.score import Outcome as Outcome
    from harness_search.task.score import Score as Score
    from harness_search.task.simulated_user import SimulatedUser as SimulatedUser
    from harness_search.task.task import CallTool as CallTool
    from harness_search.task.task import Task as Task
    from harness_search.task.template_cases import template_cases as template_cases
    from harness_search.tools.functions import tool as tool
    from harness_search.tools.mcp.toolset import MCP as MCP
    from harness_search.tools.workspace.browser import Browser as Browser
    from harness_search.tools.workspace.toolset import Workspace as Workspace

# Names load on first use, so that `--help` does not wait for them.
_MODULES = {
    "BadInput": "common.errors",
    "Brief": "search.proposers.brief",
    "Browser": "tools.workspace.browser",
    "BudgetExhausted": "common.errors",
    "CallTool": "task.task",
    "Case": "task.case",
    "External": "search.proposers.external",
    "Failure": "search.proposers.brief",
    "Harness": "harness.schema",
    "HarnessSearchError": "common.errors",
    "MCP": "tools.mcp.toolset",
    "Model": "models.model",
    "Outage": "common.errors",
    "Outcome": "task.score",
    "Proposal": "search.strategies.protocol",
    "Propose": "search.strategies.protocol",
    "Registry": "deploy.registry.registry",
    "Result": "search.strategies.protocol",
    "Score": "task.score",
    "SearchState": "search.strategies.protocol",
    "SimulatedUser": "task.simulated_user",
    "Strategy": "search.strategies.protocol",
    "Task": "task.task",
    "ToolError": "common.errors",
    "Try": "search.strategies.protocol",
    "Workspace": "tools.workspace.toolset",
    "evaluate": "api",
    "experiment": "experiments",
    "load_task": "task.inputs.tasks",
    "openhands_llm": "api.openhands",
    "optimize": "api",
    "report": "reports",
    "solve": "api",
    "template_cases": "task.template_cases",
    "tool": "tools.functions",
}


def __getattr__(name: str) -> Any:
    if name == "graders":
        return import_module(f"{__name__}.graders")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["graders", *_MODULES]
