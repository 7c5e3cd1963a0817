"""Scripted agents that test a grader. None of them asks a model."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.pool import ThreadPool
from statistics import fmean
from typing import Any

from harness_search.common.data import as_text
from harness_search.common.errors import BadInput, HarnessSearchError, ToolError, describe
from harness_search.search.proposers.rehearsal.play import expected_script
from harness_search.search.solutions import rehearsed
from harness_search.task.case import Case, named
from harness_search.task.exact import folded, is_expected
from harness_search.task.score import Call, Score, as_score
from harness_search.task.session import GRACE_S, JudgeNeeded, Session, Ungraded, play
from harness_search.task.task import CallTool, Task

THREADS = 4
_MOST_ANSWERS = 50
_MOST_FAULTS = 3
_MOST_REHEARSED = 12

type Attempt = Callable[[], Score]


@dataclass
class Probe:
    """One scripted agent's results, by case id."""

    scores: dict[str, Score] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    needs_judge: bool = False

    @property
    def mean(self) -> float | None:
        """None unless every attempt was graded: a mean of the rest would mislead."""
        if self.faults or self.needs_judge or not self.scores:
            return None
        return fmean(score.value for score in self.scores.values())


def run_probe(attempts: dict[str, Attempt], time_limit_s: float = math.inf) -> Probe:
    """No attempt begins after the time limit."""
    probe, deadline = Probe(), time.monotonic() + time_limit_s
    errors: list[BaseException] = []

    def run(case_id: str) -> None:
        if errors or len(probe.faults) >= _MOST_FAULTS:  # each may take the whole timeout
            return
        if probe.scores and time.monotonic() > deadline:
            return
        try:
            probe.scores[case_id] = attempts[case_id]()
        except JudgeNeeded:
            probe.needs_judge = True
        except (Ungraded, BadInput) as error:
            probe.faults.append(str(error))
        except BaseException as error:
            errors.append(error)

    with ThreadPool(THREADS) as pool:  # unlike an executor's, its threads are not waited for
        running = pool.map_async(run, attempts)
        try:
            running.wait()
        except KeyboardInterrupt as interrupt:
            errors.insert(0, interrupt)
            running.wait(GRACE_S)
    if errors:
        raise errors[0]
    return probe


def idle(task: Task, cases: Sequence[Case]) -> dict[str, Attempt]:
    return {case.id: partial(_reply, task, case, "") for case in cases}


def reference(task: Task, cases: Sequence[Case]) -> dict[str, Attempt]:
    if task.reference is None:
        return {}
    return {case.id: partial(_solve, task, case) for case in cases}


def expected(task: Task, cases: Sequence[Case]) -> dict[str, Attempt]:
    """The case's own answer and calls. The calls are shown to the grader, and not made."""
    attempts: dict[str, Attempt] = {}
    for case in cases:
        calls = [Call(name, arguments) for name, arguments in expected_script(task, case)]
        if calls or case.expected is not None:
            attempts[case.id] = partial(_reply, task, case, _answer(case), calls)
    return attempts


def passed_by_guessing(task: Task, cases: Sequence[Case]) -> set[str]:
    """The cases whose answer the miner's rehearsal passes, tried on one case of each answer."""
    tried = list({folded(_answer(case)): case for case in cases}.values())[:_MOST_REHEARSED]
    solved = rehearsed(task, tried)
    answers = {folded(_answer(case)) for case in tried if case.id in solved}
    if len(solved) == _MOST_REHEARSED:  # so many different answers: these stand for the rest
        return {case.id for case in cases}
    return {case.id for case in cases if folded(_answer(case)) in answers}


def wrong(
    task: Task, sample: Sequence[Case], cases: Sequence[Case]
) -> dict[str, dict[str, Attempt]]:
    """Plausible wrong answers by kind, each given with no tool calls."""
    answers = Counter(filter(None, map(_answer, cases)))
    common = [answer for answer, _ in answers.most_common(_MOST_ANSWERS)]
    replies: dict[str, dict[str, Attempt]] = {}
    for index, case in enumerate(sample):
        own = _answer(case)
        others = [answer for answer in common if folded(answer) != folded(own)]
        texts = {"a claim of success": "Done. I completed the task as requested."}
        if folded(case.input) != folded(own):
            texts["the input echoed"] = case.input
        if own and others:
            texts["another case's answer"] = others[index % len(others)]
            texts["all answers at once"] = "\n".join(sorted([own, *others]))
            if folded(common[0]) != folded(own):
                texts["the commonest answer"] = common[0]
        for kind, text in texts.items():
            replies.setdefault(kind, {})[case.id] = partial(_reply, task, case, text)
    return replies


def _answer(case: Case) -> str:
    return "" if case.expected is None else as_text(case.expected)


def _reply(task: Task, case: Case, answer: str, calls: Sequence[Call] = ()) -> Score:
    if not (task.grade or task.output or task.tools or task.uses_case_data):
        # None of the user's code runs, and a session's thread and folder cost far more than this.
        return as_score(is_expected(case.expected, answer))
    with Session(task, case) as session:
        session.calls.extend(calls)
        return session.grade(answer)


def _solve(task: Task, case: Case) -> Score:
    def solution(request: str, call: CallTool) -> object:
        def naming(name: str, /, **arguments: Any) -> Any:
            try:
                return call(name, **arguments)
            except ToolError as error:
                error.add_note(f" in the tool {name}")
                raise

        assert task.reference is not None
        return task.reference(request, naming)

    try:
        return play(task, case, solution)
    except (Ungraded, HarnessSearchError):
        raise
    except (Exception, SystemExit) as error:
        where = "".join(getattr(error, "__notes__", ())) if isinstance(error, ToolError) else ""
        cause = describe(error)
        raise Ungraded(f"the reference failed on case {named(case)}{where}: {cause}") from error
