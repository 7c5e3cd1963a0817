"""Hooks that let every logged call of the train conversations through."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

from harness_search.agents.client_step import logged_step
from harness_search.common.data import digest
from harness_search.harness import edit as ops
from harness_search.harness.edit import Edit
from harness_search.harness.hooks import CallOrder, CheckArgument, Confirm, Hook
from harness_search.harness.schema import Harness
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.search.conversations import conversation_of, logged_calls
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.miner.from_successes import idea
from harness_search.search.proposers.scripted_step import calling
from harness_search.task.case import Case
from harness_search.task.task import Task
from harness_search.tools.toolset import ToolSpec

MIN_CONVERSATIONS = 5
"""What fewer have in common may be chance."""


def hook_edits(brief: Brief) -> Iterator[Edit]:
    """One edit for each kind of hook."""
    steps: defaultdict[str, list[Case]] = defaultdict(list)
    for step in brief.train.values():
        for name in {call["name"] for call in logged_calls(step)} & brief.task.specs.keys():
            steps[name].append(step)
    kept: defaultdict[str, list[Hook]] = defaultdict(list)
    for name, calling_it in sorted(steps.items()):
        if _are_enough(calling_it):
            hooks = list(_guesses(brief.task.specs[name], calling_it, sorted(steps)))
            for hook in _kept(hooks, calling_it, brief.task):
                kept[hook.kind].append(hook)
    for kind, summary in _SUMMARIES.items():
        named = ((f"{kind}_{digest(hook.model_dump())[:8]}", hook) for hook in kept[kind])
        operations = (ops.SetHook(name=name, hook=hook) for name, hook in named)
        yield from idea(
            summary, "tool_use", "Calls that no log would make are refused.", operations
        )


_SUMMARIES = {
    "confirm": "refuse a call before the user confirms it, where the logs always wait",
    "check_argument": "refuse a made-up argument, where the logs always copy it",
    "call_order": "refuse a call before those that the logs always make first",
}


def _are_enough(steps: Sequence[Case]) -> bool:
    return len(set(map(conversation_of, steps))) >= MIN_CONVERSATIONS


def _guesses(spec: ToolSpec, steps: Sequence[Case], tools: Sequence[str]) -> Iterator[Hook]:
    yield Confirm(tools=(spec.name,))
    yield from (CallOrder(tool=spec.name, after=(other,)) for other in tools if other != spec.name)
    for name, schema in spec.parameters.get("properties", {}).items():
        # A user may choose among fixed values without naming one.
        is_choice = isinstance(schema, dict) and "enum" in schema
        if not is_choice and _are_enough([s for s in steps if _passes_text(s, spec.name, name)]):
            yield CheckArgument(tool=spec.name, argument=name, grounded=True)


def _passes_text(step: Case, tool: str, argument: str) -> bool:
    given = (call["arguments"] for call in logged_calls(step) if call["name"] == tool)
    return any(isinstance(one.get(argument), str) for one in given)


def _kept(hooks: list[Hook], steps: Sequence[Case], task: Task) -> list[Hook]:
    for step in steps:
        if hooks and _refuses(hooks, step, task):
            hooks = [hook for hook in hooks if not _refuses([hook], step, task)]
    return hooks


def _refuses(hooks: Sequence[Hook], step: Case, task: Task) -> bool:
    harness = Harness(hooks={f"hook_{at}": hook for at, hook in enumerate(hooks)})
    with closing(HarnessedModel(harness, calling(logged_calls(step)), max_steps=1)) as model:
        done = model.stop(logged_step(model, step.messages, task.specs))
    return sum(call.status == "ok" for call in done.calls) < len(logged_calls(step))
