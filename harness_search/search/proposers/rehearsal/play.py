"""Makes a list of calls with no model, and grades them. Only harmless tools really run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput
from harness_search.graders.calls import expected_calls
from harness_search.task.case import Case
from harness_search.task.score import Call, Score
from harness_search.task.session import RECORDED, Session, Ungraded
from harness_search.task.task import Task

type Script = tuple[tuple[str, Json], ...]


@dataclass(frozen=True)
class Played:
    calls: tuple[Call, ...]
    answer: str
    score: Score

    @property
    def script(self) -> Script:
        return tuple((call.name, call.arguments) for call in self.calls)

    @property
    def passed(self) -> bool:
        return self.score.value >= 1


def undeclared(task: Task) -> list[str]:
    """The tools of which nobody has said whether they have side effects."""
    return [name for name, spec in task.specs.items() if spec.side_effects is None]


def expected_script(task: Task, case: Case) -> Script:
    """The calls that the case lists, if it lists any."""
    try:
        calls = expected_calls(case)
    except BadInput:  # it is no list of calls
        return ()
    return tuple((call.name, call.arguments) for call in calls if call.name in task.specs)


def safe_call(session: Session, name: str, arguments: Json) -> Call:
    """A tool that nobody has declared is recorded, like one with side effects."""
    spec = session.task.specs.get(name)
    if spec is None or spec.side_effects is not None:
        return session.call(name, arguments)
    session.calls.append(Call(name, arguments, RECORDED, defaults=spec.defaults))
    return session.calls[-1]


def play(task: Task, case: Case, script: Script, answer: str | None = None) -> Played | None:
    """Make the calls and grade them; None if one fails."""
    with suppress(Ungraded), Session(task, case) as session:
        return play_in(session, script, answer)
    return None


def play_in(session: Session, script: Script, answer: str | None = None) -> Played | None:
    """Without an `answer`, the last result and what the case expects are both tried."""
    if any(safe_call(session, name, arguments).error is not None for name, arguments in script):
        return None
    answers = [call.text for call in session.calls[-1:]]
    answers += [] if session.case.expected is None else [as_text(session.case.expected)]
    graded = []
    for text in (answers or [""]) if answer is None else [answer]:
        with suppress(Ungraded):  # a grader may choke on an answer of the wrong kind
            graded.append(Played(tuple(session.calls), text, session.grade(text)))
    return max(graded, key=lambda played: played.score.value, default=None)


def passes_with(session: Session, calls: Sequence[Call], answer: str) -> bool | None:
    """The grade, had these been the calls. None if the grader raises."""
    with _showing(session, calls), suppress(Ungraded):
        return session.grade(answer).value >= 1
    return None


@contextmanager
def _showing(session: Session, calls: Sequence[Call]) -> Iterator[None]:
    made, session.calls[:] = list(session.calls), calls
    try:
        yield
    finally:
        session.calls[:] = made
