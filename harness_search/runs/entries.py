"""What a run notes about itself as it goes, so that a report needs the journal alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

from harness_search.common.data import Json, as_text
from harness_search.harness.edit import Candidate, Edit
from harness_search.models.usage import Usage
from harness_search.task.case import Case


class Entry:
    """A record that the journal keeps as a note. Its kind has one for each `key`."""

    kind: ClassVar[str]

    @property
    def key(self) -> str:
        return ""


@dataclass(frozen=True)
class Rates:
    name: str
    per_token: tuple[float, float] | None
    """List prices of input and output, in dollars. None if they are unknown."""
    usd_per_hour: float | None = None

    def list_usd(self, usage: Usage) -> float | None:
        if self.per_token is None:
            return None
        return usage.input_tokens * self.per_token[0] + usage.output_tokens * self.per_token[1]


@dataclass(frozen=True)
class About(Entry):
    kind = "about"
    task: str
    models: Mapping[str, Rates]
    """By role."""
    workers: int


@dataclass(frozen=True)
class CaseText:
    id: str
    input: str
    expected: str | None
    step_kind: str | None = None

    @classmethod
    def of(cls, cases: Iterable[Case]) -> tuple[Self, ...]:
        return tuple(cls(case.id, case.input, _expected(case), case.step_kind) for case in cases)


def call_text(call: Json) -> str:
    return f"{call['name']}({as_text(call.get('arguments', ''))})"


def _expected(case: Case) -> str | None:
    if case.step_kind == "call":
        return "\n".join(map(call_text, case.data["calls"]))
    return None if case.expected is None else as_text(case.expected)


@dataclass(frozen=True)
class Expecting:
    """The cases that expect one label, or a call of one tool."""

    kind: Literal["label", "tool"]
    name: str
    cases: tuple[str, ...]


@dataclass(frozen=True)
class Plan(Entry):
    """The final measurement. Test cases are in the journal only once a harness has been chosen."""

    kind = "plan"
    subjects: Mapping[str, tuple[str, str]]
    """By the measurement's name: the model's role and the harness's hash."""
    cases: tuple[CaseText, ...]
    units: tuple[tuple[str, ...], ...]
    splits: tuple[str, ...]
    trials: int
    finished: bool = False
    test_uses: int = 1
    """How many choices of harness have met the test split in this folder, this one included."""
    warnings: tuple[str, ...] = ()
    """What its figures must be read with."""
    is_agreement: bool = False
    """The scores are against a log or a teacher, either of which may be wrong."""
    unjudged_steps: int = 0
    """Logged text steps that any text passes."""
    is_text_graded: bool = True
    classes: tuple[Expecting, ...] = ()
    unwanted: Mapping[str, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    """By measurement and tool: the cases in which it was called, and should not have been."""


@dataclass(frozen=True)
class Search(Entry):
    kind = "search"
    train: tuple[CaseText, ...]
    best: Candidate | None = None
    """None, like the reason, until the search has stopped."""
    stop_reason: str | None = None


@dataclass(frozen=True)
class Tried(Entry):
    kind = "tried"
    candidate: Candidate
    harness: str

    @property
    def key(self) -> str:
        return repr(self.candidate)


@dataclass(frozen=True)
class Proposed(Entry):
    kind = "proposed"
    number: int
    parent: Candidate
    edit: Edit
    diff: str

    @property
    def key(self) -> str:
        return f"{self.number:09}"


@dataclass(frozen=True)
class Verdicts(Entry):
    """The strategy's verdict on each edit, as of its latest proposal."""

    kind = "verdicts"
    by_edit: tuple[tuple[int, str], ...]


@dataclass(frozen=True)
class BestSoFar(Entry):
    """The best harness after so many batches, and what had been spent by then."""

    kind = "step"
    batches: int
    best: Candidate
    score: float
    """The strategy's estimate. It never rests on test cases."""
    rollouts: int
    spent_usd: float | None

    @property
    def key(self) -> str:
        return f"{self.batches:09}"
