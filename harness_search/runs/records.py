"""The small records that a run keeps in memory, and their stored form."""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import BaseModel, TypeAdapter

from harness_search.agents.rollout import Rollout
from harness_search.models.usage import Usage
from harness_search.runs.model_share import ModelWork, model_work


@dataclass(frozen=True, slots=True)
class Graded:
    """A rollout without its trajectory."""

    case: str
    trial: int
    score: float | None
    """None if the task's own code failed, in which case `mode` says how."""
    mode: str | None
    usage: Usage = field(default_factory=Usage)
    repairs: dict[str, int] = field(default_factory=dict)
    judge_usd: float = 0.0
    model_work: ModelWork = "decision"
    went_to_fallback: bool = False
    is_unfamiliar: bool = False

    @property
    def total_usd(self) -> float:
        """What it takes of a budget."""
        return (self.usage.cost_usd or 0.0) + self.judge_usd

    @classmethod
    def of(cls, rollout: Rollout) -> "Graded":
        done = rollout.trajectory
        return cls(
            rollout.case,
            rollout.trial,
            rollout.score.value,
            rollout.mode,
            done.usage,
            done.repairs,
            rollout.judge_usd,
            model_work(done),
            done.went_to_fallback,
            bool(done.unfamiliar),
        )


def to_json(value: object) -> str:
    # The standard encoder, as pydantic's refuses the lone surrogates that a model can emit.
    return json.dumps(value, default=_fields, separators=(",", ":"))


def from_json[T](kind: type[T] | Any, text: str) -> T:
    value: T = _adapter(kind).validate_python(json.loads(text))
    return value


def _fields(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


_adapter: Any = cache(TypeAdapter)
