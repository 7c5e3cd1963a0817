"""What the model is sent before the request. What all cases share comes first, to be cached."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache

from harness_search.common.data import Json, digest
from harness_search.common.tool_names import FINISH, READ_SKILL
from harness_search.harness.bank import SolvedStep
from harness_search.harness.schema import Example, Harness
from harness_search.harness.step.answers import AnswerFormat
from harness_search.harness.step.conversation import Client
from harness_search.harness.step.hooks import Hooks
from harness_search.harness.step.messages import SYSTEM_ROLES, calls_with_results, text_of
from harness_search.harness.step.similarity import READ_CHARS, SimilarityIndex
from harness_search.models.exchange import tool_call

_index = lru_cache(maxsize=16)(SimilarityIndex)


def system_messages(instructions: str, harness: Harness, client: Client | None) -> list[Json]:
    if client is None:
        texts = [_system_prompt([harness.prompt or instructions], harness)]
    elif _system_prompt([harness.prompt or ""], harness):
        # What a client says besides, such as today's date, comes later and so has the last word.
        kept = [one for one in client.prompts if not (harness.prompt and one in client.replaced)]
        texts = [_system_prompt([harness.prompt or "", *kept], harness)]
    else:
        texts = list(client.prompts)
    return [{"role": "system", "content": text} for text in texts]


def _system_prompt(prompts: Sequence[str], harness: Harness) -> str:
    skills = sorted(harness.skills.items())
    on_demand = [f"- {name}: {s.description}" for name, s in skills if s.when == "on_demand"]
    sections = [
        *prompts,
        "\n".join(f"- {rule}" for rule in harness.rules),
        _titled("Plan:", [f"{number}. {step}" for number, step in enumerate(harness.plan, 1)]),
        *(skill.text for _, skill in skills if skill.when == "always"),
        _titled(f"Skills that {READ_SKILL} gives you:", on_demand),
    ]
    return "\n\n".join(filter(None, sections))


def example_turns(harness: Harness, request: str, answers: AnswerFormat) -> Iterator[Json]:
    for number, example in enumerate(_chosen(harness, request)):
        skills = Hooks(harness).read_request(example.input)
        asked = {"role": "user", "content": "\n\n".join([example.input, *skills])}
        yield from _in_context([*_history(example.history, number), asked], example.context)
        yield from _solution(example, number, answers)


def solved_turns(steps: Sequence[SolvedStep], answers: AnswerFormat) -> Iterator[Json]:
    for at, step in enumerate(steps):
        number = -1 - at  # their ids must differ from those of the harness's examples
        yield from _in_context(list(_history(step.messages, number)), step.context)
        yield from _solution(step, number, answers)


def _in_context(messages: list[Json], context: str) -> list[Json]:
    if not (context and messages):
        return messages
    at = next((at for at, message in enumerate(messages) if message["role"] == "user"), 0)
    text = f"[In this example only: {context}]\n\n{text_of(messages[at])}"
    return [*messages[:at], messages[at] | {"content": text}, *messages[at + 1 :]]


def _solution(example: Example | SolvedStep, number: int, answers: AnswerFormat) -> Iterator[Json]:
    calls = [(call.name, call.arguments, call.result) for call in example.calls]
    if example.answer is not None and answers.by_tool:
        calls.append((FINISH, {"message": answers.as_value(example.answer)}, ""))
    for step, (name, arguments, result) in enumerate(calls):
        call_id = digest("example", number, step)[:9]  # Mistral wants nine letters or digits
        call = tool_call(call_id, name, json.dumps(arguments, ensure_ascii=False))
        yield {"role": "assistant", "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call_id, "content": result or "Done."}
    if example.answer is not None and not answers.by_tool:
        yield {"role": "assistant", "content": answers.as_reply(example.answer)}


def _history(messages: Sequence[Json], number: int) -> Iterator[Json]:
    """With ids of its own, as the same ones may be in another example or in the conversation."""
    for at, message in enumerate(messages):
        if message["role"] in (*SYSTEM_ROLES, "tool"):
            continue
        made = list(calls_with_results(messages, at))
        ids = [digest("history", number, at, place)[:9] for place in range(len(made))]
        calls = [
            tool_call(call_id, call.name, written["function"]["arguments"])
            for call_id, (written, (call, _)) in zip(ids, made, strict=True)
        ]
        shown = {"role": message["role"], "content": message.get("content"), "tool_calls": calls}
        if shown["content"] or calls:
            yield {key: value for key, value in shown.items() if value}
        for call_id, (_, (_, result)) in zip(ids, made, strict=True):
            yield {"role": "tool", "tool_call_id": call_id, "content": result.text or "Done."}


def _chosen(harness: Harness, request: str) -> Sequence[Example]:
    if harness.nearest_examples is None:
        return harness.examples
    ranked = _ranked(tuple(example.input for example in harness.examples), request[:READ_CHARS])
    # The most similar comes last, where a small model heeds it most.
    return [harness.examples[at] for at in reversed(ranked[: harness.nearest_examples])]


@lru_cache(maxsize=1024)  # each step of a client's turn asks again
def _ranked(inputs: tuple[str, ...], request: str) -> list[int]:
    return _index(inputs).ranked(request)


def _titled(title: str, lines: list[str]) -> str:
    return "\n".join([title, *lines]) if lines else ""
