"""Stands in for the model at a logged step, to see what a harness makes of given calls."""

from collections.abc import Sequence

from harness_search.common.data import Json, as_text
from harness_search.harness.step.current_model import Ask
from harness_search.models.exchange import Reply, tool_call
from harness_search.models.usage import Usage


def calling(calls: Sequence[Json]) -> Ask:
    """A model that makes these calls, each with `name` and `arguments`, and then gives up."""
    written = [
        tool_call(f"call_{at}", call["name"], as_text(call["arguments"]))
        for at, call in enumerate(calls)
    ]
    replies = iter([Reply({"role": "assistant", "tool_calls": written}, Usage())])
    no_reply = Reply({}, Usage(), refusal="The model would be asked again.")
    # A request without tools is a question of generated code.
    return lambda request: next(replies, no_reply) if request.tools else no_reply
