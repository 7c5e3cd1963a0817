"""From cases to a bank of solved steps. No model is asked, and only harmless tools run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.harness.bank import MAX_STEPS, Bank, SolvedStep
from harness_search.harness.examples import Example, ExampleCall
from harness_search.harness.step.hooks import trim
from harness_search.harness.step.messages import calls_with_results, text_of
from harness_search.models.exchange import tool_call
from harness_search.search.conversation_end import MAX_CHARS, conversation_end
from harness_search.search.conversations import (
    are_steps,
    logged_calls,
    solution_in,
    without_prompt,
)
from harness_search.search.critic.writes import Writes
from harness_search.search.solutions import doubtful_write, rehearsed
from harness_search.search.spellings import spellings
from harness_search.search.varying import with_context
from harness_search.task.case import Case
from harness_search.task.inputs.transcripts import turn_starts
from harness_search.task.labels import Label, covering
from harness_search.task.task import Task


def solved_bank(
    task: Task,
    cases: Sequence[Case],
    labels: Sequence[Label],
    teacher: Mapping[str, Example] | None = None,
    embedding_model: str | None = None,
) -> Bank:
    """`labels` are those of all splits, and `teacher` holds traces by the id of their case."""
    return bank_of(task, solved_steps(task, cases, labels, teacher or {}), labels, embedding_model)


def bank_of(
    task: Task, steps: Iterable[SolvedStep], labels: Sequence[Label], embedding_model: str | None
) -> Bank:
    spelt = spellings(task, labels)
    kept = whole_groups((_respelt(step, spelt) for step in steps), MAX_STEPS)
    names = tuple(dict.fromkeys(spelt.values()))
    # What a case expects may be no answer, but the name of a tool or a value for the grader.
    known = {name.casefold() for name in names}
    answers = [step.answer.casefold() in known for step in kept if step.answer is not None]
    are_answers = 2 * sum(answers) > len(answers)
    return Bank(
        steps=kept,
        labels=names if are_answers else (),
        descriptions=_descriptions(task, kept),
        embedding_model=embedding_model,
    )


def _respelt(step: SolvedStep, spelt: Mapping[str, str]) -> SolvedStep:
    label = spelt.get(step.answer) if step.answer else None
    return step if label in (None, step.answer) else step.model_copy(update={"answer": label})


def _descriptions(task: Task, steps: Sequence[SolvedStep]) -> dict[str, str]:
    """Of the tools that a first request can lead straight to. Others must wait for something."""
    names = {step.calls[0].name for step in steps if len(step.calls) == len(step.messages) == 1}
    return {
        name: f"{name.replace('_', ' ')}: {one_line(task.specs[name].description, 200)}"
        for name in sorted(names & task.specs.keys())
    }


def whole_groups(steps: Iterable[SolvedStep], most: int) -> tuple[SolvedStep, ...]:
    """The first groups that fit. A step that was left out would be judged by its group's others."""
    groups: dict[str | int, list[SolvedStep]] = {}
    for at, step in enumerate(steps):
        groups.setdefault(step.group or step.case or at, []).append(step)
    kept: list[SolvedStep] = []
    for group in groups.values():
        if len(kept) + len(group) <= most:
            kept += group
    return tuple(kept)


def solved_steps(
    task: Task, cases: Sequence[Case], labels: Sequence[Label], teacher: Mapping[str, Example]
) -> list[SolvedStep]:
    if are_steps(cases):
        return [with_context(s, case, task.instructions) for case in cases for s in _logged(case)]
    # One case of each label comes first, as the rehearsal's time or the bank's room may run out.
    by_id = {case.id: case for case in chain(covering(cases, 0), cases)}
    firsts: dict[str, str] = {}  # cases with the same request are held out together
    steps: list[SolvedStep] = []
    for key, solution in _trusted_solutions(task, by_id, labels, teacher).items():
        case = by_id[key]
        opening = without_prompt(case) or [{"role": "user", "content": case.input}]
        rest = _after_opening(teacher[key], opening) if task.user else _as_messages(solution)
        group = case.group or firsts.setdefault(case.input, key)
        made = _split([*opening, *rest], len(opening), key, None if group == key else group)
        steps += (with_context(step, case, task.instructions) for step in made)
    return steps


def written_steps(example: Example) -> Iterator[SolvedStep]:
    """Of an example that a proposer wrote. Without an answer, it ends on its last call."""
    opening = [*example.history, {"role": "user", "content": example.input}]
    rest = _as_messages(example)[: -1 if example.answer is None else None]
    for step in _split([*opening, *rest], len(opening), "", None):
        yield step.model_copy(update={"case": None, "context": example.context, "written": True})


def _trusted_solutions(
    task: Task, cases: Mapping[str, Case], labels: Sequence[Label], teacher: Mapping[str, Example]
) -> dict[str, Example]:
    taught = {key: solution_in(teacher[key], cases[key], task) for key in cases if key in teacher}
    # Without tools, a case's own label is worth more than a teacher's answer.
    untaught = [case for case in cases.values() if not (task.tools and case.id in taught)]
    found = taught | ({} if task.user else rehearsed(task, untaught))
    # Not the search's own evidence, which grows with the model's passes.
    writes = Writes(task, cases, teacher, labels, rehearse=False)
    writes.add_solutions(found.values() if writes.names else ())
    return {
        key: solution
        for key in cases
        if (solution := found.get(key))
        and all(call.name in task.specs for call in solution.calls)
        and doubtful_write(solution, writes) is None
    }


def _logged(case: Case) -> Iterator[SolvedStep]:
    calls = [ExampleCall(name=c["name"], arguments=c["arguments"]) for c in logged_calls(case)]
    return _step(case.messages, calls, as_text(case.expected or ""), case.id, case.group)


def _as_messages(solution: Example) -> list[Json]:
    """One that ends on a call answers with its result, so that a router learns to stop."""
    messages: list[Json] = []
    for number, call in enumerate(solution.calls):
        written = tool_call(f"solved_{number}", call.name, as_text(call.arguments))
        messages.append({"role": "assistant", "tool_calls": [written]})
        messages.append({"role": "tool", "tool_call_id": written["id"], "content": call.result})
    last = solution.calls[-1].result if solution.calls else ""
    answer = last if solution.answer is None else solution.answer
    return [*messages, {"role": "assistant", "content": answer}]


def _after_opening(trace: Example, opening: list[Json]) -> list[Json]:
    """All the turns of a teacher's conversation, from the case's request on."""
    earlier = [*trace.history, {"role": "user", "content": trace.input}]
    start = turn_starts(earlier)[: len(turn_starts(opening))][-1]
    return [*earlier[start + 1 :], *_as_messages(trace)]


def _split(messages: list[Json], first: int, case: str, group: str | None) -> Iterator[SolvedStep]:
    """A step for each of the assistant's messages, from `first` on."""
    for at in range(first, len(messages)):
        if messages[at]["role"] == "assistant":
            made = (call for _, (call, _) in calls_with_results(messages, at))
            calls = [ExampleCall(name=call.name, arguments=call.arguments) for call in made]
            yield from _step(messages[:at], calls, text_of(messages[at]), case, group)


def _step(
    messages: Sequence[Json], calls: Sequence[ExampleCall], text: str, case: str, group: str | None
) -> Iterator[SolvedStep]:
    """None before the user has spoken."""
    if end := conversation_end(messages, calls):
        answer = None if calls else trim(text, MAX_CHARS["user"])
        yield SolvedStep(messages=end, calls=tuple(calls), answer=answer, case=case, group=group)
