"""What the fitted parts make of a step: a narrower request with examples, or the reply itself."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness_search.common.data import Json, digest
from harness_search.common.tool_names import FINISH
from harness_search.harness.bank import Bank
from harness_search.harness.fitted.arguments import FittedArguments
from harness_search.harness.fitted.coverage import Coverage, Familiarity
from harness_search.harness.fitted.features import Situation
from harness_search.harness.fitted.nearest import nearest
from harness_search.harness.fitted_settings import Similar
from harness_search.harness.schema import Harness
from harness_search.harness.step.answers import AnswerFormat
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.harness.step.prompt import solved_turns
from harness_search.harness.step.request import Offer
from harness_search.harness.step.routing import SPEAK, Options, Routing, is_offered, narrowed
from harness_search.harness.trajectory import Route
from harness_search.models.exchange import Reply, tool_call
from harness_search.models.usage import Usage

NO_CONFIDENCE = sys.float_info.min
"""A confidence of 0 would say that the model gave up."""


@dataclass(frozen=True)
class Guidance:
    offer: Offer
    examples: Sequence[Json] = ()
    reply: Reply | None = None
    """Set where the model need not be asked."""
    options: Options | None = None
    """None where no router was asked. Empty where it left the whole offer, as it could not tell."""
    confidence: float = 1.0

    def route(self, *, asked_model: bool) -> Route:
        shown = {str(move): round(share, 4) for move, share in (self.options or {}).items()}
        return Route(shown, asked_model)


def guide(
    harness: Harness, dispatcher: Dispatcher, messages: Sequence[Json], *, may_narrow: bool
) -> Guidance:
    """Unless `may_narrow`, it only chooses examples."""
    bank, offer, client = harness.bank, Offer.of(dispatcher), dispatcher.client
    guidance = Guidance(offer)
    if not bank or not bank.steps:
        return guidance
    situation = Situation.of(messages)
    if harness.router and may_narrow and not (client and client.fixes_reply):
        options = Routing(bank, harness.router, dispatcher, offer).options(situation)
        guidance = _routed(offer, options, len(messages))
    if harness.arguments and may_narrow and not guidance.reply:
        arguments = FittedArguments.of(bank, harness.arguments)
        guidance = _suggested(guidance, arguments, dispatcher, messages)
        if not guidance.reply and _may_hold(bank, situation, guidance.offer):
            tools = guidance.offer.tools.items()
            held = {name: own for name, tool in tools if (own := arguments.held(tool, messages))}
            guidance = replace(guidance, offer=replace(guidance.offer, held=held))
    if harness.similar and not guidance.reply:
        guidance = replace(guidance, examples=_examples(bank, harness.similar, situation, guidance))
    return guidance


def _routed(offer: Offer, options: Options | None, place: int) -> Guidance:
    if options is None:
        return Guidance(offer)
    if not options:
        return Guidance(offer, options=options, confidence=NO_CONFIDENCE)
    (move, *others), offer = options, narrowed(offer, list(options))
    reply = _answer(move.label, offer.answer_format, place) if move.label and not others else None
    return Guidance(offer, (), reply, options, max(*options.values(), NO_CONFIDENCE))


def _suggested(
    guidance: Guidance, arguments: FittedArguments, dispatcher: Dispatcher, messages: Sequence[Json]
) -> Guidance:
    """With the whole call, where the router and the tagger are both sure of it."""
    moves = list(guidance.options or ())
    if len(moves) != 1 or len(moves[0].tools) != 1:
        return guidance
    tool = guidance.offer.tools[moves[0].tools[0]]
    values, probability = arguments.suggestion(tool, messages)
    harmless = {name for name, spec in dispatcher.tools.items() if spec.is_harmless}
    writes = [(call.name, call.arguments) for call in dispatcher.calls if call.name not in harmless]
    if writes[-1:] == [(tool.name, values)]:  # only the model can tell that it is wanted again
        return Guidance(Offer.of(dispatcher))
    if not arguments.is_sure(probability) or dispatcher.hooks.refusal(tool.name, values):
        return guidance
    reply = _call(tool.name, values, len(messages))
    return replace(guidance, reply=reply, confidence=guidance.confidence * probability)


def _may_hold(bank: Bank, situation: Situation, offer: Offer) -> bool:
    if offer.must_speak or not offer.tools:
        return False
    return Coverage.of(bank).familiarity(situation) is not Familiarity.STRANGE


def _examples(
    bank: Bank, similar: Similar, situation: Situation, guidance: Guidance
) -> Sequence[Json]:
    options, offer = guidance.options, guidance.offer
    if not similar.for_text and list(options or ()) == [SPEAK]:
        return ()
    steps = nearest(
        bank,
        situation,
        similar.count,
        lambda move: move in options if options else is_offered(move, offer),
    )
    return list(solved_turns(steps, offer.answer_format))


def _answer(label: str, answers: AnswerFormat, place: int) -> Reply:
    if answers.by_tool:
        return _call(FINISH, {"message": answers.as_value(label)}, place)
    return Reply({"role": "assistant", "content": label}, Usage())


def _call(name: str, arguments: Json, place: int) -> Reply:
    call = tool_call(digest("routed", place)[:9], name, json.dumps(arguments, ensure_ascii=False))
    return Reply({"role": "assistant", "tool_calls": [call]}, Usage())
