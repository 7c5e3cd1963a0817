"""A brief as text, for a proposer that reads."""

import math
import re
from collections.abc import Iterable
from importlib.resources import files

from harness_search.agents.conversation import USER
from harness_search.agents.rollout import Rollout
from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.harness import folder as harness_folder
from harness_search.harness.edit import Operation
from harness_search.harness.schema import Example
from harness_search.harness.trajectory import Event, Route
from harness_search.search.conversations import are_steps, lines, logged_move, without_prompt
from harness_search.search.critic.hidden_tools import unlisted_tools
from harness_search.search.proposers.brief import Brief, PastEdit, Rejection
from harness_search.search.varying import what_varies
from harness_search.task.case import Case
from harness_search.task.labels import by_field
from harness_search.task.score import Score
from harness_search.task.task import Task

PAGE_CHARS = 12_000
MOST_LABELS = 200
LISTED_LINES, LISTED_CHARS = 3, 400
OLDER = "These ran under an earlier harness. Try train cases to see if this one still fails."


def guide() -> str:
    return _text("guide.md")


def _text(file: str) -> str:
    return files(__package__).joinpath(file).read_text(encoding="utf-8")


def page(text: str, number: int, *, data: bool = False, size: int = PAGE_CHARS) -> str:
    pages = max(1, math.ceil(len(text) / size))
    if not 1 <= number <= pages:
        return f"There is no page {number}: the last is {pages}."
    part = text[(number - 1) * size : number * size]
    part = fenced(part) if data else part
    return f"{part}\n[page {number} of {pages}]" if pages > 1 else part


def fenced(text: str) -> str:
    """Between fences that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}data\n{text}\n{fence}"


def sections(brief: Brief) -> dict[str, str]:
    """What a proposer reads first, by title. The newest edit comes first."""
    specs = brief.task.specs.values()
    remembered = [f"- {name}: {_in_short(one)}" for name, one in memory(brief).items()]
    has_steps = are_steps(brief.train.values())
    every = {
        "The cases are logged steps": has_steps and _text("steps.md"),
        "The task's instructions": brief.task.instructions,
        "The system prompt varies": what_varies(brief.train.values(), brief.task.instructions),
        "The task's tools": "\n".join(f"- {s.name}: {one_line(s.description, 80)}" for s in specs),
        "Other tools that the program's model has called": ", ".join(unlisted_tools(brief)),
        "Tools that may write": ", ".join(s.name for s in specs if not s.is_harmless),
        "Labels that must stay possible": "\n".join(
            f"- {'.'.join(field) or 'the answer'}: {one_line(as_text(values), 6000)}"
            for field, values in by_field(brief.labels).items()
            if len(values) <= MOST_LABELS
        ),
        "The harness to edit": harness_files(brief),
        "The bank that the search adds to it": brief.bank
        and brief.harness.needs_bank
        and str(brief.bank()),
        "Locked parts": ", ".join(brief.task.locked),
        "Allowed size": f"This edit may add {brief.max_edit_chars:,} characters, examples and "
        "indentation aside. The allowance shrinks as the budget runs down.",
        "Rollouts to read": "\n".join(
            [*map(headline, brief.shown), *[OLDER] * brief.shown_are_older]
        ),
        "The failure to aim at": brief.target and one_line(brief.target),
        "Cases with a teacher's trace": ", ".join(brief.teacher),
        "Earlier edits": "\n".join(reversed(remembered)),
    }
    return {title: text for title, text in every.items() if text}


def memory(brief: Brief) -> dict[str, PastEdit | Rejection]:
    rejected = {f"rejected-{n}": one for n, one in enumerate(brief.rejections, 1)}
    return {**rejected, **{f"edit-{n}": one for n, one in enumerate(brief.attempts, 1)}}


def in_full(remembered: PastEdit | Rejection) -> str:
    edit = remembered.edit
    head = [edit.summary, f"Class: {edit.failure_class}", f"Predicted: {edit.prediction}"]
    return "\n".join([*head, f"Outcome: {_outcome(remembered)}", operations(edit.operations)])


def operations(listed: Iterable[Operation]) -> str:
    written = []
    for operation in listed:
        fields = operation.model_dump(mode="json")
        source = fields.pop("source") if fields.get("source") else ""
        written.append(f"{as_text(fields)}\n{source}".strip())
    return "\n".join(written)


def harness_files(brief: Brief) -> str:
    rendered = harness_folder.render(brief.harness.content())
    return "\n".join(f"--- {name}\n{text}" for name, text in rendered.items())


def tools(task: Task) -> dict[str, Json]:
    """Each tool's schema, and what code that calls it has to know."""
    described: dict[str, Json] = {}
    for toolset in task.toolsets:
        for spec in toolset.specs():
            entry = spec.as_function()
            if toolset.returns_text:
                entry["returns"] = "a str; if it holds JSON, parse it"
            if spec.side_effects:
                entry["note"] = (
                    "During a search its calls are recorded for the grader, and not made."
                )
            described[spec.name] = entry
    return described


