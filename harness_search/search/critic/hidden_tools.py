"""Finds a write, or a tool that some case expects, which an edit would keep the model from."""

import ast
from collections.abc import Iterator
from itertools import takewhile

from harness_search.common.tool_names import FINISH, RESERVED_TOOLS
from harness_search.harness.code import source as code
from harness_search.harness.hooks import CallOrder, CheckArgument, Confirm, StopAfter
from harness_search.harness.schema import Example, Harness, Stage
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief
from harness_search.task.exact import exact
from harness_search.task.labels import CALLED


def newly_hidden(edited: Harness, brief: Brief, writes: Writes) -> str | None:
    """Why the edit may cost a call that no score would miss, and the remedy."""
    before = brief.harness
    for name in expected_tools(brief):
        if _can_call(before, name) and not _can_call(edited, name):
            return f"it leaves no way to call {name}, which some cases expect; keep it on offer"
    for name in unlisted_tools(brief):
        if _can_call(before, name) and not _can_call(edited, name):
            return f"it leaves no way to call {name}, which the program offers; drop the filter"
    known = (*before.examples, *before.bank_examples)
    examples = [one for one in (*edited.examples, *edited.bank_examples) if one not in known]
    writes.add_solutions(examples)
    for name in writes.names:
        if _can_call(before, name) and (cause := _risk(edited, brief, examples, name, writes)):
            return f"{cause}; {remedy(brief, name)}"
    return None


def expected_tools(brief: Brief) -> list[str]:
    """Those that a case of any split names. The default grader looks at no calls."""
    grades_calls = brief.task.grade not in (None, exact)
    named = {label.value for label in brief.labels if label.field != CALLED or grades_calls}
    return [name for name in brief.task.specs if name in named]


def unlisted_tools(brief: Brief) -> list[str]:
    """A program may offer tools that are not known before it runs."""
    if not brief.task.has_program:
        return []
    calls = (call for rollout in brief.earlier() for call in rollout.trajectory.calls)
    own = {*brief.task.specs, *brief.harness.code.tools, *brief.harness.subagents, *RESERVED_TOOLS}
    return sorted({call.name for call in calls if call.status in ("ok", "error")} - own)


def remedy(brief: Brief, name: str) -> str:
    if brief.task.specs[name].side_effects:
        return f"{name} is a write, and neither the grader nor the logs show when it is needed"
    return (
        f"{name} may be a write, as it is not declared with side_effects=False, and neither the "
        "grader nor the logs show when it is needed"
    )


def _risk(
    edited: Harness, brief: Brief, examples: list[Example], name: str, writes: Writes
) -> str | None:
    before = brief.harness
    # What was in the way is judged again if the code that makes the write has changed.
    known = list(_obstacles(before, name)) if _code(edited, name) == _code(before, name) else []
    obstacles = [one for one in _obstacles(edited, name) if one not in known]
    skipping = [one for one in examples if _callers(edited, name).isdisjoint(_called(one))]
    if _acts_with(edited, name):  # an example shows the decision, and code makes the call
        skipping = []
    if brief.task.user:  # an example is one turn, and another of its conversation may write
        writing = {one.case for one in edited.examples if name in _called(one)} - {None}
        skipping = [one for one in skipping if one.case not in writing]
    if not (obstacles or skipping) or writes.is_unneeded(name):
        return None
    visibility = writes.visibility(name)
    if visibility == "sees":  # a score shows whatever else goes wrong
        return None if _can_call(edited, name) else f"it leaves no way to call {name}"
    # Generated code may take it over, unless it could skip a write that the grader is blind to.
    is_undeclared = brief.task.specs[name].side_effects is None
    if visibility == "unknown" or (is_undeclared and _is_always_called(edited, name)):
        known = list(_obstacles(before, name, through_code=True))
        obstacles = [o for o in _obstacles(edited, name, through_code=True) if o not in known]
    if obstacles:
        return obstacles[0][0]
    if any(one.case is None or writes.needs(one.case, name) is not False for one in skipping):
        return f"an example does not call {name}, and may teach the model to skip it"
    return None


