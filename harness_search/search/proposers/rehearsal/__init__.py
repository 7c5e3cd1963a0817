"""Finds a solution to a train case with no model: plausible calls are tried until the grader
passes them. A model that never succeeds leaves nothing else to learn from."""

import heapq
import time
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import fmean

from harness_search.common.data import as_text
from harness_search.harness.step.similarity import SimilarityIndex
from harness_search.search.proposers.rehearsal.guesses import codes_in, guess_arguments
from harness_search.search.proposers.rehearsal.play import Played, Script, expected_script, play
from harness_search.task.case import Case
from harness_search.task.score import Call, Score
from harness_search.task.task import Task

MAX_CALLS = 4
TRIES_PER_CASE = 300
PATIENCE = 3
"""It gives up once it has failed on this many more cases than it has solved."""
TIME_LIMIT_S = 60.0


class Rehearsal:
    def __init__(self, task: Task, tools: Sequence[str]) -> None:
        """It tries only `tools`, and of those really runs only the harmless ones."""
        self._task, self._names = task, tools
        self._routes: set[tuple[str, ...]] = set()  # beginnings of the solutions so far
        self._index = SimilarityIndex([f"{name} {task.specs[name].description}" for name in tools])
        self._seconds_left, self._deadline = TIME_LIMIT_S, 0.0
        self._failed = self._lookups_failed = 0

    def solve(self, case: Case) -> Played | None:
        if self._failed >= PATIENCE or self._seconds_left <= 0:
            return None
        self._deadline = time.monotonic() + self._seconds_left
        if solution := self._solve(case):
            solution = self._informed(case, solution)
            names = tuple(call.name for call in solution.calls)
            self._routes.update(names[: end + 1] for end in range(len(names)))
        self._failed += -1 if solution else 1
        self._seconds_left = self._deadline - time.monotonic()
        return solution

    def _solve(self, case: Case) -> Played | None:
        script = expected_script(self._task, case)
        if script and all(name in self._names for name, _ in script):
            listed = play(self._task, case, script)
            if listed and listed.passed:
                return listed
        idle = play(self._task, case, ()) or Played((), "", Score(0))
        if not idle.passed:
            found = next((played for played in self._explore(case, idle) if played.passed), None)
            return found and self._shortened(case, found)
        # The answer alone passes, but a model must get it from somewhere: look for its source.
        answer = idle.answer.casefold()
        can_look_up = any(self._task.specs[name].is_harmless for name in self._names)
        is_unsaid = answer not in case.input.casefold()
        if can_look_up and is_unsaid and self._lookups_failed < PATIENCE:
            for played in self._explore(case, idle):
                asked = as_text(played.script).casefold()
                if (
                    played.passed
                    and all(self._task.specs[call.name].is_harmless for call in played.calls)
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
