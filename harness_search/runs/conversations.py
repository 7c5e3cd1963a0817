"""The messages that cases begin with, as the journal keeps them for the report.

The steps of a log repeat one another's messages, so each message is stored once.
"""

from collections.abc import Iterator

from harness_search.common.data import Json, digest
from harness_search.harness.step.messages import media_of, text_of
from harness_search.runs.entries import call_text
from harness_search.runs.journal import Journal
from harness_search.task.case import Case

type Line = tuple[str, str]
"""A message's role, and its text and calls."""

MAX_TEXT_CHARS = 4000


def store_conversation(journal: Journal, case: Case) -> None:
    if case.messages and not journal.note(f"conversation/{case.id}"):
        keys = [store_line(journal, line_of(message)) for message in case.messages]
        journal.set_note(f"conversation/{case.id}", keys)


def read_conversation(journal: Journal, case_id: str) -> list[Line]:
    return [read_line(journal, key) for key in journal.note(f"conversation/{case_id}") or ()]


def store_line(journal: Journal, line: Line) -> str:
    """Returns its key."""
    key = digest(line)[:16]
    journal.set_note(f"message/{key}", line, replace=False)
    return key


def read_line(journal: Journal, key: str) -> Line:
    role, text = journal.note(f"message/{key}")
    return role, text


def line_of(message: Json) -> Line:
    return message["role"], "\n".join(_parts(message))


def shortened(text: str) -> str:
    """Both ends are kept, as a harness adds its rules and hints at the end."""
    if len(text) <= MAX_TEXT_CHARS:
        return text
    end = MAX_TEXT_CHARS // 2 - 50  # so that the result is short enough
    return f"{text[:end]}\n[{len(text) - 2 * end:,} characters left out]\n{text[-end:]}"


def _parts(message: Json) -> Iterator[str]:
    if text := text_of(message):
        yield text
    yield from (f"[{part.get('type')}]" for part in media_of(message))
    yield from (call_text(call["function"]) for call in message.get("tool_calls") or ())