def _obstacles(
    harness: Harness, name: str, *, through_code: bool = False
) -> Iterator[tuple[str, object]]:
    """Each thing that may stop the model from making the write, in words and as data."""
    ways = _offered(harness, _callers(harness, name) if through_code else {name})
    if not ways and not (through_code and _acts_with(harness, name)):
        yield f"the filter hides {name}", None
    stages = harness.tools.stages
    last = [stage for stage in _reached(harness) if FINISH in stage.tools or not stage.until]
    is_forced = through_code and any(s.until and ways.issuperset(s.until) for s in stages)
    if not is_forced and any(ways.isdisjoint(stage.tools) for stage in last):
        yield f"the stages may end the work before {name} is offered", stages
    for key, hook in harness.hooks.items():
        if isinstance(hook, StopAfter) and not (through_code and ways.issuperset(hook.tools)):
            yield f"the hook {key} may end the work before a call of {name}", hook
        if isinstance(hook, CallOrder | CheckArgument) and hook.tool in ways:
            yield f"the hook {key} may refuse a call of {name}", hook
        if isinstance(hook, Confirm) and ways.intersection(hook.tools):
            yield f"the hook {key} may refuse a call of {name}", hook
    if harness.router:
        yield f"the router may decide against {name}", harness.router
    if harness.arguments:
        yield f"the held arguments may rule out a call of {name}", harness.arguments
    for key, source in harness.code.hooks.items():
        if "before_call" in code.hook_functions(source):
            yield f"the hook {key} may refuse a call of {name}", source


def _can_call(harness: Harness, name: str) -> bool:
    hooks = harness.code.hooks.values()
    if _acts_with(harness, name) or any(name in code.called_tools(source) for source in hooks):
        return True
    ways, stages = _offered(harness, _callers(harness, name)), list(_reached(harness))
    all_are_offered = not stages or not _is_final(harness, stages[-1])
    return bool(ways) and (all_are_offered or any(ways.intersection(s.tools) for s in stages))


def _acts_with(harness: Harness, name: str) -> bool:
    """Code that acts on the model's answer can call it."""
    hooks = harness.code.hooks.values()
    return any(
        "after_answer" in code.hook_functions(one) and code.may_call(one, name) for one in hooks
    )


def _callers(harness: Harness, name: str) -> set[str]:
    """The tool itself, and the generated tools and sub-agents that can call it."""
    tools = {key for key, source in harness.code.tools.items() if code.may_call(source, name)} | {
        name
    }
    return tools | {key for key, one in harness.subagents.items() if tools.intersection(one.tools)}


def _code(harness: Harness, name: str) -> list[object]:
    callers = sorted(_callers(harness, name) - {name})
    return [harness.code.tools.get(key) or harness.subagents[key] for key in callers]


def _is_always_called(harness: Harness, name: str) -> bool:
    """Each generated tool that calls it does so before its first branch or loop."""

    def opening(key: str) -> str:
        nodes = code.parse(harness.code.tools[key]).body
        body = next(n.body for n in nodes if isinstance(n, ast.FunctionDef) and n.name == key)
        simple = takewhile(lambda s: isinstance(s, ast.Expr | ast.Assign | ast.Return), body)
        return "\n".join(map(ast.unparse, simple))

    callers = _callers(harness, name) - {name}
    return bool(callers) and all(
        k in harness.code.tools and code.may_call(opening(k), name) for k in callers
    )


def _offered(harness: Harness, names: set[str]) -> set[str]:
    allow = harness.tools.allow
    return {name for name in names if allow is None or name in allow or name in harness.subagents}


def _reached(harness: Harness) -> Iterator[Stage]:
    for stage in harness.tools.stages:
        yield stage
        if _is_final(harness, stage):
            return


def _is_final(harness: Harness, stage: Stage) -> bool:
    stops = (hook.tools for hook in harness.hooks.values() if isinstance(hook, StopAfter))
    return set(stage.until) <= {tool for tools in stops for tool in tools}


def _called(example: Example) -> set[str]:
    return {call.name for call in example.calls}
