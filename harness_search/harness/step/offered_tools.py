"""The tools that a harness shows to the model."""

from collections.abc import Mapping
from dataclasses import replace

from harness_search.common.json_schema import object_with
from harness_search.common.tool_names import FINISH, READ_SKILL
from harness_search.harness.schema import Harness
from harness_search.tools.toolset import ToolSpec


def offered_tools(harness: Harness, agent_tools: Mapping[str, ToolSpec]) -> dict[str, ToolSpec]:
    """Those of all stages, without `finish`: an agent's own would bypass the stop checks."""
    allow, descriptions = harness.tools.allow, harness.tools.descriptions
    specs = {**agent_tools, **harness.code.specs}
    tools = [spec for name, spec in specs.items() if allow is None or name in allow]
    request = object_with("request", {"type": "string"})
    tools += [
        ToolSpec(name, subagent.description, request)
        for name, subagent in sorted(harness.subagents.items())
    ]
    if names := sorted(name for name, s in harness.skills.items() if s.when == "on_demand"):
        choice = object_with("name", {"type": "string", "enum": names})
        tools.append(ToolSpec(READ_SKILL, "Read a skill before you use it.", choice))
    return {
        tool.name: replace(tool, description=descriptions.get(tool.name, tool.description))
        for tool in tools
        if tool.name != FINISH
    }
