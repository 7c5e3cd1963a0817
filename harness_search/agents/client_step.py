"""Takes a step for an agent that is not ours, from the request that it sent."""

from collections.abc import Mapping, Sequence

from harness_search.agents.client_apis.protocol import ClientRequest
from harness_search.common.data import Json
from harness_search.harness.step.harnessed_model import HarnessedModel, Step
from harness_search.tools.toolset import ToolSpec


def step_for(model: HarnessedModel, request: ClientRequest) -> Step | None:
    """None if the harness was not made for this request, which is then to be sent unchanged."""
    specs = map(_spec, request.tools)
    return model.step(request.messages, {spec.name: spec for spec in specs})


def logged_step(
    model: HarnessedModel, messages: Sequence[Json], tools: Mapping[str, ToolSpec]
) -> Step:
    """The step that `step_for` would take, where the harness is searched for these messages."""
    return model.step(messages, tools)


def _spec(tool: Json) -> ToolSpec:
    function = tool["function"]
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    return ToolSpec(function["name"], function.get("description") or "", parameters)
