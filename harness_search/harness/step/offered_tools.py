"""The tools that a harness shows to the model."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from harness_search.common.json_schema import object_with
from harness_search.common.tool_names import READ_SKILL
from harness_search.harness.schema import Harness
from harness_search.tools.toolset import ToolSpec


def offered_tools(
    harness: Harness, agent_tools: Mapping[str, ToolSpec], chosen: Collection[str] = ()
) -> dict[str, ToolSpec]:
    """Those of all stages. The agent has insisted on the `chosen` ones, so no filter hides them."""
    allow, descriptions = harness.tools.allow, harness.tools.descriptions
    specs = {**agent_tools, **harness.code.specs}
    tools = [t for name, t in specs.items() if allow is None or name in allow or name in chosen]
    request = object_with("request", {"type": "string"})
    tools += [
        ToolSpec(name, subagent.description, request)
        for name, subagent in sorted(harness.subagents.items())
    ]
    if names := sorted(name for name, s in harness.skills.items() if s.when == "on_demand"):
        choice = object_with("name", {"type": "string", "enum": names})
        tools.append(ToolSpec(READ_SKILL, "Read a skill before you use it.", choice))
    return {
        t.name: replace(t, description=descriptions[t.name]) if t.name in descriptions else t
        for t in tools
    }
