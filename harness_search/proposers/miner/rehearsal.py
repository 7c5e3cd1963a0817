"""Finds a solution to a train case with no model: plausible calls are tried until the grader
passes them. A model that never succeeds leaves nothing else to learn from."""

import heapq
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from statistics import fmean

from harness_search.core.case import Case
from harness_search.core.data import Json, as_text
from harness_search.core.score import Call, Score
from harness_search.core.similarity import SimilarityIndex
from harness_search.core.task import Task
from harness_search.proposers.miner.guesses import codes_in, guess_arguments
from harness_search.runtime.session import Session, Ungraded

MAX_CALLS = 4
TRIES_PER_CASE = 300
PATIENCE = 3
"""It gives up once it has failed on this many more cases than it has solved."""
TIME_LIMIT_S = 60.0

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


def play(task: Task, case: Case, script: Script, answer: str | None = None) -> Played | None:
    """Make the calls and grade them; None if one fails. Without an `answer`, the last result and
    what the case expects are both tried."""
    with suppress(Ungraded), Session(task, case) as session:
        if any(session.call(name, arguments).error is not None for name, arguments in script):
            return None
        answers = [call.text for call in session.calls[-1:]]
        answers += [] if case.expected is None else [as_text(case.expected)]
        graded = []
        for text in (answers or [""]) if answer is None else [answer]:
            with suppress(Ungraded):  # a grader may choke on an answer of the wrong kind
                graded.append(Played(tuple(session.calls), text, session.grade(text)))
        return max(graded, key=lambda played: played.score.value, default=None)
    return None


class Rehearsal:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._routes: set[tuple[str, ...]] = set()  # beginnings of the solutions so far
        self._names = list(task.specs)
        self._index = SimilarityIndex([f"{s.name} {s.description}" for s in task.specs.values()])
        self._deadline = time.monotonic() + TIME_LIMIT_S
        self._lookups_failed = 0

    def solve_all(self, cases: Sequence[Case]) -> dict[str, Played]:
        solved: dict[str, Played] = {}
        for tried, case in enumerate(cases):
            if tried - 2 * len(solved) >= PATIENCE or time.monotonic() > self._deadline:
                break
            if solution := self._solve(case):
                solved[case.id] = solution = self._informed(case, solution)
                names = tuple(call.name for call in solution.calls)
                self._routes.update(names[: end + 1] for end in range(len(names)))
        return solved

    def _solve(self, case: Case) -> Played | None:
        idle = play(self._task, case, ()) or Played((), "", Score(0))
        if not idle.passed:
            found = next((played for played in self._explore(case, idle) if played.passed), None)
            return found and self._shortened(case, found)
        # The answer alone passes, but a model must get it from somewhere: look for its source.
        answer = idle.answer.casefold()
        if answer and answer not in case.input.casefold() and self._lookups_failed < PATIENCE:
            for played in self._explore(case, idle):
                asked = as_text(played.script).casefold()
                if (
                    played.passed
                    and answer in played.calls[-1].text.casefold()
                    and answer not in asked
                ):
                    self._lookups_failed -= 1
                    return played
            self._lookups_failed += 1
        return idle

    def _explore(self, case: Case, root: Played) -> Iterator[Played]:
        """Best first: by the grade so far, then along known routes, then the shortest."""
        order = count()
        frontier: list[tuple[tuple[float, bool, int, int], Script]] = []

        def branch(played: Played) -> None:
            progress = played.score.value + fmean(played.score.checks.values() or [0])
            for name in self._likely_tools(case):
                route = (*(call.name for call in played.calls), name)
                guesses = guess_arguments(self._task.specs[name], case, played.calls)
                for rank, arguments in enumerate(guesses):
                    if (name, arguments) not in played.script:
                        known = route in self._routes and rank == 0
                        priority = (-progress, not known, len(route) + rank, next(order))
                        heapq.heappush(frontier, (priority, (*played.script, (name, arguments))))

        branch(root)
        for tried in range(TRIES_PER_CASE):
            if not frontier or time.monotonic() > self._deadline:
                return
            # Every other try ignores the grade, as partial credit can lead into a dead end.
            shortest = min(frontier, key=lambda entry: entry[0][1:]) if tried % 2 else frontier[0]
            frontier.remove(shortest)
            heapq.heapify(frontier)
            if played := play(self._task, case, shortest[1]):
                yield played
                if len(played.calls) < MAX_CALLS:
                    branch(played)

    def _likely_tools(self, case: Case) -> list[str]:
        hints = as_text([case.expected, case.data])
        ranked = [self._names[at] for at in self._index.ranked(f"{hints} {case.input}")]
        return sorted(
            ranked, key=lambda name: (name not in hints, name not in self._task.instructions)
        )

    def _shortened(self, case: Case, solution: Played) -> Played:
        """Without the calls that the grader does not need, and that no later call draws on."""
        for at in reversed(range(len(solution.calls) - 1)):
            script, result = solution.script, solution.calls[at].text
            later = (as_text(v) for _, arguments in script[at + 1 :] for v in arguments.values())
            if not any(value in result and value not in case.input for value in later):
                shorter = play(self._task, case, script[:at] + script[at + 1 :])
                solution = shorter if shorter and shorter.passed else solution
        return solution

    def _informed(self, case: Case, solution: Played) -> Played:
        """With a look-up first, where the decision may rest on a record that the request names."""
        if len(solution.calls) > 1 or any(_is_record(call) for call in solution.calls):
            return solution
        codes = codes_in(case.input)
        for at in self._index.ranked(self._task.instructions)[:5] if codes else ():
            name = self._names[at]
            for arguments in guess_arguments(self._task.specs[name], case, ())[:3]:
                if len(arguments) == 1 and as_text(*arguments.values()) in codes:
                    longer = play(self._task, case, ((name, arguments), *solution.script))
                    if longer and longer.passed and _is_record(longer.calls[0]):
                        return longer
        return solution


def _is_record(call: Call) -> bool:
    return call.text.startswith(("{", "[")) and call.text.count(":") > 1
