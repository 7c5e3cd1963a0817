"""A rollout's conversation, as its user and its grader see it. It is in OpenAI's chat format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness_search.common.data import Json, as_text
from harness_search.harness.step.messages import text_of
from harness_search.models.exchange import tool_call
from harness_search.task.case import Case
from harness_search.task.score import Call


@dataclass(frozen=True)
class Exchange:
    """An answer of the agent's that the user replied to."""

    calls_made: int
    """How many calls had reached the task's tools by then."""
    answer: str
    reply: str


def opening(case: Case) -> list[Json]:
    """The messages that the agent finds when it starts."""
    return list(case.messages) or [{"role": "user", "content": case.input}]


def whole_conversation(
    case: Case, calls: Sequence[Call], exchanges: Sequence[Exchange], answer: str
) -> list[Json]:
    """Each call has a message of its own, followed by its result."""
    messages, start = opening(case), 0
    for exchange in exchanges:
        messages += _call_messages(calls[: exchange.calls_made], start)
        messages.append({"role": "assistant", "content": exchange.answer})
        messages.append({"role": "user", "content": exchange.reply})
        start = exchange.calls_made
    messages += _call_messages(calls, start)
    return [*messages, {"role": "assistant", "content": answer}] if answer else messages


def spoken(messages: Sequence[Json]) -> list[Json]:
    """What the user and the assistant said to each other, as text."""
    said = (message for message in messages if message["role"] in ("user", "assistant"))
    return [{"role": one["role"], "content": text} for one in said if (text := text_of(one))]


def _call_messages(calls: Sequence[Call], start: int) -> Iterator[Json]:
    for number, call in enumerate(calls[start:], start):
        written = tool_call(f"call_made_{number}", call.name, as_text(call.arguments))
        result = call.text if call.error is None else f"Error: {call.error}"
        yield {"role": "assistant", "content": None, "tool_calls": [written]}
        yield {"role": "tool", "tool_call_id": written["id"], "content": result}
