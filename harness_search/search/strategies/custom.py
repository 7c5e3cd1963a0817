"""Runs a user's strategy, and checks each of its requests before anything is paid for."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from harness_search.common.errors import BadInput, describe, one_line
from harness_search.harness.edit import Candidate
from harness_search.search.strategies.protocol import Propose, SearchState, Steps, Strategy, Try
from harness_search.search.user_code import REMEDY, user_code

IDLE_BATCHES = 1000
"""Repeated requests are free, so no limit would stop a strategy that makes only those."""
_TYPES: dict[str, TypeAdapter[Any]] = {
    "candidate": TypeAdapter(tuple[int, ...]),
    "case": TypeAdapter(str),
    "trial": TypeAdapter(NonNegativeInt),
    "shown": TypeAdapter(tuple[Any, ...]),
    "target": TypeAdapter(str | None),
    "verdicts": TypeAdapter(tuple[tuple[int, str], ...]),
}


class CustomSearcher:
    def __init__(self, strategy: Strategy, state: SearchState) -> None:
        if isinstance(strategy, type) or not callable(getattr(strategy, "steps", None)):
            raise BadInput(
                f"{_shown(strategy)} is not a strategy; give racing, pareto, or an object with a "
                "method steps(state)"
            )
        self.best: Candidate = ()
        self.best_score: float | None = None
        self._strategy, self._state = strategy, state
        self._train, self._cases = {*state.train}, {*state.train, *state.val}
        self._edits = 0
        self._tried: set[Try] = set()
        self._exhausted: set[Candidate] = set()

    def steps(self) -> Steps[str]:
        with user_code("strategy"):
            steps = self._strategy.steps(self._state)
        if not isinstance(steps, Generator):
            _refuse("has a steps() that never yields")
        answers: Any = None
        idle = 0
        while True:
            with user_code("strategy"):
                try:
                    asked = steps.send(answers)
                except StopIteration as stop:
                    reason = one_line(stop.value or "the strategy has finished")
                    break
            self._read_best()
            known, batch = len(self._tried), self._batch(asked)
            parents = {ask.parent for ask in batch if isinstance(ask, Propose)}
            if parents and parents <= self._exhausted:
                return "the proposer has no more edits"
            idle = 0 if parents or len(self._tried) > known else idle + 1
            if idle == IDLE_BATCHES:
                _refuse(f"asked for nothing new in {idle} batches, and would never stop")
            answers = yield batch
            for ask, answer in zip(batch, answers, strict=True):
                if isinstance(ask, Propose):
                    self._edits += answer.edit is not None
                    if answer.exhausted:
                        self._exhausted.add(ask.parent)
        self._read_best()
        if self.best and all(ask.candidate != self.best for ask in self._tried):
            _refuse(f"chose {self.best} without trying it, so the cost of its test is unknown")
        return reason

    def _read_best(self) -> None:
        score = self._state.best_score
        if score is not None and not (isinstance(score, Real) and 0 <= float(score) <= 1):
            _refuse(f"set best_score to {_shown(score)}, which is not a number from 0 to 1")
        self.best, self.best_score = self._candidate(self._state.best), score

    def _batch(self, asked: object) -> list[Try | Propose]:
        if not isinstance(asked, Sequence) or not all(isinstance(a, Try | Propose) for a in asked):
            _refuse(f"yielded {_shown(asked)}, not a list of hs.Try and hs.Propose")
        batch = [self._try(ask) if isinstance(ask, Try) else ask for ask in asked]
        self._tried.update(ask for ask in batch if isinstance(ask, Try))  # these run first
        return [ask if isinstance(ask, Try) else self._propose(ask) for ask in batch]

    def _try(self, ask: Try) -> Try:
        if (case := _typed("case", ask.case)) not in self._cases:
            _refuse(f"asked for the case {_shown(case)}, which is not in state.train or state.val")
        return Try(self._candidate(ask.candidate), case, _typed("trial", ask.trial))

    def _propose(self, ask: Propose) -> Propose:
        shown = []
        for one in _typed("shown", ask.shown):
            if not isinstance(one, Try) or (one := self._try(one)) not in self._tried:
                _refuse(f"showed the proposer {_shown(one)}, which is not an hs.Try that has run")
            if one.case not in self._train:
                _refuse(f"showed the proposer {one.case!r}, which is not a train case")
            shown.append(one)
        typed = {name: _typed(name, getattr(ask, name)) for name in ("target", "verdicts")}
        return replace(ask, parent=self._candidate(ask.parent), shown=tuple(shown), **typed)

    def _candidate(self, given: object) -> Candidate:
        candidate: Candidate = _typed("candidate", given)
        if unknown := [number for number in candidate if number not in range(self._edits)]:
            _refuse(f"named the edit {unknown[0]}, which no Proposal has given it")
        return candidate


def _typed(field: str, value: object) -> Any:
    try:
        return _TYPES[field].validate_python(value)
    except ValidationError as error:
        _refuse(f"gave {_shown(value)} as {field} ({describe(error)})")


def _shown(value: object) -> str:
    return one_line(repr(value), 80)


def _refuse(what: str) -> NoReturn:
    raise BadInput(f"the strategy {what}; {REMEDY}")
