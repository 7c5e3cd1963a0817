"""The solved steps that a harness's fitted parts learn from."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import Field

from harness_search.common.data import Data, digest
from harness_search.harness.examples import ExampleCall, Messages
from harness_search.models.content import text_of

FOLDS = 5
MATCHED_CHARS = 200
"""A step holds at least so much of the beginning of its request."""


@dataclass(frozen=True, order=True)
class Move:
    """What a router chooses: to call these tools, to answer with a label, or else to speak."""

    tools: tuple[str, ...] = ()
    label: str = ""

    def __str__(self) -> str:
        return " + ".join(self.tools) or self.label or "(text)"


class SolvedStep(Data):
    """The end of a conversation, and the assistant's right message after it."""

    messages: Messages = Field(min_length=1)
    """In OpenAI's chat format, without the system prompt. The first is a user's."""
    calls: tuple[ExampleCall, ...] = ()
    answer: str | None = None
    """Where it makes no call."""
    case: str | None = None
    """The id of the case that it comes from."""
    group: str | None = None
    """Steps of one group, such as a conversation, are held out together. By default, the case."""

    @property
    def request(self) -> str:
        return next((text_of(m) for m in reversed(self.messages) if m["role"] == "user"), "")


class Bank(Data):
    steps: tuple[SolvedStep, ...]
    labels: tuple[str, ...] = ()
    """All the answers that the task chooses among, even those that no step gives."""
    embedding_model: str | None = None
    """Without one, texts are compared by their spelling."""

    @cached_property
    def hash(self) -> str:
        return digest(self.model_dump_json())

    @cached_property
    def moves(self) -> list[Move]:
        """Of each step."""
        labels = {label.casefold(): label for label in self.labels}
        return [
            Move(tuple(sorted({call.name for call in step.calls})))
            if step.calls
            else Move(label=labels.get((step.answer or "").casefold(), ""))
            for step in self.steps
        ]

    @cached_property
    def folds(self) -> list[int]:
        """Of each step. A group stays in one fold, and each move is spread over the folds."""
        groups = [step.group or step.case or str(at) for at, step in enumerate(self.steps)]
        moves = dict(zip(groups, self.moves, strict=True))
        ordered = sorted(moves, key=lambda group: (moves[group], digest(group)))
        folds = {group: at % FOLDS for at, group in enumerate(ordered)}
        return [folds[group] for group in groups]

    def without_fold(self, fold: int) -> "Bank":
        if fold not in self._remainders:
            steps = (step for step, own in zip(self.steps, self.folds, strict=True) if own != fold)
            self._remainders[fold] = Bank.model_construct(
                steps=tuple(steps), labels=self.labels, embedding_model=self.embedding_model
            )
        return self._remainders[fold]

    def for_judging(self, case: str, request: str) -> "Bank":
        """Without the case's fold, if it holds the case. Another file may have the same ids."""
        fold = self._fold_of_case.get((case, request[:MATCHED_CHARS].strip()))
        return self if fold is None else self.without_fold(fold)

    @cached_property
    def _remainders(self) -> dict[int, "Bank"]:
        return {}

    @cached_property
    def _fold_of_case(self) -> dict[tuple[str | None, str], int]:
        keys = ((step.case, step.request[:MATCHED_CHARS].strip()) for step in self.steps)
        return dict(zip(keys, self.folds, strict=True))
