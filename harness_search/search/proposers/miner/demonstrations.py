"""One good solution for each train case: a teacher's, a rehearsed one, or the model's own."""

from collections.abc import Sequence

from harness_search.agents.rollout import Rollout
from harness_search.common.data import as_text
from harness_search.harness.schema import Example, ExampleCall
from harness_search.search.conversations import solution_in
from harness_search.search.critic.hidden_tools import unlisted_tools
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.miner.logged_turns import history_of
from harness_search.search.proposers.rehearsal import Rehearsal
from harness_search.search.proposers.rehearsal.play import Played, undeclared
from harness_search.task.case import Case
from harness_search.task.labels import covering
from harness_search.task.session import JudgeNeeded
from harness_search.task.task import Task

MAX_CASES = 300


class Demonstrations:
    def __init__(self) -> None:
        self._rehearsed: dict[str, Example] | None = None

    def gather(self, brief: Brief) -> list[Example]:
        cases = covering(brief.train.values(), MAX_CASES)
        if self._rehearsed is None:
            untaught = [case for case in cases if case.id not in brief.teacher]
            self._rehearsed = _rehearse(brief.task, untaught)
        unlisted = set(unlisted_tools(brief))  # an example cannot show their calls
        passed = [
            rollout
            for rollout in brief.earlier()
            if rollout.passed and unlisted.isdisjoint(c.name for c in rollout.trajectory.calls)
        ]
        passed.sort(key=lambda rollout: -len(rollout.trajectory.events))  # the shortest wins
        own = {rollout.case: _own(rollout, brief) for rollout in passed}
        taught = {
            case.id: solution_in(brief.teacher[case.id], case, brief.task)
            for case in cases
            if case.id in brief.teacher
        }
        best = {
            case: demo.model_copy(update={"history": history_of(brief.train[case])})
            for case, demo in (own | self._rehearsed | taught).items()
        }
        demos = [best[case.id] for case in cases if case.id in best]
        return [demo for demo in demos if {c.name for c in demo.calls} <= brief.task.specs.keys()]


def _rehearse(task: Task, cases: Sequence[Case]) -> dict[str, Example]:
    labelled = {
        case.id: Example(input=case.input, answer=as_text(case.expected), case=case.id)
        for case in cases
        if case.expected is not None
    }
    if not task.tools and task.grade is None:
        return labelled
    if "terminal" in task.specs:  # a shell command cannot be guessed
        return {}
    rehearsal = Rehearsal(task, [name for name in task.specs if name not in undeclared(task)])
    try:
        solved = [(case, rehearsal.solve(case)) for case in cases]
    except JudgeNeeded:  # rehearsing would cost money
        return {} if task.tools else labelled
    return {case.id: _rehearsed(case, played) for case, played in solved if played}


def _rehearsed(case: Case, played: Played) -> Example:
    calls = tuple(
        ExampleCall(name=call.name, arguments=call.arguments, result=call.text)
        for call in played.calls
    )
    ends_on_call = bool(calls) and played.answer == calls[-1].result
    answer = None if ends_on_call else played.answer
    return Example(input=case.input, calls=calls, answer=answer, case=case.id)


def _own(rollout: Rollout, brief: Brief) -> Example:
    calls: list[ExampleCall] = []
    for event in rollout.trajectory.calls:
        if (
            event.status == "ok"
            and event.name in brief.task.specs
            and isinstance(event.arguments, dict)
        ):
            call = ExampleCall(name=event.name, arguments=event.arguments, result=event.text)
            calls += [call] * (call not in calls)
    answer = rollout.trajectory.answer
    ends_on_call = bool(calls) and answer in ("", calls[-1].result)
    return Example(
        input=brief.train[rollout.case].input,
        calls=tuple(calls),
        answer=None if ends_on_call else answer,
        case=rollout.case,
    )
