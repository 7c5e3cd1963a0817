"""The solved steps that a harness's fitted parts learn from."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from harness_search.common.data import Data, digest
from harness_search.harness.examples import ExampleCall, Messages
from harness_search.models.content import text_of

MAX_STEPS = 100_000
FOLDS = 5
NO_FOLD = -1
"""Of the steps that a proposer wrote: they are learnt from, and never tested on."""
MATCHED_CHARS = 200
"""A step holds at least so much of the beginning of its request."""
_HEAD, _TAIL = 1500, 500
"""What a search keeps of a longer request, on either side of the marker."""
_SHORTENED = re.compile(rf"(?s)(.{{{_HEAD}}})\n\[[\d,]+ characters left out\]\n(.{{{_TAIL}}})")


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
    context: str = Field(default="", exclude_if=lambda context: not context)
    """What its own system prompt said and others do not, such as the date."""
    written: bool = Field(default=False, exclude_if=lambda written: not written)
    """A proposer wrote it, and no case vouches for it."""

    @model_validator(mode="after")
    def _is_solved(self) -> Self:
        if self.messages[0]["role"] != "user":
            raise ValueError("begin `messages` with a message of the user's")
        if not self.calls and self.answer is None:
            raise ValueError("give it `calls` or an `answer`")
        return self

    @property
    def request(self) -> str:
        return next((text_of(m) for m in reversed(self.messages) if m["role"] == "user"), "")


class Bank(Data):
    """Harnesses share one. What is worked out from all its steps is worked out once."""

    steps: tuple[SolvedStep, ...]
    labels: tuple[str, ...] = ()
    """All the answers that the task chooses among, even those that no step gives."""
    descriptions: dict[str, str] = {}
    """Of tools. A router takes each for one more request that calls for its tool."""
    embedding_model: str | None = None
    """Without one, texts are compared by their spelling."""

    @field_validator("steps", mode="before")
    @classmethod
    def _not_too_many(cls, steps: object) -> object:
        if isinstance(steps, list | tuple) and len(steps) > MAX_STEPS:
            raise ValueError(f"a bank holds at most {MAX_STEPS:,} steps; remove some")
        return steps

    @cached_property
    def hash(self) -> str:
        steps = hashlib.sha256()
        for line in self.lines():
            steps.update(line.encode())
        return digest(steps.hexdigest(), self.labels, self.descriptions, self.embedding_model)

    def lines(self) -> Iterator[str]:
        """The steps as JSON Lines."""
        for step in self.steps:
            fields = step.model_dump(mode="json", exclude_defaults=True)
            line = json.dumps(fields, ensure_ascii=False)
            yield line.encode(errors="backslashreplace").decode() + "\n"  # half of a character

    def __str__(self) -> str:
        labels = f", {len(self.labels):,} labels" if self.labels else ""
        model = f", embedded by {self.embedding_model}" if self.embedding_model else ""
        return f"{len(self.steps):,} solved steps{labels}{model} ({self.hash[:8]})"

    def __repr__(self) -> str:
        return f"<Bank of {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bank) and (self is other or self.hash == other.hash)

    def __hash__(self) -> int:
        return hash(self.hash)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    def __getstate__(self) -> dict[Any, Any]:
        return super().__getstate__() | {"__dict__": self._fields()}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """pydantic's own would keep the hash and the folds of the original."""
        return self.model_validate(self._fields() | dict(update)) if update else self

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Bank.model_fields}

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
        moves = defaultdict[str, list[Move]](list)
        for step, group, move in zip(self.steps, groups, self.moves, strict=True):
            if not step.written:
                moves[group].append(move)
        ordered = sorted(moves, key=lambda group: (moves[group], digest(group)))
        folds = {group: at % FOLDS for at, group in enumerate(ordered)}
        return [NO_FOLD if s.written else folds[g] for s, g in zip(self.steps, groups, strict=True)]

    def without_fold(self, *folds: int) -> "Bank":
        if (key := frozenset(folds)) not in self._remainders:
            steps = (s for s, own in zip(self.steps, self.folds, strict=True) if own not in key)
            self._remainders.setdefault(key, self.model_copy(update={"steps": tuple(steps)}))
        return self._remainders[key]

    def for_judging(
        self, case: str, request: str, group: str | None = None, *, stands_alone: bool = False
    ) -> "Bank":
        """Without the folds that hold the case, or anything of its group.

        Another file may have the same ids, so an id counts only with its request. A case that
        `stands_alone` is nothing but its request, and is found under any id.
        """
        keys = [("case", case, request[:MATCHED_CHARS].strip()), ("group", group)]
        keys += [("request", request_key(request))] if stands_alone else []
        folds = {fold for key in keys for fold in self._folds_holding.get(key, ())}
        return self.without_fold(*folds) if folds else self

    @cached_property
    def _remainders(self) -> dict[frozenset[int], "Bank"]:
        return {}

    @cached_property
    def _folds_holding(self) -> dict[tuple[str | None, ...], set[int]]:
        holding: dict[tuple[str | None, ...], set[int]] = defaultdict(set)
        for step, fold in zip(self.steps, self.folds, strict=True):
            said = [text_of(message) for message in step.messages if message["role"] == "user"]
            for text in said:  # a case's later turns hold its request further back
                holding["case", step.case, text[:MATCHED_CHARS].strip()].add(fold)
            if len(said) == 1:
                holding["request", request_key(said[0])].add(fold)
            if step.group:
                holding["group", step.group].add(fold)
        return dict(holding)


def request_key(text: str) -> str:
    """The same for a request and for its solved step, whatever their case and spacing."""
    if shortened := _SHORTENED.match(text):
        text = "".join(shortened.groups())
    elif len(text) > _HEAD + _TAIL:
        text = text[:_HEAD] + text[-_TAIL:]
    return " ".join(text.casefold().split())
