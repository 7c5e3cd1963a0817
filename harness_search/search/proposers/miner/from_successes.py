"""Edits that steer the model toward what the demonstrations do."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

from harness_search.common.tool_names import FINISH
from harness_search.harness import edit as ops
from harness_search.harness.edit import Edit, FailureClass, Operation, apply_operations
from harness_search.harness.hooks import StopAfter
from harness_search.harness.schema import Example, Stage
from harness_search.harness.step.hooks import trim
from harness_search.search.critic.hidden_tools import expected_tools
from harness_search.search.critic.review import Rejected, check_unscored_losses
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.miner.answer_form import MAX_CHOICES, answer_form
from harness_search.search.proposers.miner.composite import compile_traces
from harness_search.search.proposers.miner.keywords import keyword_skills
from harness_search.task.labels import is_closed

EXAMPLE_CHARS = 6000
RESULT_CHARS = 400
NEAREST = 6
MAX_STAGES = 8


def idea(
    summary: str, cause: FailureClass, prediction: str, *parts: Iterable[Operation]
) -> Iterator[Edit]:
    if operations := tuple(chain(*parts)):
        yield Edit(
            summary=summary, failure_class=cause, prediction=prediction, operations=operations
        )


class Imitation:
    def __init__(
        self, solutions: Sequence[Example], brief: Brief, writes: Writes, seed: int
    ) -> None:
        """`solutions` give the form of the answer, whether or not their calls can be trusted."""
        self._solutions, self._brief, self._writes, self._seed = solutions, brief, writes, seed
        self._may_stage = _needs_stages(solutions, brief)

    def edits(self, demos: Sequence[Example]) -> Iterator[Edit]:
        brief = self._brief
        composite = compile_traces(demos, brief.task.specs)
        spare = self._needed_but_unused(demos)
        if composite and {"code", "tools"}.isdisjoint(brief.task.locked):
            tool = ops.SetToolCode(name=composite.name, source=composite.source)
            yield from idea(
                f"one tool for {', then '.join(composite.route)}",
                "planning",
                "The model no longer has to order these calls or carry values between them.",
                [tool],
                *self._parts(composite.demos, spare, [tool]).values(),
            )
            if composite.name in brief.harness.code.tools:
                demos = composite.demos
        if self._solutions:
            yield from self._edits_to_imitate(demos, spare)

    def constraints(self, demos: Sequence[Example]) -> list[Operation]:
        """What holds the model to the demonstrations, and adds nothing to its prompt."""
        parts = self._parts(demos, self._needed_but_unused(demos)).values()
        return [one for one in chain(*parts) if one.part not in ("examples", "rules")]

    def _needed_but_unused(self, demos: Sequence[Example]) -> list[str]:
        """The tools that no demonstration calls, and that other cases may need."""
        if not demos:
            return []
        used = {name for demo in demos for name in _route(demo)}
        writes = (name for name in self._writes.names if not self._writes.is_unneeded(name))
        return sorted({*expected_tools(self._brief), *writes} - used)

    def _parts(
        self, demos: Sequence[Example], spare: Sequence[str], first: Sequence[Operation] = ()
    ) -> dict[str, list[Operation]]:
        """Each safe way to hold the model to the demonstrations, by its summary."""
        shown = within(_interleaved(demos, self._seed), EXAMPLE_CHARS)
        answers = self._solutions if not first else demos
        order = "stop after the call that ends solved cases"
        if self._may_stage:
            order = "offer tools in the order that solved cases use"
        every: dict[str, list[Operation]] = {
            f"show {len(shown)} worked examples": [ops.SetExamples(examples=shown)]
            if shown
            else [],
            "offer only the tools that the cases need": _tool_filter(demos, spare),
            # Stages would force a case that needs a spare tool down another case's route.
            order: [] if spare else _stop_hook(demos) + _stages(demos) * self._may_stage,
            "constrain the answer's form": answer_form(answers, self._brief),
        }
        parts: dict[str, list[Operation]] = {}
        for summary, part in every.items():
            if part and self._is_safe([*first, *chain(*parts.values()), *part]):
                parts[summary] = part
        return parts

    def _is_safe(self, operations: Sequence[Operation]) -> bool:
        edited = apply_operations(self._brief.harness, operations)
        try:
            check_unscored_losses(edited, self._brief, self._writes)
        except Rejected:
            return False
        return True

    def _edits_to_imitate(self, demos: Sequence[Example], spare: Sequence[str]) -> Iterator[Edit]:
        """All together first, as for a weak model the parts often gain nothing alone."""
        brief = self._brief
        parts = {
            summary: part
            for summary, part in self._parts(demos, spare).items()
            if any(operation.parts.isdisjoint(brief.task.locked) for operation in part)
        }
        held = "The model follows the steps that solved the train cases."
        yield from idea("; ".join(parts), "instruction_following", held, *parts.values())
        hints = keyword_skills(_requests_by_decision(demos))
        summary = f"add keyword hints for {len(hints)} labels"
        yield from idea(summary, "knowledge", "A word of the request decides the label.", hints)
        for summary, part in parts.items():
            yield from idea(summary, "instruction_following", held, part)
        # Stages enforce what a plan only says.
        if demos and not spare and not brief.harness.tools.stages:
            plan = _plan(demos, self._writes.names)
            yield from idea("add a plan from the most common solution", "planning", held, plan)
        pool = _interleaved(demos, self._seed)
        fitting = within(pool, EXAMPLE_CHARS)
        # Only where they do not all fit: chosen examples defeat the server's prefix cache.
        nearest = min(NEAREST, len(fitting))
        if 0 < len(fitting) < len(pool):
            yield from idea(
                f"show the {nearest} examples most like the request",
                "knowledge",
                "Cases that resemble a train case are decided as it was.",
                [ops.SetExamples(examples=tuple(pool), nearest=nearest)],
            )


def _needs_stages(solutions: Sequence[Example], brief: Brief) -> bool:
    """Stages leave no way to answer while a tool fails. So some rollout must have failed with calls
    that no solution makes in that order, and none may have passed by answering after an error."""
    routes, has_left_routes = set(map(_route, solutions)), False
    for rollout in brief.earlier():
        calls = [call for call in rollout.trajectory.calls if call.name != FINISH]
        if not rollout.passed:
            has_left_routes |= tuple(call.name for call in calls) not in routes
        elif calls and calls[-1].status == "error":
            return False
    return has_left_routes


def _route(demo: Example) -> tuple[str, ...]:
    return tuple(call.name for call in demo.calls)


def _are_labels(values: Sequence[object]) -> bool:
    return len(set(values)) <= MAX_CHOICES and is_closed(values)


def _requests_by_decision(demos: Sequence[Example]) -> dict[str, list[str]]:
    """Where cases come down to one of a few answers, or of a few last calls."""
    for decisions in (
        [demo.answer or "" for demo in demos],
        [demo.calls[-1].name if demo.calls else "" for demo in demos],
    ):
        if (
            all(0 < len(d) <= 100 for d in decisions)
            and len(set(decisions)) > 1
            and _are_labels(decisions)
        ):
            return {
                d: [demo.input for demo, own in zip(demos, decisions, strict=True) if own == d]
                for d in decisions
            }
    return {}


def _interleaved(demos: Sequence[Example], seed: int) -> list[Example]:
    """Each kind of solution in turn, so that any beginning of the list covers them evenly."""
    rng = random.Random(seed)
    labelled = _are_labels([demo.answer for demo in demos])
    kinds: defaultdict[object, list[Example]] = defaultdict(list)
    for demo in rng.sample(list(demos), len(demos)):
        calls = [c.model_copy(update={"result": trim(c.result, RESULT_CHARS)}) for c in demo.calls]
        kinds[_route(demo), labelled and demo.answer].append(
            demo.model_copy(update={"calls": tuple(calls)})
        )
    rounds = ([demo for demo in turn if demo] for turn in zip_longest(*kinds.values()))
    return [demo for turn in rounds for demo in rng.sample(turn, len(turn))]


def within(pool: Sequence[Example], chars: int) -> tuple[Example, ...]:
    chosen = []
    for demo in pool:
        size = len(demo.model_dump_json(exclude={"case"}, exclude_defaults=True))
        if size <= chars:
            chosen.append(demo)
            chars -= size
    # The even rounds come last: a small model favours what it has just seen.
    return tuple(reversed(chosen))


def _tool_filter(demos: Sequence[Example], spare: Sequence[str]) -> list[Operation]:
    used = {name for demo in demos for name in _route(demo)}
    return [ops.FilterTools(allow=tuple(sorted({*used, *spare})))] if used else []


def _stages(demos: Sequence[Example]) -> list[Operation]:
    """Step n offers what any solution does at its step n, for as long as all have one."""
    routes = [_route(demo) for demo in demos]
    shared = min(map(len, routes), default=0)
    stages = []
    for step in range(min(shared, MAX_STAGES)):
        names = tuple(sorted({route[step] for route in routes}))
        stages.append(Stage(tools=names, until=names))
    if _before_answers(demos) and shared == max(map(len, routes)) <= MAX_STAGES:
        stages.append(Stage(tools=(FINISH,)))
    return [ops.StageTools(stages=tuple(stages))] if stages else []


def _stop_hook(demos: Sequence[Example]) -> list[Operation]:
    routes = [_route(demo) for demo in demos]
    last = {route[-1] for route in routes if route} - {n for route in routes for n in route[:-1]}
    final = tuple(sorted(last - _before_answers(demos)))
    return [ops.SetHook(name="done", hook=StopAfter(tools=final))] if final else []


def _before_answers(demos: Sequence[Example]) -> set[str]:
    """The tools whose result some solution answers from."""
    return {_route(demo)[-1] for demo in demos if demo.calls and demo.answer is not None}


def _plan(demos: Sequence[Example], writes: Sequence[str]) -> list[Operation]:
    """None where some solutions make a write and others do not: a plan has no branches."""
    routes = [_route(demo) for demo in demos]
    if len({sum(name in writes for name in route) for route in routes}) > 1:
        return []
    ((length, _),) = Counter(map(len, routes)).most_common(1)
    alike = [route for route in routes if len(route) == length]
    steps = [" or ".join(dict.fromkeys(sorted(names))) for names in zip(*alike, strict=True)]
    plan = (*(f"Call {names}." for names in steps), f"Call {FINISH}.")
    return [ops.SetPlan(steps=plan)] if 0 < length <= 2 * MAX_STAGES else []