def train_cases(brief: Brief) -> str:
    return "\n".join(as_text(_listed(case)) for case in brief.train.values())


def _listed(case: Case) -> Json:
    listed: Json = {"case": case.id, "input": case.input}
    if case.messages:
        last = [*lines(without_prompt(case)[-LISTED_LINES:])]
        listed["last_messages"] = [one_line(line, LISTED_CHARS) for line in last]
    return listed | {"expected": logged_move(case) if case.step_kind else case.expected}


def headline(rollout: Rollout) -> str:
    calls = len(rollout.trajectory.calls)
    verdict = one_line(rollout.mode or "passed")
    return f"- {rollout.case}: score {rollout.score.value:.2f}, {calls} calls, {verdict}"


def grade(score: Score, case: Case) -> list[str]:
    verdict = {
        "Score": f"{score.value:g}",
        "Failed checks": ", ".join(score.failed_checks),
        "Feedback": score.feedback,
    }
    if case.step_kind:
        verdict[f"The log's {case.step_kind}"] = logged_move(case)
    elif case.expected is not None:
        verdict["Expected"] = as_text(case.expected)
    return [f"{name}: {value}" for name, value in verdict.items() if value]


def trajectory(rollout: Rollout, case: Case) -> str:
    done = rollout.trajectory
    used = f"Tokens: {done.usage.input_tokens:,} read, {done.usage.output_tokens:,} written"
    head = [f"Ending: {done.ending}", used, *grade(rollout.score, case), *_opening(case)]
    steps = [f"[{number}] {event(one)}" for number, one in enumerate(done.events, 1)]
    return "\n".join([*head, *steps, *map(_route, done.routes), f"Answer: {done.answer}"])


def _route(route: Route) -> str:
    options = ", ".join(f"{move} {chance:.0%}" for move, chance in route.options.items())
    return f"Router: {options}; the model was {'asked' if route.asked_model else 'not asked'}"


def _opening(case: Case) -> list[str]:
    if not case.messages:
        return [f"Request: {case.input}"]
    return ["The conversation so far:", *lines(without_prompt(case)), "What the model did next:"]


def example(trace: Example) -> str:
    calls = [f"{call.name}({as_text(call.arguments)}) -> {call.result}" for call in trace.calls]
    opening = [*lines(trace.history), f"Request: {trace.input}"]
    return "\n".join([*opening, *calls, f"Answer: {trace.answer}"])


def event(one: Event) -> str:
    agent = f"(in {one.agent}) " if one.agent else ""
    if one.kind == "call":
        return f"{agent}{one.name}({as_text(one.arguments)}) -> {one.status}: {one.text}"
    if one.name == USER:
        return one.text
    return f"{agent}{'model' if one.kind == 'say' else 'runtime'}: {one.text}"


def _in_short(remembered: PastEdit | Rejection) -> str:
    edit = remembered.edit
    return (
        f"{one_line(edit.summary)} [{', '.join(sorted(edit.parts))}]. "
        f"Predicted: {one_line(edit.prediction)} Outcome: {_outcome(remembered)}"
    )


def _outcome(remembered: PastEdit | Rejection) -> str:
    if isinstance(remembered, Rejection):
        return f"never run, as {remembered.reason}"
    if remembered.score is None:
        return remembered.verdict
    seen = f"mean score {remembered.score:.2f} in the {remembered.rollouts} rollouts that tried it"
    return f"{remembered.verdict}; {seen}"
