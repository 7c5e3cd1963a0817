"""The agent's tools, as the harness reaches them.

The agent runs its own tools. So code that needs one is a generator: it yields the calls, the step
hands them to the agent, and a later step sends the results back in.
"""

import json
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any, Self

from harness_search.common.data import Json
from harness_search.tools.toolset import ToolSpec

ERROR = "Error: "
_ALREADY_MADE = (
    "This call was made earlier, and was not made again. "
    "Send it once more only if it has to run a second time. It gave: "
)


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Json
    is_internal: bool = False
    """Generated code or a sub-agent made it, so it is not in the model's history."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    is_error: bool = False
    is_json: bool = False
    """The tool returned data, of which `text` is the JSON."""
    media: Sequence[Json] = ()
    """Its parts other than text, such as images."""

    @classmethod
    def error(cls, reason: object) -> Self:
        return cls(f"{ERROR}{reason}", is_error=True)

    @property
    def reason(self) -> str:
        return self.text.removeprefix(ERROR)


type Calling[T] = Generator[Sequence[ToolCall], Sequence[ToolResult], T]
"""Work that may call the agent's tools before it gives a T."""
type Made = tuple[ToolCall, ToolResult]


def complete[T](work: Calling[T], run_tool: Callable[[ToolCall], ToolResult]) -> T:
    """Do the work in one go, where the tools are at hand."""
    try:
        calls = next(work)
        while True:
            calls = work.send([run_tool(call) for call in calls])
    except StopIteration as done:
        value: T = done.value
        return value
    finally:
        work.close()


class AgentTools:
    def __init__(self, specs: Mapping[str, ToolSpec]) -> None:
        self.specs = specs
        self.made: list[Made] = []
        self.seconds = 0.0
        """Spent waiting for the agent."""
        self.caller = ""
        """The generated tool or sub-agent that is running, if any."""
        self._ready: list[Made] = []
        self._is_handed_over = False
        self._before_handover: list[Made] = []

    def call(self, call: ToolCall) -> Calling[ToolResult]:
        if call.name not in self.specs:
            return ToolResult.error(f"There is no tool called {call.name}.")
        if earlier := self._repeat_after_handover(call):
            return earlier
        if (at := self._ready_at(call)) is not None:
            _, result = self._ready.pop(at)
        else:
            (result,) = yield from self._ask_agent([call])
        self.made.append((call, result))
        return result

    def call_ahead(self, calls: Sequence[ToolCall]) -> Calling[None]:
        """Hand the agent several calls at once. `call` then finds each result ready."""
        new = list(takewhile(self.is_new, calls))
        if len(new) > 1:
            self._ready += zip(new, (yield from self._ask_agent(new)), strict=True)

    def is_new(self, call: ToolCall) -> bool:
        """Whether the agent would be asked to make it."""
        earlier = (*self._ready, *self._before_handover)
        return not any(self._is_same(made, call) for made, _ in earlier)

    def recall(self, made: Iterable[Made]) -> None:
        """These calls have been made. Whoever next asks for one is given its result.

        Look-ups that were recalled before are dropped, as their results may be out of date.
        """
        self._ready = [one for one in self._ready if not self._is_harmless(one[0])]
        self._ready += made

    def forget(self) -> None:
        """A new turn begins, in which the same call is a new one."""
        self.made, self._ready = [], []

    @property
    def writes(self) -> list[Made]:
        """The calls made that may have changed something."""
        return [one for one in self.made if not self._is_harmless(one[0])]

    def hand_over(self, *, again: bool = False) -> None:
        """The fallback model goes on from here, and must not repeat what has been done."""
        if again or not self._is_handed_over:
            self._is_handed_over, self._before_handover = True, self.made[:]

    def _ask_agent(self, calls: Sequence[ToolCall]) -> Calling[Sequence[ToolResult]]:
        started = time.monotonic()
        results = yield calls
        self.seconds += time.monotonic() - started
        return results

    def _is_harmless(self, call: ToolCall) -> bool:
        return call.name in self.specs and self.specs[call.name].is_harmless

    def _ready_at(self, call: ToolCall) -> int | None:
        ready = enumerate(self._ready)
        return next((at for at, (made, _) in ready if self._is_same(made, call)), None)

    def _is_same(self, one: ToolCall, call: ToolCall) -> bool:
        if one.name != call.name:
            return False
        defaults = self.specs[call.name].defaults
        return one == call or _is_same_value(defaults | one.arguments, defaults | call.arguments)

    def _repeat_after_handover(self, call: ToolCall) -> ToolResult | None:
        same = [made for made in self._before_handover if self._is_same(made[0], call)]
        if not same:
            return None
        _, result = same[-1]
        if self.specs[call.name].side_effects:  # even a call that timed out may have acted
            return result
        # It may be a look-up whose result has changed, so the model can insist.
        self._before_handover = [made for made in self._before_handover if made not in same]
        return ToolResult.error(f"{_ALREADY_MADE}{result.reason}")


def _is_same_value(one: Any, other: Any) -> bool:
    """As a tool would read them: two models may write 30 and "30", or one time in two ways."""
    match one, other:
        case dict(), dict():
            return all(_is_same_value(one.get(key), other.get(key)) for key in {*one, *other})
        case list(), list():
            return len(one) == len(other) and all(map(_is_same_value, one, other))
        case str(), str() if one != other:
            with suppress(ValueError):
                return datetime.fromisoformat(one) == datetime.fromisoformat(other)
        case (str(text), value) | (value, str(text)) if not isinstance(value, str):
            with suppress(ValueError, RecursionError):
                return bool(json.loads(text) == value)
    return bool(one == other)
