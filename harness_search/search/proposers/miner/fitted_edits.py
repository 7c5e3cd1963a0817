"""Edits that add a router, similar steps and held arguments.

The first takes all the work off the model that it can, as its rollouts are then almost free. Each
later one hands some back, and is offered only while that has paid.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from harness_search.harness import edit as ops
from harness_search.harness.bank import Bank
from harness_search.harness.edit import Edit, Operation
from harness_search.harness.fitted_settings import Arguments, Router, Similar
from harness_search.harness.schema import FITTED_PARTS
from harness_search.search.conversations import are_steps
from harness_search.search.critic.review import Rejected, check_unscored_losses
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.miner.answer_form import are_all_labels
from harness_search.search.proposers.miner.from_successes import idea
from harness_search.task.labels import by_field

if TYPE_CHECKING:
    from harness_search.search.proposers.miner.cross_validation import Tuned

MIN_CASES, MIN_GROUPS = 15, 5
MOST_ERRORS = 0.75
"""Of a constant's errors, the share that a router may make."""
LEAST_TAGGER_ACCURACY = 0.25
FAR_AHEAD = 0.1
"""In mean score."""


@dataclass(frozen=True)
class _Parts:
    """Each is None where it is locked or of no use."""

    router: "Tuned[Router] | None" = None
    arguments: "Tuned[Arguments] | None" = None
    similar: Similar | None = None


class FittedEdits:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._parts: _Parts | None = None

    def around(
        self, others: Sequence[Edit], brief: Brief, solved: int, tools: Sequence[Operation] = ()
    ) -> list[Edit]:
        """These edits and `others`, in their order.

        `solved` is a number of cases. `tools` hold the model to the solutions' tools and answers.
        """
        # The bank has no step that calls a generated tool.
        if brief.bank is None or solved < MIN_CASES or brief.harness.code.tools:
            return list(others)
        if self._parts is None:
            self._parts = _tuned(brief, self._seed)
        if self._parts.router is None:
            return [*others, *_without_router(self._parts, tools)]
        with_code = [edit for edit in others if "code" in edit.parts]
        rest = [edit for edit in others if "code" not in edit.parts]
        return [*with_code, *_with_router(self._parts, brief, tools), *rest]


def is_far_ahead(brief: Brief) -> bool:
    """Whether the router does so well that examples and hints are not worth their rollouts."""
    router = brief.harness.router
    if router is None:
        return False
    if router.decide_above == 0 and _has_only_labels(brief):
        return True
    rollouts = brief.earlier()
    routed = [one.score.value for one in rollouts if one.trajectory.routes]
    others = [one.score.value for one in rollouts if not one.trajectory.routes]
    return bool(routed and others) and fmean(routed) >= fmean(others) + FAR_AHEAD


def _has_only_labels(brief: Brief) -> bool:
    return brief.bank is not None and all(move.label for move in brief.bank().moves)


def _tuned(brief: Brief, seed: int) -> _Parts:
    locked = {*brief.task.locked, *["similar"] * ("examples" in brief.task.locked)}
    # Making the bank may download an embedding model, so free text is turned away first.
    has_choices = bool(brief.labels or brief.task.specs)
    if locked.issuperset(FITTED_PARTS) or brief.bank is None or not has_choices:
        return _Parts()
    bank = brief.bank()
    has_calls = any(step.calls for step in bank.steps)
    groups = {step.group or step.case or at for at, step in enumerate(bank.steps)}
    if len(groups) < MIN_GROUPS:
        return _Parts()
    if not (has_calls or bank.labels):
        has_fields = any(by_field(brief.labels))  # the answers are JSON, with labels in it
        return _Parts(similar=Similar() if has_fields and "similar" not in locked else None)
    from harness_search.search.proposers.miner import cross_validation  # slow to import

    router = arguments = None
    if "router" not in locked and _may_route(bank, brief):
        router = cross_validation.tune_router(bank, seed)
        errors, constant_errors = 1 - router.accuracy, 1 - router.constant_accuracy
        # Where every case takes one route, a router is of use only to let the tagger decide.
        router = router if errors <= MOST_ERRORS * constant_errors else None
    has_arguments = any(call.arguments for step in bank.steps for call in step.calls)
    if "arguments" not in locked and has_arguments and _is_safe(_hold(Arguments()), brief):
        arguments = cross_validation.tune_arguments(bank, brief.task.specs, seed)
    # Without a judge, any text passes a logged step.
    for_text = not are_steps(brief.train.values()) or bool(getattr(brief.task.grade, "judge", None))
    return _Parts(router, arguments, None if "similar" in locked else Similar(for_text=for_text))


