"""The record of one turn. Each event is in it once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness_search.common.data import Json
from harness_search.models.usage import Usage

type Ending = Literal[
    "answered",
    "step_limit",
    "stuck",
    "cut_off",
    "no_reply",
    "stop_refused",
    "context_overflow",
    "hook_crashed",
    "bad_reply",
    "handed_over",
]
HANDED_OVER: Ending = "handed_over"
"""Generated code declined the case, and there was no fallback to take it."""
type Status = Literal["ok", "error", "invalid", "unknown_tool", "refused"]


@dataclass(frozen=True, slots=True)
class Event:
    kind: Literal["say", "call", "note"]
    """The model's text, a tool call, or something that the runtime told the model."""
    text: str
    """For a call, the result as the model saw it."""
    name: str = ""
    arguments: Json | str = ""
    """Text only where the model's arguments were not a JSON object."""
    status: Status = "ok"
    agent: str = ""
    """The sub-agent that it happened in."""


@dataclass(frozen=True)
class Route:
    """What a router made of one step."""

    options: dict[str, float]
    """The moves that it left open, with their probabilities. With one, the choice was its own."""
    asked_model: bool
    """The model chose among them, or wrote the arguments or the text."""


@dataclass(frozen=True)
class Trajectory:
    events: tuple[Event, ...]
    answer: str
    ending: Ending
    usage: Usage
    """What the rollout would cost in deployment: replies from the run's cache count in full."""
    repairs: dict[str, int] = field(default_factory=dict)
    """How often each fault of the server's wire format was mended."""
    confidence: tuple[float, ...] = ()
    """With a fallback: of each of the small model's steps, and 0 where it gave up."""
    handover: str | None = None
    """Why the fallback model took the case over or, if it ended as `handed_over`, was needed."""
    routes: tuple[Route, ...] = ()
    unfamiliar: str | None = None
    """How the request is unlike those that the harness was made for, if it is."""

    @property
    def went_to_fallback(self) -> bool:
        return bool(self.handover) and self.ending != HANDED_OVER

    @property
    def failure(self) -> str | None:
        """For the user: why there is no answer."""
        if self.ending == HANDED_OVER:
            notes = [e.text for e in self.events if (e.kind, e.name) == ("note", HANDED_OVER)]
            return f"the harness handed the case over: {notes[-1] if notes else self.handover}"
        return None if self.ending == "answered" else f"the model gave no answer ({self.ending})"

    @property
    def calls(self) -> list[Event]:
        return [event for event in self.events if event.kind == "call"]


def handover_in(turns: Sequence[Trajectory]) -> str | None:
    """The reason of a turn that was declined, or else of the first that went to the fallback."""
    declined = [turn for turn in turns if turn.ending == HANDED_OVER]
    return next((turn.handover for turn in declined or turns if turn.handover), None)
