"""Hooks and settings against what goes wrong in failed rollouts, the commonest fault first."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness_search.agents.rollout import Rollout
from harness_search.common.data import as_text, digest
from harness_search.common.tool_names import FINISH
from harness_search.harness import edit as ops
from harness_search.harness import hooks
from harness_search.harness.edit import Edit, FailureClass, Operation
from harness_search.harness.schema import Condenser, Decoding, Example
from harness_search.search.critic.hidden_tools import expected_tools
from harness_search.search.proposers.brief import Brief

LONG_RESULT_CHARS = 4000
LONG_ROLLOUT_CALLS = 24


def edits_against(brief: Brief, demos: Sequence[Example]) -> list[Edit]:
    # A failure on a case that has since become an example was under an earlier harness.
    examples = {example.case for example in brief.harness.examples}
    failures = [one for one in brief.shown if not one.passed and one.case not in examples]
    found = [
        edit
        for rollout in failures
        for edit in {e.summary: e for e in _fixes(rollout, brief, demos)}.values()
    ]
    counts = Counter(edit.summary for edit in found)
    by_summary = {edit.summary: edit for edit in found}
    return [by_summary[summary] for summary, _ in counts.most_common()]


def _fix(summary: str, cause: FailureClass, *operations: Operation) -> Edit:
    prediction = "Failed rollouts show this fault, and can no longer make it."
    return Edit(summary=summary, failure_class=cause, prediction=prediction, operations=operations)


def _fixes(rollout: Rollout, brief: Brief, demos: Sequence[Example]) -> Iterator[Edit]:
    done = rollout.trajectory
    calls = [call for call in done.calls if call.name in brief.task.specs]
    if len({(call.name, as_text(call.arguments)) for call in calls}) < len(calls):
        hook = ops.SetHook(name="no_repeat", hook=hooks.NoRepeat())
        yield _fix("refuse a repeated call", "planning", hook)
    if brief.task.specs and not done.calls:
        required = ops.SetDecoding(decoding=Decoding(require_tool_call=True))
        yield _fix("require a tool call", "tool_use", required)
    if any(len(call.text) > LONG_RESULT_CHARS for call in calls):
        trimmed = hooks.TrimResult(max_chars=LONG_RESULT_CHARS // 2)
        yield _fix("trim long results", "long_context", ops.SetHook(name="trim", hook=trimmed))
    if done.ending == "context_overflow" or len(calls) > LONG_ROLLOUT_CALLS:
        condenser = Condenser(kind="summary", max_steps=12, keep_steps=4)
        yield _fix("summarise old steps", "long_context", ops.SetCondenser(condenser=condenser))
    if done.ending == "cut_off":
        yield _fix(
            "ask for short replies", "instruction_following", ops.ChangeRules(add=("Be brief.",))
        )
    if done.ending in ("step_limit", "stuck"):
        reminder = hooks.Reminder(text=f"If the task is done, call {FINISH}.")
        yield _fix("remind it to finish", "planning", ops.SetHook(name="finish", hook=reminder))
    if demos:
        yield from _departures(rollout, brief, demos)


def _departures(rollout: Rollout, brief: Brief, demos: Sequence[Example]) -> Iterator[Edit]:
    """Where the rollout breaks a pattern that every demonstration keeps."""
    routes = [[call.name for call in demo.calls] for demo in demos]
    always = sorted(set(routes[0]).intersection(*routes))
    seen, made = brief.train[rollout.case].input, list[str]()
    for call in rollout.trajectory.calls:
        using = [route[: route.index(call.name)] for route in routes if call.name in route]
        before = sorted(set(using[0]).intersection(*using)) if using else []
        if not set(before) <= set(made):
            order = hooks.CallOrder(tool=call.name, after=tuple(before))
            summary = f"refuse {call.name} before {', '.join(before)}"
            yield _fix(summary, "planning", ops.SetHook(name=f"order_{call.name}"[:64], hook=order))
        for name, value in call.arguments.items() if isinstance(call.arguments, dict) else ():
            if as_text(value) not in seen and _always_copied(demos, call.name, name):
                check = hooks.CheckArgument(tool=call.name, argument=name, grounded=True)
                hook = ops.SetHook(name=f"copy_{digest(call.name, name)[:8]}", hook=check)
                yield _fix(f"refuse a made-up {name} in {call.name}", "tool_use", hook)
        if call.status == "ok":
            seen += f"\n{call.text}"
            made.append(call.name)
    endings = tuple(sorted({route[-1] for route in routes})) if all(routes) else ()
    unfinished = not set(always) <= set(made) or (endings and set(made).isdisjoint(endings))
    # A case that expects some other tool could never finish.
    covers_all = set(expected_tools(brief)) <= {name for route in routes for name in route}
    if rollout.trajectory.ending == "answered" and unfinished and covers_all:
        stop = hooks.StopCheck(called_all=tuple(always), called_any=endings)
        yield _fix("refuse to stop early", "planning", ops.SetHook(name="not_done", hook=stop))


def _always_copied(demos: Sequence[Example], tool: str, argument: str) -> bool:
    """Whether each demonstration takes this argument from the request or an earlier result."""
    copied = [
        any(
            as_text(call.arguments[argument]) in text
            for text in (demo.input, *(c.result for c in demo.calls[:at]))
        )
        for demo in demos
        for at, call in enumerate(demo.calls)
        if call.name == tool and argument in call.arguments
    ]
    return bool(copied) and all(copied)
