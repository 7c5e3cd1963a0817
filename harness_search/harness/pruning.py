"""A strategy may leave out the edit that made a tool, and keep another that names it."""

from collections.abc import Collection

from harness_search.common.data import Json
from harness_search.common.tool_names import RESERVED_TOOLS
from harness_search.harness.schema import TOOL_FIELDS, Harness


def pruned(harness: Harness, task_tools: Collection[str]) -> Harness:
    """The harness without what refers to tools that it lacks, or a bank that no part needs."""
    if harness.bank and not harness.needs_bank:
        harness = harness.model_copy(update={"bank": None})
    known = {*task_tools, *harness.code.tools, *harness.subagents, *RESERVED_TOOLS}
    if all(known.issuperset(names) for _, names in harness.tool_names()):
        return harness

    def only_known(names: Collection[str]) -> list[str]:
        return [name for name in names if name in known]

    def pruned_rule(rule: Json) -> Json | None:
        """None for a hook or stage that has lost all its tools."""
        if "tool" in rule and rule["tool"] not in known:
            return None
        lists = [field for field in (*TOOL_FIELDS, "until") if field != "tool" and rule.get(field)]
        kept = {field: only_known(rule[field]) for field in lists}
        return rule | kept if all(kept.values()) else None

    content: Json = harness.model_dump(exclude={"bank"}) | {"bank": harness.bank}
    tools = content["tools"]
    tools["allow"] = tools["allow"] and only_known(tools["allow"])
    tools["stages"] = list(filter(None, map(pruned_rule, tools["stages"])))
    tools["descriptions"] = {k: text for k, text in tools["descriptions"].items() if k in known}
    content["hooks"] = {
        k: kept for k, hook in content["hooks"].items() if (kept := pruned_rule(hook))
    }
    content["examples"] = [
        example for example in harness.examples if all(c.name in known for c in example.calls)
    ]
    for subagent in content["subagents"].values():
        subagent["tools"] = only_known(subagent["tools"])
    return Harness.model_validate(content)
