"""What the grader and the logs show about a task's writes.

A write is any tool that was not declared harmless. Nothing here runs one: a call is added to or
taken from a passing solution, which is then graded again.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from harness_search.common.data import as_text
from harness_search.common.errors import HarnessSearchError, ToolError
from harness_search.harness.schema import Example
from harness_search.search.conversations import are_steps, solution_in
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.rehearsal import Rehearsal
from harness_search.search.proposers.rehearsal.guesses import guess_arguments
from harness_search.search.proposers.rehearsal.play import (
    Played,
    Script,
    expected_script,
    passes_with,
    play_in,
    safe_call,
)
from harness_search.task.case import Case
from harness_search.task.labels import CALLED, Label, called_in, covering
from harness_search.task.score import Call
from harness_search.task.session import RECORDED, JudgeNeeded, Session, Ungraded
from harness_search.task.task import Task

SAMPLE = 60
TIME_LIMIT_S = 60.0

type Solution = tuple[Script, str | None]
"""Calls, and the answer if it is known."""
type Visibility = Literal["sees", "blind", "unknown"]
"""Whether the grader notices a write. Unknown for a judge, or without passing solutions."""


@dataclass(frozen=True)
class WriteEvidence:
    """From one passing solution of a case."""

    made: frozenset[str]
    required: frozenset[str]
    """The writes that it made, and fails without."""
    forbidden: frozenset[str]
    """The writes that it did not make, and fails with."""


class Writes:
    def __init__(
        self,
        task: Task,
        cases: Mapping[str, Case],
        teacher: Mapping[str, Example],
        labels: Sequence[Label],
        *,
        rehearse: bool = True,
        sample: int = SAMPLE,
        time_limit_s: float = TIME_LIMIT_S,
    ) -> None:
        self.names = [name for name, spec in task.specs.items() if not spec.is_harmless]
        if are_steps(cases.values()):  # every logged call is graded, so no write is lost unseen
            self.names = []
        self._task, self._cases, self._labels = task, cases, labels
        logs = {key: solution_in(teacher[key], cases[key], task) for key in cases if key in teacher}
        # Logs that hold no call at all may have been stripped of them.
        self._logs = logs if any(log.calls for log in logs.values()) else {}
        self._rehearsal = Rehearsal(task, list(task.specs)) if rehearse and self.names else None
        self._sample_size, self._seconds_left = sample, time_limit_s
        self._solutions: defaultdict[str, list[Solution]] = defaultdict(list)
        self._found: dict[str, WriteEvidence | None] = {}
        self._needs_judge = False

    @classmethod
    def of(cls, brief: Brief) -> "Writes":
        return brief.writes or cls(brief.task, brief.train, brief.teacher, brief.labels)

    def add_solutions(self, examples: Iterable[Example]) -> None:
        """Examples that may pass, for cases where nothing else does."""
        for example in examples:
            case, solution = example.case, _as_solution(example)
            if case and not self._found.get(case) and solution not in self._solutions[case]:
                self._solutions[case].append(solution)
                self._found.pop(case, None)

    def visibility(self, name: str) -> Visibility:
        found = [self._evidence(case) for case in self._sample]
        if making := [one for one in found if one and name in one.made]:
            return "sees" if all(name in one.required for one in making) else "blind"
        if not (found and all(found)):
            return "unknown"
        return "sees" if all(one and name in one.forbidden for one in found) else "blind"

    def is_unneeded(self, name: str) -> bool:
        """No case expects it, and on each train case the log or the grader rules it out."""
        logged = (call.name for log in self._logs.values() for call in log.calls)
        if name in logged or any(label.value == name for label in self._labels):
            return False
        return bool(self._sample) and all(self.needs(c.id, name) is False for c in self._sample)

    def needs(self, case: str, name: str) -> bool | None:
        """Whether this case calls for the write. None if nothing shows it."""
        if case in self._logs:
            return any(call.name == name for call in self._logs[case].calls)
        listed = called_in(self._cases[case])
        if listed is not None and Label(name, CALLED) in self._labels:
            return name in listed
        if found := self._evidence(self._cases[case]):
            if name in found.required:
                return True
            if name in found.forbidden or (name not in found.made and self._is_enforced(name)):
                return False
        return None

    def _is_enforced(self, name: str) -> bool:
        """The grader demands it on some case, so a case that passes without it needs none."""
        found = map(self._evidence, self._sample)
        return (
            any(one and name in one.required for one in found) and self.visibility(name) == "sees"
        )

    @cached_property
    def _sample(self) -> list[Case]:
        return covering(self._cases.values(), self._sample_size)

    def _evidence(self, case: Case) -> WriteEvidence | None:
        if case.id not in self._found and self._seconds_left > 0 and not self._needs_judge:
            began = time.monotonic()
            try:
                tries = (self._examine(case, one) for one in self._candidates(case))
                self._found[case.id] = next(filter(None, tries), None)
            except JudgeNeeded:
                self._needs_judge = True
            self._seconds_left -= time.monotonic() - began
        return self._found.get(case.id)

    def _candidates(self, case: Case) -> Iterator[Solution | None]:
        """Calls and answers that may pass, the most trusted first. None is the reference."""
        if log := self._logs.get(case.id):
            yield _as_solution(log)
        if self._task.reference:
            yield None
        yield expected_script(self._task, case), None
        yield from self._solutions[case.id]
        if self._rehearsal and (played := self._rehearsal.solve(case)):
            yield played.script, played.answer

    def _examine(self, case: Case, candidate: Solution | None) -> WriteEvidence | None:
        with suppress(Ungraded), Session(self._task, case) as session:
            played = play_in(session, *candidate) if candidate else _play_reference(session)
            if not (played and played.passed):
                return None
            made = {call.name for call in played.calls}.intersection(self.names)
            return WriteEvidence(
                frozenset(made),
                frozenset(name for name in made if _is_required(session, played, name)),
                frozenset(n for n in {*self.names} - made if _is_forbidden(session, played, n)),
            )
        return None


def _as_solution(example: Example) -> Solution:
    return tuple((call.name, call.arguments) for call in example.calls), example.answer


def _play_reference(session: Session) -> Played | None:
    def call(name: str, /, **arguments: Any) -> Any:
        made = safe_call(session, name, arguments)
        if made.error is not None:
            raise ToolError(made.error)
        return made.result

    assert session.task.reference is not None
    try:
        answer = session.task.reference(session.case.input, call)
    except HarnessSearchError:
        raise
    except (Exception, SystemExit):  # as when it needs the result of a tool that was not run
        return None
    return play_in(session, (), "" if answer is None else as_text(answer))


def _is_required(session: Session, played: Played, name: str) -> bool:
    others = [call for call in played.calls if call.name != name]
    return passes_with(session, others, played.answer) is False


def _is_forbidden(session: Session, played: Played, name: str) -> bool:
    """With every plausible set of arguments, as a grader may only object to wrong ones."""
    if session.task.user:  # the grader may only object that the user was not asked first
        return False
    guesses = guess_arguments(session.task.specs[name], session.case, played.calls) or [{}]
    extended = ([*played.calls, Call(name, arguments, RECORDED)] for arguments in guesses)
    return all(passes_with(session, calls, played.answer) is False for calls in extended)
