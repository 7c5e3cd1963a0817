"""Words of a request that point to one decision, as skills that fire on those words."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from harness_search.common.data import digest
from harness_search.harness.edit import Operation, SetSkill
from harness_search.harness.schema import Skill

KEYWORDS_PER_DECISION = 8
PURITY = 0.9
COVERAGE = 0.4
"""A word that is not in the decision's name must be in this share of its requests."""
CHANCE = 0.05
"""The most that a decision may risk getting a keyword by coincidence."""
_FUNCTION_WORDS = frozenset(
    """about after all already and any are been before but can could did does don for from get got
    had has have here how into its just like may much need not now off one our out please should
    some still than that the their them then there they this too want was were what when where
    which who why will with would yet you your""".split()  # noqa: SIM905
)


def keyword_skills(requests_by_decision: Mapping[str, Sequence[str]]) -> list[Operation]:
    usage: defaultdict[str, Counter[str]] = defaultdict(Counter)
    distinct = {decision: set(requests) for decision, requests in requests_by_decision.items()}
    for decision, requests in distinct.items():
        for request in requests:
            for word in _words(request):
                usage[word][decision] += 1
    names = Counter(word for decision in requests_by_decision for word in _words(decision))
    every = [request for requests in distinct.values() for request in requests]
    plain = {word for request in every for word in _words(_without_names(request))}
    tested = {word for word in plain if usage[word].total() > 1}
    operations: list[Operation] = []
    for decision, requests in sorted(distinct.items()):
        own_name = {word for word in _words(decision) if names[word] == 1}
        # Purity comes first, as Fisher's test of a word that every decision uses is slow.
        pure = {w for w in own_name | tested if usage[w][decision] >= PURITY * usage[w].total()}
        common = {
            word
            for word in pure & tested
            if (hits := usage[word][decision]) >= COVERAGE * len(requests)
            and _chance(hits, usage[word].total(), len(requests), len(every)) * len(tested)
            <= CHANCE
        }
        decisive = sorted(
            (pure & own_name) | common,
            key=lambda word: (word not in own_name, -usage[word][decision], word),
        )
        if keywords := tuple(decisive[:KEYWORDS_PER_DECISION]):
            skill = Skill(text=f"Hint: {decision}", when="keyword", keywords=keywords)
            name = re.sub(r"[^A-Za-z0-9_-]", "_", decision)[:48]
            name += "" if name == decision else f"_{digest(decision)[:6]}"
            operations.append(SetSkill(name=f"hint_{name}", skill=skill))
    return operations


def _chance(hits: int, uses: int, own: int, total: int) -> float:
    """That `hits` or more of a word's `uses` fall in a decision's `own` requests: Fisher's test."""
    ways = (math.comb(own, n) * math.comb(total - own, uses - n) for n in range(hits, uses + 1))
    return sum(ways) / math.comb(total, uses)


def _without_names(text: str) -> str:
    """Without capitalised words in a row, such as "Ana Peña": a customer is no reason."""
    runs = groupby(re.findall(r"[^\W\d_]+|[^\w '\u2019-]", text), str.istitle)
    words = ((is_title, list(run)) for is_title, run in runs)
    return " ".join(" ".join(run) for is_title, run in words if not is_title or len(run) == 1)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", text.casefold())) - _FUNCTION_WORDS
