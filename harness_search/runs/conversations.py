"""The messages that cases begin with, as the journal keeps them for the report.

The steps of a log repeat one another's messages, so each message is stored once.
"""

from collections.abc import Iterator

from harness_search.common.data import Json, digest
from harness_search.harness.step.messages import text_of
from harness_search.runs.entries import call_text
from harness_search.runs.journal import Journal
from harness_search.task.case import Case

type Line = tuple[str, str]
"""A message's role, and its text and calls."""


def store_conversation(journal: Journal, case: Case) -> None:
    if not case.messages or journal.note(f"conversation/{case.id}"):
        return
    lines = [(message["role"], "\n".join(_parts(message))) for message in case.messages]
    keys = [digest(line)[:16] for line in lines]
    for key, line in zip(keys, lines, strict=True):
        journal.set_note(f"message/{key}", line, replace=False)
    journal.set_note(f"conversation/{case.id}", keys)


def read_conversation(journal: Journal, case_id: str) -> list[Line]:
    return [journal.note(f"message/{key}") for key in journal.note(f"conversation/{case_id}") or ()]


def _parts(message: Json) -> Iterator[str]:
    if text := text_of(message):
        yield text
    yield from (call_text(call["function"]) for call in message.get("tool_calls") or ())
