"""Which moves a router leaves open. It rules out only what the solved steps speak against."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from harness_search.common.tool_names import FINISH
from harness_search.harness.bank import Bank, Move
from harness_search.harness.fitted.coverage import Coverage, Familiarity
from harness_search.harness.fitted.features import Situation
from harness_search.harness.fitted.router import FittedRouter
from harness_search.harness.fitted_settings import Router
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.harness.step.request import Offer

SPEAK = Move()
LIKELY_WRITE = 1 / 3
"""A router never ends a turn alone where a write has this probability."""

type Options = dict[Move, float]
"""The likeliest first."""


class Routing:
    def __init__(self, bank: Bank, settings: Router, dispatcher: Dispatcher, offer: Offer) -> None:
        self._bank, self._settings = bank, settings
        self._dispatcher, self._offer = dispatcher, offer
        self._coverage = Coverage.of(bank)
        self._tools = [name for name in offer.tools if not dispatcher.is_finish(name)]

    def options(self, situation: Situation) -> Options | None:
        """None if the bank has nothing to say on this step, and empty if it is unlike any."""
        coverage, settings = self._coverage, self._settings
        if situation.last_calls not in coverage.last_calls:
            return None
        (every,) = FittedRouter.of(self._bank, settings).probabilities([situation])
        best, probability = next(iter(every.items()))
        if not self._is_open(best) or not all(map(self._may_force, best.tools)):
            return None
        unsolved = self._unsolved()
        is_partial = bool(unsolved) or len(coverage.moves) == 1
        familiarity = coverage.familiarity(situation)
        if familiarity is Familiarity.STRANGE:
            return {}
        is_sure = settings.decide_above is not None and probability >= settings.decide_above
        if is_partial and (familiarity is Familiarity.UNUSUAL or best in unsolved):
            is_sure = False
        if is_sure:
            moves = [best, *filter(self._writes, unsolved)]
        elif len(coverage.moves) == 1:  # it has nothing to compare with
            return {}
        else:
            moves = [*islice(filter(self._is_open, every), settings.shortlist), *unsolved]
        moves += filter(self._is_open, self._needed_writes(situation, every))
        if not all(self._may_force(name) for move in moves for name in move.tools):
            moves += filter(self._is_open, [SPEAK])
        return {move: every.get(move, 0.0) for move in moves}

    def _unsolved(self) -> list[Move]:
        """What the model could do here, and no solved step does."""
        coverage, constraint = self._coverage, self._offer.answer_format.constraint or {}
        moves = [Move((name,)) for name in self._tools if name not in coverage.tools]
        if self._bank.labels:
            choices = (one for one in constraint.get("enum", ()) if isinstance(one, str))
            moves += [Move(label=label) for label in dict.fromkeys([*self._bank.labels, *choices])]
        return [move for move in moves if move not in coverage.moves and self._is_open(move)]

    def _needed_writes(self, situation: Situation, every: Options) -> Iterable[Move]:
        """Those that may be still to come, as the model may make one call where a step made two."""
        for name in situation.last_calls.split():
            beside = (Move((one,)) for one in sorted(self._coverage.together.get(name, ())))
            yield from filter(self._writes, beside)
        if not next(iter(every)).tools:
            likely = (move for move, probability in every.items() if probability >= LIKELY_WRITE)
            yield from filter(self._writes, likely)

    def _writes(self, move: Move) -> bool:
        tools = self._offer.tools
        return any(name in tools and not tools[name].is_harmless for name in move.tools)

    def _may_force(self, name: str) -> bool:
        """Not a call that has to wait, nor a write that this turn has made."""
        dispatcher = self._dispatcher
        made = (call.name for call in dispatcher.calls[dispatcher.earlier_calls :])
        return not (dispatcher.must_wait(name) or (self._writes(Move((name,))) and name in made))

    def _is_open(self, move: Move) -> bool:
        constraint = self._offer.answer_format.constraint or {}
        if move.label and "enum" in constraint and move.label in constraint["enum"]:
            return not self._offer.must_call  # spares the slow check of a schema
        if move.label and self._offer.answer_format.objection(move.label):
            return False
        return is_offered(move, self._offer)


def is_offered(move: Move, offer: Offer) -> bool:
    return all(name in offer.tools for name in move.tools) if move.tools else not offer.must_call


def narrowed(offer: Offer, moves: Sequence[Move]) -> Offer:
    names, answers = {name for move in moves for name in move.tools}, offer.answer_format
    may_answer = any(not move.tools for move in moves)
    labels = [answers.as_value(move.label) for move in moves if move.label]
    # Beside tools, a form for the reply would stop some servers from calling them.
    if labels and SPEAK not in moves and (answers.by_tool or not names):
        kind = {"type": "string"} if all(isinstance(label, str) for label in labels) else {}
        answers = replace(answers, constraint=kind | {"enum": labels})
    if may_answer and not names and not answers.by_tool:
        return replace(offer, answer_format=answers, must_speak=True)
    tools = {name: tool for name, tool in offer.tools.items() if name in names}
    if may_answer and answers.by_tool:
        tools[FINISH] = answers.finish_tool
    return Offer(tools, answers, must_call=not may_answer)
