"""Edits that steer the model toward what the demonstrations do."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest

from harness_search.core import edit as ops
from harness_search.core.data import Json
from harness_search.core.edit import Edit, FailureClass, Operation
from harness_search.core.harness import FINISH, Decoding, Example, Stage
from harness_search.core.hooks import StopAfter
from harness_search.proposers.brief import Brief
from harness_search.proposers.miner.composite import compile_traces
from harness_search.proposers.miner.keywords import keyword_skills
from harness_search.runtime.hooks import trim

EXAMPLE_CHARS = 6000
RESULT_CHARS = 400
NEAREST = 6
MAX_CHOICES = 100
MAX_STAGES = 8
UNSEEN_SHARE = 0.2
"""Values seen only once estimate how often a new case needs a new one (Good and Turing)."""
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}


def idea(
    summary: str, cause: FailureClass, prediction: str, *parts: Iterable[Operation]
) -> Iterator[Edit]:
    if operations := tuple(chain(*parts)):
        yield Edit(
            summary=summary, failure_class=cause, prediction=prediction, operations=operations
        )


def edits_toward(demos: Sequence[Example], brief: Brief, seed: int) -> Iterator[Edit]:
    composite = compile_traces(demos, brief.task.specs)
    if composite and {"code", "tools"}.isdisjoint(brief.task.locked):
        yield from idea(
            f"one tool for {', then '.join(composite.route)}",
            "planning",
            "The model no longer has to order these calls or carry values between them.",
            [ops.SetToolCode(name=composite.name, source=composite.source)],
            *_imitation(composite.demos, seed).values(),
        )
        if composite.name in brief.harness.code.tools:
            demos = composite.demos
    if demos:
        yield from _edits_to_imitate(demos, brief, seed)


def _imitation(demos: Sequence[Example], seed: int) -> dict[str, list[Operation]]:
    """Each way to hold the model to the demonstrations, by its summary."""
    shown = _within(_interleaved(demos, seed), EXAMPLE_CHARS)
    return {
        f"{len(shown)} worked examples": [ops.SetExamples(examples=shown)] if shown else [],
        "no tool that solutions do not use": _tool_filter(demos),
        "the order and the ending of the solutions": _stages(demos),
        "a constrained answer": _answer_form(demos),
    }


def _edits_to_imitate(demos: Sequence[Example], brief: Brief, seed: int) -> Iterator[Edit]:
    """All together first, as for a weak model the parts often gain nothing alone."""
    parts = {
        summary: part
        for summary, part in _imitation(demos, seed).items()
        if any(operation.parts.isdisjoint(brief.task.locked) for operation in part)
    }
    held = "The model keeps to the moves that solved train cases."
    yield from idea("; ".join(parts), "instruction_following", held, *parts.values())
    hints = keyword_skills(_requests_by_decision(demos))
    yield from idea("hints on telling words", "knowledge", "A telling word decides.", hints)
    for summary, part in parts.items():
        yield from idea(summary, "instruction_following", held, part)
    if not brief.harness.tools.stages:  # they enforce what a plan only says
        yield from idea("a plan from the commonest solution", "planning", held, _plan(demos))
    pool = _interleaved(demos, seed)
    fitting = _within(pool, EXAMPLE_CHARS)
    # Only where they do not all fit: chosen examples defeat the server's prefix cache.
    nearest = min(NEAREST, len(fitting))
    if 0 < len(fitting) < len(pool):
        yield from idea(
            f"show the {nearest} examples most like the request",
            "knowledge",
            "Cases that resemble a train case are decided as it was.",
            [ops.SetExamples(examples=tuple(pool), nearest=nearest)],
        )


def _route(demo: Example) -> tuple[str, ...]:
    return tuple(call.name for call in demo.calls)


def _is_closed(values: Sequence[object]) -> bool:
    """Whether a new case is likely to need one of the values that these did."""
    counts = Counter(values)
    singles = sum(count == 1 for count in counts.values())
    return len(counts) <= MAX_CHOICES and singles <= UNSEEN_SHARE * len(values)


def _requests_by_decision(demos: Sequence[Example]) -> dict[str, list[str]]:
    """Where cases come down to one of a few answers, or of a few last calls."""
    for decisions in (
        [demo.answer or "" for demo in demos],
        [demo.calls[-1].name if demo.calls else "" for demo in demos],
    ):
        if (
            all(0 < len(d) <= 100 for d in decisions)
            and len(set(decisions)) > 1
            and _is_closed(decisions)
        ):
            return {
                d: [demo.input for demo, own in zip(demos, decisions, strict=True) if own == d]
                for d in decisions
            }
    return {}


def _interleaved(demos: Sequence[Example], seed: int) -> list[Example]:
    """Each kind of solution in turn, so that any beginning of the list covers them evenly."""
    rng = random.Random(seed)
    labelled = _is_closed([demo.answer for demo in demos])
    kinds: defaultdict[object, list[Example]] = defaultdict(list)
    for demo in rng.sample(list(demos), len(demos)):
        calls = [c.model_copy(update={"result": trim(c.result, RESULT_CHARS)}) for c in demo.calls]
        kinds[_route(demo), labelled and demo.answer].append(
            demo.model_copy(update={"calls": tuple(calls)})
        )
    rounds = ([demo for demo in turn if demo] for turn in zip_longest(*kinds.values()))
    return [demo for turn in rounds for demo in rng.sample(turn, len(turn))]


def _within(pool: Sequence[Example], chars: int) -> tuple[Example, ...]:
    chosen = []
    for demo in pool:
        size = len(demo.model_dump_json(exclude={"case"}, exclude_defaults=True))
        if size <= chars:
            chosen.append(demo)
            chars -= size
    # The even rounds come last: a small model favours what it has just seen.
    return tuple(reversed(chosen))


def _tool_filter(demos: Sequence[Example]) -> list[Operation]:
    used = sorted({name for demo in demos for name in _route(demo)})
    return [ops.FilterTools(allow=tuple(used))] if used else []


def _stages(demos: Sequence[Example]) -> list[Operation]:
    """Step n offers what any solution does at its step n, for as long as all have one."""
    routes = [_route(demo) for demo in demos]
    shared = min(map(len, routes))
    stages = []
    for step in range(min(shared, MAX_STAGES)):
        names = tuple(sorted({route[step] for route in routes}))
        stages.append(Stage(tools=names, until=names))
    last = {route[-1] for route in routes if route} - {n for route in routes for n in route[:-1]}
    needs_answer = {_route(demo)[-1] for demo in demos if demo.calls and demo.answer is not None}
    operations: list[Operation] = []
    if final := tuple(sorted(last - needs_answer)):
        operations.append(ops.SetHook(name="done", hook=StopAfter(tools=final)))
    if needs_answer and shared == max(map(len, routes)) <= MAX_STAGES:
        stages.append(Stage(tools=(FINISH,)))
    return operations + [ops.StageTools(stages=tuple(stages))] * bool(stages)


def _answer_form(demos: Sequence[Example]) -> list[Operation]:
    answers = [demo.answer for demo in demos if demo.answer]
    if schema := _common_schema(answers):
        return [ops.SetDecoding(decoding=Decoding(answer_schema=schema))]
    if len(set(answers)) < 2 or not _is_closed(answers) or max(map(len, answers)) > 100:
        return []
    choices = tuple(sorted(set(answers)))
    listed = ops.ChangeRules(add=(f"The answer is one of: {', '.join(choices)}.",))
    return [ops.SetDecoding(decoding=Decoding(answer_choices=choices)), listed]


def _common_schema(answers: Sequence[str]) -> Json | None:
    """The schema of answers that are all JSON objects with the same keys."""
    with suppress(ValueError, RecursionError):
        objects = [json.loads(answer) for answer in answers]
        if objects and all(isinstance(o, dict) and o.keys() == objects[0].keys() for o in objects):
            fields: Json = {}
            for key in objects[0]:
                values = [one[key] for one in objects]
                kinds = {_JSON_TYPES.get(type(value)) for value in values}
                fields[key] = {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
                if fields[key] == {"type": "string"} and len(values) > 9 and _is_closed(values):
                    fields[key]["enum"] = sorted(set(values))
            return {
                "type": "object",
                "properties": fields,
                "required": list(fields),
                "additionalProperties": False,
            }
    return None


def _plan(demos: Sequence[Example]) -> list[Operation]:
    routes = [_route(demo) for demo in demos]
    ((length, _),) = Counter(map(len, routes)).most_common(1)
    alike = [route for route in routes if len(route) == length]
    steps = [" or ".join(dict.fromkeys(sorted(names))) for names in zip(*alike, strict=True)]
    plan = (*(f"Call {names}." for names in steps), f"Call {FINISH}.")
    return [ops.SetPlan(steps=plan)] if 0 < length <= 2 * MAX_STAGES else []
