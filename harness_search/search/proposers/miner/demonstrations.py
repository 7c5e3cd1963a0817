"""One good solution for each train case: a teacher's, a rehearsed one, or the model's own."""

from harness_search.agents.rollout import Rollout
from harness_search.harness.schema import Example, ExampleCall
from harness_search.search.conversations import solution_in
from harness_search.search.critic.hidden_tools import unlisted_tools
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.miner.logged_turns import history_of
from harness_search.search.solutions import rehearsed
from harness_search.task.labels import covering

MAX_CASES = 300


class Demonstrations:
    def __init__(self) -> None:
        self._rehearsed: dict[str, Example] | None = None

    def gather(self, brief: Brief) -> list[Example]:
        cases = covering(brief.train.values(), MAX_CASES)
        if self._rehearsed is None:
            untaught = [case for case in cases if case.id not in brief.teacher]
            self._rehearsed = rehearsed(brief.task, untaught)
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
