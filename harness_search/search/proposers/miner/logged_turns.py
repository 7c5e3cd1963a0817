"""Worked examples from logged steps: a user's message, what led to it, and what the agent did."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Literal

from harness_search.common.data import Json, as_text
from harness_search.harness.schema import Example, ExampleCall
from harness_search.harness.step.hooks import trim
from harness_search.harness.step.messages import calls_with_results, text_of
from harness_search.search.conversations import conversation_of, lines, logged_calls, without_prompt
from harness_search.search.proposers.miner.from_successes import RESULT_CHARS
from harness_search.task.case import Case
from harness_search.task.inputs.transcripts import turn_starts
from harness_search.task.labels import leaves

MAX_EXAMPLES = 300
MAX_EARLIER_TURNS = 3
TEXT_CHARS = 1000


def logged_examples(steps: Iterable[Case], seed: int) -> list[Example]:
    """Turns with calls and turns without alternate, and so do the tools that are called."""
    turns = list(_turns(steps))
    by_tools: defaultdict[frozenset[str], list[Case]] = defaultdict(list)
    for turn in random.Random(seed).sample(turns, len(turns)):
        by_tools[frozenset(call.name for call in _calls(turn))].append(turn)
    texts = by_tools.pop(frozenset(), [])
    chosen = _in_turn([_in_turn(by_tools.values()), texts])
    return [_example(turn) for turn in chosen[:MAX_EXAMPLES]]


def _turns(steps: Iterable[Case]) -> Iterator[Case]:
    """The last step of each turn. One that is not among `steps` is read from a later one."""
    seen = set()
    for step in sorted(steps, key=lambda step: -len(step.messages)):
        messages, turn = without_prompt(step), step
        for start in reversed(_requests(messages)):
            key = conversation_of(step), start, text_of(messages[start])
            if key in seen:
                break
            seen.add(key)
            if turn.step_kind:
                yield replace(turn, input=text_of(messages[start]))
            reply = messages[start - 1]
            is_text = reply["role"] == "assistant" and not reply.get("tool_calls")
            kind: Literal["text"] | None = "text" if is_text and text_of(reply) else None
            before = messages[: start - 1]
            turn = replace(step, messages=before, expected=text_of(reply), step_kind=kind)


def history_of(case: Case) -> tuple[Json, ...]:
    """The turn before the case's request, if it begins within a conversation."""
    return next(iter(_histories(without_prompt(case))), ())


def _requests(messages: Sequence[Json]) -> list[int]:
    return [at for at, message in enumerate(messages) if message["role"] == "user"]


def _histories(messages: Sequence[Json]) -> list[tuple[Json, ...]]:
    """The last turn before the user's latest message, the last two, and so on."""
    earlier, end = turn_starts(list(messages))[:-1], max(_requests(messages), default=0)
    starts = reversed(earlier[-MAX_EARLIER_TURNS:] or [0])
    return [tuple(map(_shortened, messages[start:end])) for start in starts]


def _in_turn(kinds: Iterable[Sequence[Case]]) -> list[Case]:
    return [step for row in zip_longest(*kinds) for step in row if step]


def _calls(step: Case) -> list[ExampleCall]:
    """Of the turn that ends with this step."""
    messages = without_prompt(step)
    made = [
        ExampleCall(
            name=call.name, arguments=call.arguments, result=trim(result.text, RESULT_CHARS)
        )
        for at in range(_requests(messages)[-1], len(messages))
        for _, (call, result) in calls_with_results(messages, at)
    ]
    return made + [ExampleCall(**call) for call in logged_calls(step)]


def _example(step: Case) -> Example:
    messages, calls = without_prompt(step), _calls(step)
    values = {as_text(value).casefold() for call in calls for _, value in leaves(call.arguments)}

    def values_shown(history: Sequence[Json]) -> int:
        text = "\n".join([*lines(history), step.input]).casefold()
        return sum(value in text for value in values)

    speaks = step.step_kind == "text" and step.expected is not None
    return Example(
        input=step.input,
        history=max(_histories(messages), key=values_shown),  # the shortest that shows their source
        calls=tuple(calls),
        answer=as_text(step.expected) if speaks else None,
        case=step.id,
    )


def _shortened(message: Json) -> Json:
    """Without images and reasoning."""
    kept = {key: message[key] for key in ("role", "tool_calls", "tool_call_id") if message.get(key)}
    limit = RESULT_CHARS if message["role"] == "tool" else TEXT_CHARS
    return kept | {"content": trim(text_of(message), limit)}
