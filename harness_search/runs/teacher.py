"""A teacher model answers the cases that have no `expected`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from harness_search.agents.conversation import USER, exchanges_in
from harness_search.common.data import digest
from harness_search.common.errors import BadInput, BudgetExhausted, OutOfRollouts
from harness_search.common.event_loop import resolve
from harness_search.graders.same_answer import SameAnswer
from harness_search.graders.same_as_teacher import TEACHERS_CALLS, SameAsTeacher
from harness_search.harness.schema import Example, ExampleCall, Harness
from harness_search.harness.step.messages import text_of
from harness_search.harness.trajectory import Event, Trajectory
from harness_search.runs.roles import TEACHER
from harness_search.runs.run import RESCORED, Job, Run, Subject
from harness_search.task.case import Case
from harness_search.task.exact import exact
from harness_search.task.inputs.cells import is_blank
from harness_search.task.inputs.record import Columns
from harness_search.task.messages import whole_conversation
from harness_search.task.output import same_output
from harness_search.task.score import Call, Grade, Outcome
from harness_search.task.session import JudgeNeeded, no_judge
from harness_search.task.task import Task

_NOTE = "teacher's answers"


@dataclass(frozen=True)
class Taught:
    answered: Mapping[str, Case] = field(default_factory=dict)
    """By id, each case with the teacher's answer as its `expected`."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """By id, why the teacher gave no answer."""
    traces: Mapping[str, Example] = field(default_factory=dict)
    """Of train cases only."""

    def labelled(self, cases: Sequence[Case]) -> list[Case]:
        kept = [self.answered.get(c.id, c) for c in cases if c.id not in self.left_out]
        if cases and not kept:
            raise BadInput(
                f"the teacher answered none of {len(cases)} cases ({self.left_out[cases[0].id]}); "
                "name another teacher, or fix the task"
            )
        return kept

    def for_proposers(self, cases: Sequence[Case]) -> list[Case]:
        """Unlike a user's label, a teacher's answer may say anything about its case."""
        return [case for case in cases if case.split == "train" or case.id not in self.answered]

    @property
    def warnings(self) -> list[str]:
        if not self.left_out:
            return []
        asked, cause = len(self.answered) + len(self.left_out), next(iter(self.left_out.values()))
        return [
            f"the teacher failed to answer {len(self.left_out)} of {asked} cases, which are left "
            f"out (the first: {cause})"
        ]


def needs_answer(case: Case) -> bool:
    return case.step_kind is None and is_blank(case.expected)


def teachers_task(task: Task) -> Task:
    """The task as the teacher runs it, whose cases need no `expected`."""
    return replace(task, grade=partial(_grade_against_itself, task))


def with_teachers_calls(task: Task) -> Task:
    """The default grader reads only the answer, so it would pass a wrong write."""
    look_ups = [name for name, spec in task.specs.items() if spec.is_harmless]
    if has_own_grader(task) or not (task.has_program or len(look_ups) < len(task.specs)):
        return task
    answer = task.grade or (same_output if task.output else exact)
    return replace(task, grade=SameAsTeacher(answer, look_ups))


def teach(run: Run, harness: Harness, cases: Sequence[Case]) -> Taught:
    """The teacher's rollouts are journalled, limited and rechecked like any others."""
    if TEACHER not in run.models:
        return Taught()
    subject = Subject(harness, TEACHER)
    jobs = list({case.id: Job(subject, case) for case in cases if needs_answer(case)}.values())
    if not jobs:
        run.report("warning: the teacher is not used, as every case has an expected answer")
    run.report(activity="the teacher is answering", total=len(jobs))
    with run.using(teachers_task(run.task)):
        try:
            results = run.measure(jobs)
        except OutOfRollouts:
            raise
        except BudgetExhausted as error:
            done = sum(run.journal.graded(job.key) is not None for job in jobs)
            raise BudgetExhausted(
                f"the budget ran out when the teacher had answered {done} of {len(jobs)} cases; "
                "resume with a higher --budget-usd, or take fewer cases with --limit"
            ) from error
    answered, left_out, traces = {}, {}, {}
    for job, result in zip(jobs, results, strict=True):
        case, rollout = job.case, run.rollout(job)
        if rollout is None or rollout.trajectory.ending != "answered":
            left_out[case.id] = str(result.mode)
            continue
        answer, calls = rollout.trajectory.answer, _calls(run.task, rollout.trajectory.events)
        if not answer.strip() and not (calls and has_own_grader(run.task)):
            left_out[case.id] = "its answer is empty"
        elif "valid output" in rollout.score.failed_checks:
            left_out[case.id] = rollout.score.feedback
        else:
            answered[case.id] = _labelled(run.task, case, answer, calls)
            if case.split == "train" and rollout.passed:
                traces[case.id] = _trace(run.task, case, rollout.trajectory)
    _note_answers(run, [job.case.id for job in jobs], answered)
    run.taught_cases.update(answered)
    return Taught(answered, left_out, traces)


