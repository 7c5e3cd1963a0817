"""What a grader is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsFloat

from harness_search.common.data import Json, as_text
from harness_search.models.model import Model
from harness_search.task.case import Case

type AskJudge = Callable[[str | Model, str], str]


@dataclass(frozen=True, slots=True)
class Call:
    """A call that reached one of the task's tools."""

    name: str
    arguments: Json
    result: Any = None
    error: str | None = None
    is_invalid: bool = False
    """Its arguments were refused, so the tool did not run."""
    defaults: Json = field(default_factory=dict)
    """The tool's default for each of its optional parameters."""

    @property
    def text(self) -> str:
        """The result as a model is shown it."""
        return "" if self.result is None else as_text(self.result)


@dataclass(frozen=True)
class Outcome:
    answer: str
    """Empty if the rollout ended without one."""
    calls: Sequence[Call]
    workspace: Path
    state: Any
    """What the task's `setup` returned."""
    ask: AskJudge
    """`ask(model, prompt)` puts a question to a judge, within the run's budget."""
    tools: Mapping[str, Json] | None = None
    """The JSON schema of the parameters of each of the task's tools."""
    messages: Sequence[Json] = ()
    """The whole conversation in OpenAI's chat format, without the task's instructions."""
    output: Any = None
    """The answer as an instance of the task's `output`, if it has one."""
    skipped_user: bool = False
    """A script, such as the `reference`, made the calls, and never talked to the task's user."""


@dataclass(frozen=True)
class Score:
    value: float
    checks: Mapping[str, float] = field(default_factory=dict)
    """Named parts of the grade. The first that fails labels the failure."""
    feedback: str = ""
    """Shown to the proposer, for train cases only."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", _fraction(self.value))
        object.__setattr__(self, "checks", {str(k): _fraction(v) for k, v in self.checks.items()})
        object.__setattr__(self, "feedback", str(self.feedback))

    @classmethod
    def of(
        cls,
        checks: Mapping[str, float],
        weights: Mapping[str, float] | None = None,
        feedback: str = "",
    ) -> "Score":
        """The weighted mean of the checks. A check's weight is 1 unless given."""
        if not checks:
            raise ValueError("a grade needs at least one check")
        weight = {name: (weights or {}).get(name, 1.0) for name in checks}
        earned = sum(weight[name] * _fraction(value) for name, value in checks.items())
        return cls(earned / sum(weight.values()), checks, feedback)

    @property
    def failed_checks(self) -> list[str]:
        return [name for name, value in self.checks.items() if value < 1]


type Grade = bool | float | Mapping[str, float] | Score
type Grader = Callable[[Case, Outcome], Grade | Awaitable[Grade]]


def as_score(grade: object) -> Score:
    if isinstance(grade, Score):
        return grade
    return Score.of(grade) if isinstance(grade, Mapping) else Score(_fraction(grade))


def _fraction(value: object) -> float:
    """Sums of floats miss their mark either way: 0.2 + 0.4 + 0.3 + 0.1 is still full marks."""
    if not isinstance(value, SupportsFloat) or not -1e-6 <= float(value) <= 1 + 1e-6:
        raise ValueError(f"a grade is a bool, a number in 0..1 or named checks, not {value!r}")
    return 1.0 if float(value) > 1 - 1e-9 else max(0.0, float(value))
