"""The record of one rollout. Each event is in it once."""

from dataclasses import dataclass, field
from typing import Literal

from harness_search.core.data import Json
from harness_search.core.score import Score

type Ending = Literal[
    "answered",
    "step_limit",
    "stuck",
    "cut_off",
    "no_reply",
    "stop_refused",
    "context_overflow",
    "hook_crashed",
]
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


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the server had cached."""
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None where a price is unknown."""
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            None if mine is None or theirs is None else mine + theirs,
            self.seconds + other.seconds,
        )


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
    """Why the fallback model took the case over, if it did."""

    @property
    def calls(self) -> list[Event]:
        return [event for event in self.events if event.kind == "call"]


@dataclass(frozen=True)
class Rollout:
    case: str
    trial: int
    trajectory: Trajectory
    score: Score
    judge_usd: float = 0.0

    @property
    def passed(self) -> bool:
        return self.score.value >= 1

    @property
    def mode(self) -> str | None:
        """A label for the failure: how it ended, else a failed check, else a faulty call."""
        if self.passed:
            return None
        if self.trajectory.ending != "answered":
            return self.trajectory.ending
        if self.score.failed_checks:
            return f"check: {self.score.failed_checks[0]}"
        faulty = (call for call in self.trajectory.calls if call.status != "ok")
        return next((f"call: {call.status}" for call in faulty), "wrong answer")
