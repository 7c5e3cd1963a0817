"""`ask_model` in generated code: a question to the turn's model, in a fresh context."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from harness_search.common.data import Data, Json, as_text, digest
from harness_search.common.errors import ToolError, describe
from harness_search.common.json_schema import check_schema, violation
from harness_search.harness.code.monty import Crash
from harness_search.harness.step.answers import AnswerFormat
from harness_search.harness.step.current_model import CurrentModel
from harness_search.harness.step.hooks import trim
from harness_search.harness.step.transcript import Transcript
from harness_search.harness.trajectory import Event
from harness_search.models.exchange import Reply, Request

MAX_REPLIES = 200
"""To the questions of one turn."""
MAX_VOTES = 25
ATTEMPTS = 2
SHOWN_CHARS = 500


class Question(Data):
    question: str = Field(pattern=r"\S")
    choices: list[Any] | None = Field(default=None, min_length=1)
    form: Json | None = Field(default=None, alias="schema")
    votes: int = Field(default=1, ge=1, le=MAX_VOTES)

    _valid_schema = field_validator("form")(check_schema)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.choices and self.form is not None:
            raise ValueError("give choices or a schema, not both")
        return self

    @property
    def constraint(self) -> Json | None:
        if not self.choices:
            return self.form
        are_texts = all(isinstance(choice, str) for choice in self.choices)
        return ({"type": "string"} if are_texts else {}) | {"enum": self.choices}

    def prompt(self, draw: int) -> str:
        """Each draw has its own, so that no cache gives two of them one reply."""
        parts = [self.question]
        if self.choices:  # a small model favours a place in the list
            first = draw % len(self.choices)
            choices = as_text(self.choices[first:] + self.choices[:first])
            parts.append(f"Answer with one of: {choices}")
        elif self.form is not None:
            parts.append(f"Answer with JSON that fits this schema: {as_text(self.form)}")
        return "\n\n".join([*parts, f"(Opinion {draw + 1})"] if draw else parts)

    def value_of(self, reply: str) -> Any:
        """Raises ToolError if the reply is no answer."""
        if not (text := reply.strip()):
            raise ToolError("it is empty")
        if (constraint := self.constraint) is None:
            return text
        faults = []
        for value in self._readings(text):
            if (fault := violation(constraint, value)) is None:
                return value
            faults.append(fault)
        raise ToolError(faults[0])

    def _readings(self, text: str) -> Iterator[Any]:
        """A server may ignore the constraint, and leave the form to the model."""
        value: Any = text
        with suppress(ValueError):
            # `int` refuses NaN and Infinity, which are not JSON.
            value = json.loads(
                text.removeprefix("```json").strip("`"), strict=False, parse_constant=int
            )
        if isinstance(value, dict) and list(value) == ["answer"]:
            yield value["answer"]
            said = as_text(value["answer"])
        else:
            said = text
        yield from (value, text)
        alike = [one for one in self.choices or () if _plain(as_text(one)) == _plain(said)]
        yield from alike if len(alike) == 1 else ()


@dataclass
class Asked:
    """The questions of one turn."""

    replies: int = 0
    answers: dict[str, Any] = field(default_factory=dict)
    """Code that runs again in the turn gets these, and so takes the way that it took before."""


class Questions:
    def __init__(self, model: CurrentModel, transcript: Transcript, asked: Asked) -> None:
        self._model, self._transcript, self._asked = model, transcript, asked

    def ask(self, asker: str, given: Json) -> Any:
        """Raises ToolError, which the code may catch, and Crash at the limit, which it may not."""
        try:
            return self._answer(asker, Question.model_validate(given))
        except ValidationError as error:
            raise ToolError(f"ask_model was called wrongly: {describe(error)}") from error
        except RecursionError:
            raise ToolError("ask_model's schema or answer is nested too deeply") from None

    def _answer(self, asker: str, question: Question) -> Any:
        known = self._asked.answers
        if self._key(question) in known:
            return known[self._key(question)]
        drawn, failures = [], []
        for draw in range(question.votes):
            try:
                drawn.append(self._draw(asker, question, draw))
            except ToolError as failure:
                failures.append(failure)
            if not self._model.use_decoding:  # a larger model needs no vote
                break
        if not drawn:
            raise ToolError(f"ask_model got no usable answer: {failures[0]}")
        counts = Counter(map(digest, drawn))
        known[self._key(question)] = answer = max(drawn, key=lambda value: counts[digest(value)])
        return answer

    def _key(self, question: Question) -> str:
        """The fallback does not inherit the small model's answers."""
        return digest(question, self._model.handover)

    def _draw(self, asker: str, question: Question, draw: int) -> Any:
        without_keys = self._transcript.without_keys
        messages = [{"role": "user", "content": without_keys(question.prompt(draw))}]
        settings = AnswerFormat(question.constraint, by_tool=False).settings
        if draw:
            settings = settings | {"temperature": 1.0}  # the one that no provider refuses
        for _ in range(ATTEMPTS):
            reply = self._reply(Request(messages, settings=settings), is_judged=not draw)
            text = without_keys(reply.text)
            asked, said = (trim(one, SHOWN_CHARS) for one in (messages[-1]["content"], text))
            note = f"asked the model: {asked}\nIt replied: {said}"
            self._transcript.events.append(Event("note", note, agent=asker))
            if reply.overflow or reply.refusal or reply.cut_off:
                too_long = "the question is too long" if reply.overflow else "it was cut off"
                raise ToolError(reply.refusal or too_long)
            try:
                return question.value_of(text)
            except ToolError as error:
                fault = str(error)
            if not draw:
                self._model.doubt("stop_refused")
            messages = [
                *messages,
                {"role": "assistant", "content": text or "(empty)"},
                {"role": "user", "content": f"That answer is not allowed: {fault}. Answer again."},
            ]
        raise ToolError(fault)

    def _reply(self, request: Request, *, is_judged: bool) -> Reply:
        """A reply that `is_judged` may hand the turn over, as any of the model's own may."""
        if self._asked.replies >= MAX_REPLIES:
            raise Crash(f"the code asked the model over {MAX_REPLIES} times in one turn")
        self._asked.replies += 1
        reply = self._model.ask_or_hand_over(request, faults=0) if is_judged else None
        return reply or self._model.ask(request)


def _plain(text: str) -> str:
    return text.strip(" \n\"'`*.").casefold()
