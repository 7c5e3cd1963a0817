"""What `check` says about the answers that the cases expect."""

import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import OSA

from harness_search.api import probes
from harness_search.common.data import as_text
from harness_search.task.case import Case, named
from harness_search.task.exact import exact, folded
from harness_search.task.inputs.tasks import DEFAULT_INSTRUCTIONS
from harness_search.task.labels import (
    Field,
    by_field,
    called_in,
    is_closed,
    labels_of,
    leaves,
    parsed,
)
from harness_search.task.task import Task

FEW_BLANKS = 0.1
"""Where more cases than this share lack an answer, they are meant to."""
RARER = 3
"""A misspelt label is at least this many times rarer than the right one."""
MOST_LABELS = 200
MOST_SHOWN = 5
MOST_LISTED = 12
_GUESSABLE = {"yes", "no", "true", "false"}


def blank_answers(cases: Sequence[Case]) -> Iterator[str]:
    blank = [case for case in cases if case.expected is None and called_in(case) is None]
    if 0 < len(blank) <= FEW_BLANKS * len(cases):
        yield (
            f"`expected` is empty in only {len(blank)} of {len(cases)} cases: "
            f"{_some([named(case) for case in blank])}; fill it in, or delete a row that is a "
            "footer or a note"
        )


def misspelt_labels(task: Task, cases: Sequence[Case]) -> Iterator[str]:
    found: defaultdict[Field, defaultdict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for field, value in set(leaves(parsed(case.expected))):
            if isinstance(value, str):
                found[field][value].append(case)
    slips = [
        f"{rare!r} for {usual!r} in case {named(having[rare][0])}"
        + f" and {len(having[rare]) - 1} more" * (len(having[rare]) > 1)
        for _, having in sorted(found.items())
        for rare, usual in _slips(task, Counter({text: len(own) for text, own in having.items()}))
    ]
    if slips:
        yield (
            f"some labels look misspelt, and a search would teach them: {_some(slips)}; correct "
            "`expected`, or name the label in the instructions if it is right"
        )


def _slips(task: Task, counts: Counter[str]) -> Iterator[tuple[str, str]]:
    """Each rare spelling, with the usual one."""
    if len(counts) > MOST_LABELS or not is_closed(list(counts.elements())):
        return
    for rare in sorted(counts):
        is_named = _mentions(task.instructions, rare)
        for usual, count in counts.most_common():
            if folded(rare) == folded(usual):  # the default grader takes them for one
                is_slip = (count, usual) > (counts[rare], rare) and task.grade not in (None, exact)
            else:
                is_rare = count >= RARER * counts[rare] and not is_named
                is_slip = is_rare and _is_typo(rare, usual)
            if is_slip:
                yield rare, usual
                break


def _is_typo(one: str, other: str) -> bool:
    """As against "plan a" and "plan b", "tier1" and "tier2", or "valid" and "invalid"."""
    one, other = (folded(unicodedata.normalize("NFKC", text)) for text in (one, other))
    if re.findall(r"\d+|[+#]", one) != re.findall(r"\d+|[+#]", other):
        return False
    words, others = (re.findall(r"[^\W\d_]+", text) for text in (one, other))
    if "".join(words) == "".join(others):
        return len("".join(words)) > 2
    differing = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    if len(words) != len(others) or len(differing) != 1:
        return False
    short, long = sorted(differing[0], key=len)
    has_two = len(short) >= 8 and short[:2] == long[:2]
    return len(long) >= 4 and OSA.distance(short, long) <= 1 + has_two


def untold_labels(task: Task, cases: Sequence[Case]) -> Iterator[str]:
    """Where nothing but the instructions and the request could tell a model the labels."""
    if task.tools or task.has_program or task.user or task.output or cases[0].messages:
        return
    labels = [one for one in by_field(labels_of(cases)).get((), []) if isinstance(one, str)]
    words = {folded(one): one for one in labels if re.search(r"[^\W\d_]", one)}
    if len(words.keys() - _GUESSABLE) < 2:
        return
    instructions = folded(task.instructions)
    unnamed = {word for word in words if not _mentions(instructions, word)}
    answers = ((folded(as_text(case.expected)), case) for case in cases)
    untold = sum(one in unnamed and not _mentions(folded(c.input), one) for one, c in answers)
    if untold <= len(cases) / 2:
        return
    if probes.run_probe(probes.expected(task, cases[:1])).needs_judge:  # it may take other words
        return
    shown = sorted(words.values())
    choices = ", ".join(shown[:MOST_LISTED] + ["..."] * (len(shown) > MOST_LISTED))
    wanted = f"Reply with one of these labels alone: {choices}"
    is_bare = task.instructions == DEFAULT_INSTRUCTIONS
    remedy = f"give --instructions {shlex.quote(wanted)}" if is_bare else f"add {wanted!r} to them"
    yield (
        "the instructions do not name the labels, so a model must guess them: the starting score "
        f"and a baseline's will be unfairly low; {remedy}"
    )


def _mentions(text: str, label: str) -> bool:
    return label in text and bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text))


def _some(texts: Sequence[str]) -> str:
    more = len(texts) - MOST_SHOWN
    return ", ".join(texts[:MOST_SHOWN]) + f", and {more} more" * (more > 0)
