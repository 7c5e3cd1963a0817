"""Finds text that belongs to one train case alone, which a harness must not learn by heart."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from harness_search.common.data import as_text, plain
from harness_search.search.conversations import conversation_of, lines, logged_calls, without_prompt
from harness_search.search.proposers.brief import Brief

QUOTED_WORDS = 5
"""A request or an answer of this many words is not written out by chance."""
TABLE_ANSWERS = 3
SIGNIFICANT_DIGITS = 4
_TOKEN = re.compile(r"\w+(?:[-.@]\w+)*")


def strings_in(value: object) -> Iterator[str]:
    """The keys and plain values in JSON data, as text."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item)
    elif value is not None:
        yield as_text(value)


class CopyFinder:
    def __init__(self, brief: Brief, labels: Collection[str] = ()) -> None:
        """`labels` are answers that are known to be shared, however rare among the train cases."""
        cases = brief.train.values()
        self._requests = {case.id: _words([case.input]) for case in cases}
        self._answers = {case.id: _words(_values(plain(case.expected))) for case in cases}
        self._texts = {
            key: f" {key.casefold()}{request}{self._answers[key]}"
            for key, request in self._requests.items()
        }
        self._conversations = {case.id: conversation_of(case) for case in cases}
        longest = {conversation_of(c): c for c in sorted(cases, key=lambda c: len(c.messages))}
        for case in longest.values():  # it holds the messages of the conversation's other steps
            if case.messages:
                calls = _values(plain(list(logged_calls(case))))
                self._texts[case.id] += _words([*lines(without_prompt(case)), *calls])
        if len({rollout.case for rollout in brief.shown}) > 2:  # or all of it would seem particular
            for rollout in brief.shown:
                self._texts[rollout.case] += _words([rollout.score.feedback])
        self._counts = Counter(filter(str.strip, self._answers.values()))
        are_labels = 2 * len(self._counts) <= self._counts.total()
        task = [brief.task.instructions, *strings_in(plain(brief.task.specs))]
        labels = [*labels, *(as_text(label.value) for label in brief.labels if not label.field)]
        self._common = _words([*task, *labels, *(self._counts if are_labels else ())])

    def find(self, texts: Iterable[str], known: Iterable[str] = ()) -> tuple[str, str] | None:
        """A case, and the words of it that are in `texts` but not in `known`."""
        text, common = _words(texts), self._common + _words(known)
        for token in dict.fromkeys(filter(_is_identifier, text.split())):
            if f" {token} " not in common and (case := self._only_case_with(token)):
                return case, token
        answers = []
        for case, request in self._requests.items():
            for phrase in (request, self._answers[case]):
                if phrase.strip() and phrase in text and phrase not in common:
                    if phrase.count(" ") > QUOTED_WORDS and self._only_case_with(phrase.strip()):
                        return case, phrase.strip()
                    if phrase != request and len(phrase.strip()) > 2:
                        answers.append((case, phrase.strip()))
        # One short answer may be an ordinary word. Several, where no two cases agree, are a table.
        all_differ = len(self._counts) == self._counts.total() >= 10
        return answers[0] if all_differ and len(answers) >= TABLE_ANSWERS else None

    def _only_case_with(self, words: str) -> str | None:
        """The steps of a conversation count as one case."""
        cases = [case for case, text in self._texts.items() if words in text]
        if len({self._conversations[case] for case in cases}) != 1:
            return None
        return next((case for case in cases if f" {words} " in self._texts[case]), None)


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    else:
        yield from strings_in(value)


def _words(texts: Iterable[str]) -> str:
    """With a space on both sides of each word, and 918.40 written as 918.4."""
    tokens = _TOKEN.findall(" ".join(texts).casefold())
    short = (t.rstrip("0").rstrip(".") if re.fullmatch(r"\d+\.\d+", t) else t for t in tokens)
    return f" {' '.join(short)} "


def _is_identifier(token: str) -> bool:
    """Such as zx-4417, an address or 918.4, but not 3600, 0.25 or a year."""
    digits = re.sub(r"\D", "", token)
    if re.search(r"[^\W\d_]", token):
        return "@" in token or len(digits) >= 2
    is_year = re.fullmatch(r"(19|20)\d\d", token)
    return len(digits.strip("0")) >= SIGNIFICANT_DIGITS and not is_year
