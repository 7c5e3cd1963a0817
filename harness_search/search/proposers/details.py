"""What a trajectory leaves out: the model's requests, code's calls, and the tagger's readings."""

from collections.abc import Iterator, Sequence

from harness_search.agents.rollout import bank_to_judge
from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.harness.schema import Harness
from harness_search.harness.trajectory import Trajectory
from harness_search.models.exchange import Request
from harness_search.search.banks import with_bank
from harness_search.search.conversations import lines, without_prompt
from harness_search.search.proposers.brief import Brief, Replay
from harness_search.search.proposers.case_lines import call_text
from harness_search.search.proposers.schema_text import fields
from harness_search.task.case import Case

MOST_CALLS, CALL_CHARS = 30, 200
READINGS = 3


def calls_by_code(replay: Replay) -> Iterator[str]:
    own = [(call.name, call.arguments) for call in replay.trajectory.calls]
    made = []
    for call in replay.calls:
        if (call.name, call.arguments) in own:
            own.remove((call.name, call.arguments))
        else:
            made.append(call)
    if made:
        yield f"Hooks and generated tools made {len(made)} calls:"
    for call in made[:MOST_CALLS]:
        result = call.text if call.error is None else f"error: {call.error}"
        text = call_text(call.name, call.arguments)
        yield f"{one_line(text, CALL_CHARS)} -> {one_line(result, CALL_CHARS)}"


def requests(sent: Sequence[Request]) -> Iterator[str]:
    """The first in full, and of each later one what differs from the one before."""
    if not sent:
        yield "The model got no request."
    before = Request(())
    for number, request in enumerate(sent, 1):
        pairs = enumerate(zip(before.messages, request.messages, strict=False))
        shortest = min(len(before.messages), len(request.messages))
        same = next((at for at, (old, new) in pairs if old != new), shortest)
        yield f"--- Request {number} to the model" + f", after the same {same} messages" * bool(
            same
        )
        yield from lines(request.messages[same:])
        if request.tools != before.tools:
            yield from map(_tool, request.tools) if request.tools else ["No tools."]
        for tool, held in request.held.items():
            for name, one in held.items():
                ways = [as_text(one.values)] * bool(one.values) + ["a span"] * bool(one.texts)
                yield f"{tool}.{name} is held to {' or '.join(ways) or 'nothing'}"
        if request.settings != before.settings:
            yield f"Settings: {as_text(request.settings)}"
        before = request


def tagger_readings(done: Trajectory, harness: Harness, case: Case, brief: Brief) -> Iterator[str]:
    """For the rollout's first call."""
    tool = brief.task.specs.get(done.calls[0].name) if done.calls else None
    if not (tool and harness.arguments and brief.bank):
        return
    from harness_search.harness.fitted.arguments import FittedArguments  # numpy is slow to import

    bank = with_bank(harness, brief.bank).bank
    assert bank is not None
    bank = bank_to_judge(bank, brief.task, case) if case.split else bank
    messages = without_prompt(case) or [{"role": "user", "content": case.input}]
    readings = FittedArguments.of(bank, harness.arguments).likeliest(tool, messages)
    for values, probability in readings[:READINGS]:
        yield f"Tagger: {probability:.0%} {call_text('', values)}"


def _tool(tool: Json) -> str:
    function = tool["function"]
    signature = fields(function.get("parameters", {}))
    return f"tool {function['name']}({signature}): {function.get('description', '')}"