def _may_route(bank: Bank, brief: Brief) -> bool:
    answers = [move.label for move in bank.moves if move.label]
    if bank.labels and not are_all_labels(answers, bank.labels, brief):
        return False
    return _is_safe(_route(Router()), brief)


def _is_safe(operations: Sequence[Operation], brief: Brief) -> bool:
    edited = ops.apply_operations(brief.harness, operations)
    try:
        check_unscored_losses(edited, brief, Writes.of(brief))
    except Rejected:
        return False
    return True


def _with_router(parts: _Parts, brief: Brief, tools: Sequence[Operation]) -> Iterator[Edit]:
    assert parts.router
    head, router, similar = brief.harness, parts.router.settings, _show(parts.similar)
    arguments = parts.arguments.settings if parts.arguments else None
    is_tagged = bool(parts.arguments and parts.arguments.accuracy >= LEAST_TAGGER_ACCURACY)
    yield from idea(
        "let a router decide each step" + ", and a tagger write the arguments" * is_tagged,
        "knowledge",
        f"In cross-validation it is right on {parts.router.accuracy:.0%} of the solved steps.",
        tools,
        _route(_at(router, 0)),
        _hold(_at(arguments, 0) if arguments and is_tagged else arguments),
        () if _has_only_labels(brief) else similar,
    )
    unsure = "The model does better on what the fitted part is unsure of."
    if head.router is None:
        summary = "let a router decide where it is sure, and narrow the model's choice elsewhere"
        yield from idea(
            summary, "knowledge", unsure, tools, _route(router), _hold(arguments), similar
        )
        return
    if arguments and head.arguments and head.arguments.decide_above == 0:
        summary = "have the model write the arguments that the tagger is unsure of"
        yield from idea(summary, "tool_use", unsure, _hold(arguments), similar)
    elif arguments and head.arguments and head.arguments.decide_above:
        summary, held = "have the model write all arguments", _hold(_at(arguments, None))
        yield from idea(summary, "tool_use", "It does better than the tagger.", held, similar)
    better = "The model does better than the router."
    if head.router.decide_above == 0:
        summary = f"have the model choose among {router.shortlist} where the router is unsure"
        yield from idea(summary, "knowledge", unsure, _route(router), similar)
    elif head.router.decide_above:
        summary = f"have the model choose among the router's {router.shortlist} at every step"
        yield from idea(summary, "knowledge", better, _route(_at(router, None)), similar)
    else:
        yield from idea("drop the router", "knowledge", better, [ops.SetRouter(router=None)])


def _without_router(parts: _Parts, tools: Sequence[Operation]) -> Iterator[Edit]:
    if parts.similar:
        yield from idea(
            f"show the {parts.similar.count} most similar solved steps",
            "knowledge",
            "A step that resembles a solved one is decided as it was.",
            tools,
            _show(parts.similar.model_copy(update={"for_text": True})),
        )
    if parts.arguments:
        held = _hold(parts.arguments.settings)
        prediction = "The model can no longer make a value up."
        yield from idea("hold arguments to the conversation", "tool_use", prediction, held)


def _at[S: (Router, Arguments)](settings: S, decide_above: float | None) -> S:
    return settings.model_copy(update={"decide_above": decide_above})


def _route(router: Router) -> list[Operation]:
    return [ops.SetRouter(router=router)]


def _hold(arguments: Arguments | None) -> list[Operation]:
    return [ops.SetArguments(arguments=arguments)] if arguments else []


def _show(similar: Similar | None) -> list[Operation]:
    return [ops.SetSimilar(similar=similar)] if similar else []
