"""A brief as text, for a proposer that reads."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files

from harness_search.agents.conversation import USER
from harness_search.agents.rollout import Rollout
from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.harness import folder as harness_folder
from harness_search.harness.edit import Operation
from harness_search.harness.schema import Example, Harness
from harness_search.harness.trajectory import Event, Route, Trajectory
from harness_search.search.conversations import (
    are_steps,
    lines,
    logged_calls,
    logged_move,
    without_prompt,
)
from harness_search.search.proposers.brief import Brief, Effect, PastEdit, Rejection, TrainResults
from harness_search.search.proposers.case_lines import call_text, effect_text
from harness_search.task.case import Case
from harness_search.task.score import Score

PAGE_CHARS = 12_000
IDS_IN_SHORT = 4
LISTED_LINES, LISTED_CHARS = 3, 400


def guide() -> str:
    return f"{text_file('guide.md')}\n{text_file('recipes.md')}"


def text_file(file: str) -> str:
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


@dataclass(frozen=True)
class Remembered:
    """An earlier edit, and what came of it."""

    past: PastEdit | Rejection
    effect: Effect | None = None

    def in_short(self) -> str:
        edit = self.past.edit
        return (
            f"{one_line(edit.summary, 150)} [{', '.join(sorted(edit.parts))}]. "
            f"Predicted: {one_line(edit.prediction, 100)} Outcome: {self._outcome(IDS_IN_SHORT)}"
        )

    def in_full(self) -> str:
        edit = self.past.edit
        head = [edit.summary, f"Class: {edit.failure_class}", f"Predicted: {edit.prediction}"]
        return "\n".join([*head, f"Outcome: {self._outcome(None)}", operations(edit.operations)])

    def _outcome(self, most_ids: int | None) -> str:
        if isinstance(self.past, Rejection):
            return f"never run, as {self.past.reason}"
        if self.effect and self.effect.compared:
            return f"{self.past.verdict}; {effect_text(self.effect, most_ids)}"
        return self.past.verdict


def memory(brief: Brief, results: TrainResults) -> dict[str, Remembered]:
    rejected = {f"rejected-{n}": Remembered(one) for n, one in enumerate(brief.rejections, 1)}
    return rejected | {
        f"edit-{at + 1}": Remembered(one, results.effects.get(at))
        for at, one in enumerate(brief.attempts)
    }


def operations(listed: Iterable[Operation]) -> str:
    written = []
    for operation in listed:
        fields = operation.model_dump(mode="json")
        source = fields.pop("source") if fields.get("source") else ""
        written.append(f"{as_text(fields)}\n{source}".strip())
    return "\n".join(written)


def harness_files(harness: Harness) -> str:
    """Without the examples for the bank, which may be many."""
    rendered = harness_folder.render(harness.model_copy(update={"bank_examples": ()}).content())
    return "\n".join(f"--- {name}\n{text}" for name, text in rendered.items())


def tools(brief: Brief) -> dict[str, Json]:
    """Each tool's schema, and what code that calls it has to know."""
    described: dict[str, Json] = {}
    has_steps = are_steps(brief.train.values())
    for toolset in brief.task.toolsets:
        for spec in toolset.specs():
            entry = spec.as_function()
            if toolset.returns_text:
                entry["returns"] = "a str; if it holds JSON, parse it"
            if spec.side_effects and not has_steps:
                entry["note"] = (
                    "During a search its calls are recorded for the grader, and not made."
                )
            described[spec.name] = entry
    return described


def train_cases(brief: Brief) -> str:
    return "\n".join(as_text(_listed(case)) for case in brief.train.values())


def answers(brief: Brief) -> str:
    """What `train_cases` holds, in fewer bytes."""
    rows = []
    for case in brief.train.values():
        listed = _listed(case)
        calls = ", ".join(call_text(one["name"], one["arguments"]) for one in logged_calls(case))
        asked = " / ".join(listed.get("last_messages", ())) or case.input
        if calls or listed["expected"] is not None:
            rows.append(f"{case.id} | {asked} | {calls or as_text(listed['expected'])}")
    return "\n".join(rows) or "The cases hold no answers. A grader checks what was done."


def _listed(case: Case) -> Json:
    listed: Json = {"case": case.id, "input": case.input}
    if len(without_prompt(case)) > 1:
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
    return "\n".join([*head, *course(done)])


def course(done: Trajectory) -> list[str]:
    steps = [f"[{number}] {event(one)}" for number, one in enumerate(done.events, 1)]
    return [*steps, *map(_route, done.routes), f"Answer: {done.answer}"]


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
