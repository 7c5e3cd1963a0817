"""A brief as text, for a proposer that reads."""

import math
from collections.abc import Mapping

from harness_search.core import harness_folder
from harness_search.core.case import Case
from harness_search.core.data import as_text
from harness_search.core.errors import one_line
from harness_search.core.harness import Example
from harness_search.core.trajectory import Event, Rollout
from harness_search.proposers.brief import Brief

PAGE_CHARS = 12_000
ATTEMPTS_SHOWN = 30


def page(text: str, number: int) -> str:
    pages = max(1, math.ceil(len(text) / PAGE_CHARS))
    if not 1 <= number <= pages:
        return f"There is no page {number}: the last is {pages}."
    part = text[(number - 1) * PAGE_CHARS : number * PAGE_CHARS]
    return f"{part}\n[page {number} of {pages}]" if pages > 1 else part


def overview(brief: Brief, teacher: Mapping[str, Example]) -> str:
    attempts = [
        f"- {a.edit.summary} [{', '.join(sorted(a.edit.parts))}]. "
        f"Predicted: {one_line(a.edit.prediction)} Outcome: {a.verdict}"
        for a in brief.attempts[-ATTEMPTS_SHOWN:]
    ]
    tools = [f"- {s.name}: {one_line(s.description, 80)}" for s in brief.task.specs.values()]
    sections = {
        "The task's instructions": page(brief.task.instructions, 1),
        "The task's tools": "\n".join(tools) or "None.",
        "The harness to edit": page(harness_files(brief), 1),
        "Locked parts": ", ".join(brief.task.locked),
        "Rollouts to read": "\n".join(map(headline, brief.shown)),
        "The failure to aim at": brief.target,
        "Cases with a teacher's trace": ", ".join(list(teacher)[:50]),
        "Earlier edits": "\n".join(attempts),
    }
    return "\n\n".join(f"## {title}\n{text}" for title, text in sections.items() if text)


def harness_files(brief: Brief) -> str:
    files = harness_folder.render(brief.harness.content())
    return "\n".join(f"--- {name}\n{text}" for name, text in files.items())


def headline(rollout: Rollout) -> str:
    calls = len(rollout.trajectory.calls)
    verdict = rollout.mode or "passed"
    return f"- {rollout.case}: score {rollout.score.value:.2f}, {calls} calls, {verdict}"


def trajectory(rollout: Rollout, case: Case) -> str:
    score, done = rollout.score, rollout.trajectory
    verdict = {
        "Score": f"{score.value:g}",
        "Ending": done.ending,
        "Failed checks": ", ".join(score.failed_checks),
        "Feedback": score.feedback,
        "Expected": "" if case.expected is None else one_line(as_text(case.expected), 2000),
    }
    head = [f"{name}: {value}" for name, value in verdict.items() if value]
    steps = [f"[{number}] {_event(event)}" for number, event in enumerate(done.events, 1)]
    return "\n".join([*head, f"Request: {case.input}", *steps, f"Answer: {done.answer}"])


def example(trace: Example) -> str:
    calls = [f"{call.name}({as_text(call.arguments)}) -> {call.result}" for call in trace.calls]
    return "\n".join([f"Request: {trace.input}", *calls, f"Answer: {trace.answer}"])


def _event(event: Event) -> str:
    agent = f"(in {event.agent}) " if event.agent else ""
    if event.kind == "call":
        return f"{agent}{event.name}({as_text(event.arguments)}) -> {event.status}: {event.text}"
    return f"{agent}{'model' if event.kind == 'say' else 'runtime'}: {event.text}"