def _note_answers(run: Run, asked: Sequence[str], answered: Mapping[str, Case]) -> None:
    """An answer changes with what the tools return, and scores against the old one must go."""
    before = run.journal.note(_NOTE) or {}
    now = {key: _answer_hash(answered[key]) if key in answered else None for key in asked}
    if changed := [key for key in now if before.get(key, now[key]) != now[key]]:
        run.journal.mark_stale(changed)
        run.journal.set_note(RESCORED, True)
    run.journal.set_note(_NOTE, before | now)


def _answer_hash(case: Case) -> str:
    return digest(case.expected, case.data.get(TEACHERS_CALLS))


def has_own_grader(task: Task) -> bool:
    return task.grade not in (None, exact) and not isinstance(
        task.grade, SameAnswer | SameAsTeacher
    )


def _labelled(task: Task, case: Case, answer: str, calls: Sequence[Call]) -> Case:
    expected: Any = answer.strip()
    if expected.startswith(("{", "[")):  # then the order of keys does not count
        with suppress(ValueError, RecursionError):
            expected = json.loads(expected)
    data = case.data
    if task.tools or task.has_program:
        logged = [_as_example(call).model_dump() for call in calls]
        data = (Columns if isinstance(data, Columns) else dict)(data)
        if is_blank(data.get("calls")):  # for a grader of the user's
            data["calls"] = logged
        if isinstance(task.grade, SameAsTeacher):
            data[TEACHERS_CALLS] = [{"name": c.name, "arguments": c.arguments} for c in calls]
    return replace(case, expected=expected, data=data)


def _grade_against_itself(task: Task, case: Case, outcome: Outcome) -> Grade:
    """A trace does not teach if the task's own checks fail it. No judge is paid for this."""
    if not task.grade or not has_own_grader(task):
        return True
    calls = [call for call in outcome.calls if call.error is None]
    labelled = _labelled(task, case, outcome.answer, calls)
    try:
        grade: Grade = resolve(task.grade(labelled, replace(outcome, ask=no_judge)))
    except JudgeNeeded:
        return True
    return grade


def _calls(task: Task, events: Sequence[Event]) -> list[Call]:
    """Those that the agent's tools answered."""
    return [
        Call(event.name, event.arguments, event.text)
        for event in events
        if (event.kind, event.status) == ("call", "ok")
        and (task.has_program or event.name in task.specs)
        and isinstance(event.arguments, dict)
    ]


def _as_example(call: Call) -> ExampleCall:
    return ExampleCall(name=call.name, arguments=call.arguments, result=call.text)


def _trace(task: Task, case: Case, done: Trajectory) -> Example:
    """Of a conversation: its last turn, with all the others as history."""
    replies = [at for at, one in enumerate(done.events) if (one.kind, one.name) == ("note", USER)]
    exchanges = [
        replace(exchange, calls_made=len(_calls(task, done.events[:at])))
        for exchange, at in zip(exchanges_in(done), replies, strict=True)
    ]
    calls, earlier = _calls(task, done.events), exchanges[-1].calls_made if exchanges else 0
    messages = whole_conversation(case, calls[:earlier], exchanges, "")
    *history, request = (one for one in messages if one["role"] != "system")
    if request["role"] != "user":  # the case begins in the middle of a turn
        history, request = [], {"content": case.input}
    return Example(
        input=text_of(request),
        history=tuple(history),
        calls=tuple(map(_as_example, calls[earlier:])),
        answer=done.answer.strip() or None,
        case=case.id,
    )
