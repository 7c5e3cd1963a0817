"""What the fitted parts make of a step: a narrower request with examples, or the reply itself."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness_search.common.data import Json, digest
from harness_search.common.tool_names import FINISH
from harness_search.harness.bank import Bank, Move
from harness_search.harness.fitted.arguments import FittedArguments
from harness_search.harness.fitted.features import Situation
from harness_search.harness.fitted.nearest import nearest
from harness_search.harness.fitted.router import FittedRouter
from harness_search.harness.fitted_settings import Router
from harness_search.harness.schema import Harness
from harness_search.harness.step.answers import AnswerFormat
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.harness.step.prompt import solved_turns
from harness_search.harness.step.request import Offer
from harness_search.harness.trajectory import Route
from harness_search.models.exchange import Reply, tool_call
from harness_search.models.usage import Usage

SPEAK = Move()


@dataclass(frozen=True)
class Guidance:
    offer: Offer
    examples: Sequence[Json] = ()
    reply: Reply | None = None
    """Set where the model need not be asked."""
    route: Route | None = None
    confidence: float = 1.0


def guide(
    harness: Harness, dispatcher: Dispatcher, messages: Sequence[Json], *, is_routed: bool
) -> Guidance:
    bank, offer, client = harness.bank, Offer.of(dispatcher), dispatcher.client
    if not bank or not bank.steps:
        return Guidance(offer)
    situation, options = Situation.of(messages), dict[Move, float]()
    if harness.router and is_routed and not (client and client.fixes_reply):
        options = _shortlist(bank, harness.router, situation, offer)
    if options:
        offer = _narrowed(offer, list(options))
    confidence, reply = max(options.values(), default=1.0), None
    (move,) = options if len(options) == 1 else (SPEAK,)
    if move.label:
        reply = _answer(move.label, dispatcher.answer_format, len(messages))
    if harness.arguments:
        arguments = FittedArguments.of(bank, harness.arguments)
        if len(move.tools) == 1:
            values, probability = arguments.suggestion(offer.tools[move.tools[0]], messages)
            if arguments.is_sure(probability):
                reply = _call(move.tools[0], values, len(messages))
                confidence *= probability
        held = {name: arguments.held(tool, messages) for name, tool in offer.tools.items()}
        offer = replace(offer, tools=held)
    examples: Sequence[Json] = ()
    similar = harness.similar
    if similar and not reply and (similar.for_text or list(options) != [SPEAK]):
        steps = nearest(
            bank,
            situation,
            similar.count,
            lambda move: move in options if options else _is_open(move, offer),
        )
        examples = list(solved_turns(steps, offer.answer_format))
    shown = {str(move): round(probability, 4) for move, probability in options.items()}
    return Guidance(
        offer, examples, reply, Route(shown, not reply) if options else None, confidence
    )


def _shortlist(bank: Bank, router: Router, situation: Situation, offer: Offer) -> dict[Move, float]:
    """The likeliest moves. Where it is unsure, also those that the bank has no case of."""
    (every,) = FittedRouter.of(bank, router).probabilities([situation])
    ranked = [(move, p) for move, p in every.items() if _is_open(move, offer)]
    if not ranked:
        return {}
    if router.decide_above is not None and ranked[0][1] >= router.decide_above:
        return dict(ranked[:1])
    solved = set(bank.moves)
    called = {name for move in solved for name in move.tools}
    unsolved = [Move((name,)) for name in offer.tools if name not in (*called, FINISH)]
    unsolved += [move for move, _ in ranked if move not in solved]
    return dict(ranked[: router.shortlist]) | {move: every.get(move, 0.0) for move in unsolved}


def _is_open(move: Move, offer: Offer) -> bool:
    return all(name in offer.tools for name in move.tools) if move.tools else not offer.must_call


def _narrowed(offer: Offer, moves: Sequence[Move]) -> Offer:
    names, answers = {name for move in moves for name in move.tools}, offer.answer_format
    may_answer = any(not move.tools for move in moves)
    if SPEAK not in moves and (labels := [move.label for move in moves if move.label]):
        answers = replace(answers, constraint={"type": "string", "enum": labels})
    if may_answer and not names and not answers.by_tool:
        return replace(offer, answer_format=answers, must_speak=True)
    tools = {name: tool for name, tool in offer.tools.items() if name in names}
    if may_answer and answers.by_tool:
        tools[FINISH] = answers.finish_tool
    return Offer(tools, answers, must_call=not may_answer)


def _answer(label: str, answers: AnswerFormat, place: int) -> Reply:
    if answers.by_tool:
        return _call(FINISH, {"message": answers.as_value(label)}, place)
    return Reply({"role": "assistant", "content": answers.as_reply(label)}, Usage())


def _call(name: str, arguments: Json, place: int) -> Reply:
    call = tool_call(digest("routed", place)[:9], name, json.dumps(arguments, ensure_ascii=False))
    return Reply({"role": "assistant", "tool_calls": [call]}, Usage())
