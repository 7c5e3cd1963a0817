"""Words of a request that point to one decision, as skills that fire on those words."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from harness_search.common.data import digest
from harness_search.harness.edit import Operation, SetSkill
from harness_search.harness.schema import Skill

KEYWORDS_PER_DECISION = 8
PURITY = 0.9
COVERAGE = 0.4
"""A word that is not in the decision's name must be in this share of its requests."""
_FUNCTION_WORDS = frozenset(
    """about after all already and any are been before but can could did does don for from get got
    had has have here how into its just like may much need not now off one our out please should
    some still than that the their them then there they this too want was were what when where
    which who why will with would yet you your""".split()  # noqa: SIM905
)


def keyword_skills(requests_by_decision: Mapping[str, Sequence[str]]) -> list[Operation]:
    usage: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for decision, requests in requests_by_decision.items():
        for request in requests:
            for word in _words(request):
                usage[word][decision] += 1
    names = Counter(word for decision in requests_by_decision for word in _words(decision))
    operations: list[Operation] = []
    for decision, requests in sorted(requests_by_decision.items()):
        own_name = {word for word in _words(decision) if names[word] == 1}
        common = {w for w in usage if usage[w][decision] >= max(2, COVERAGE * len(requests))}
        decisive = sorted(
            (
                word
                for word in own_name | common
                if usage[word][decision] >= PURITY * usage[word].total()
            ),
            key=lambda word: (word not in own_name, -usage[word][decision], word),
        )
        if keywords := tuple(decisive[:KEYWORDS_PER_DECISION]):
            skill = Skill(text=f"Hint: {decision}", when="keyword", keywords=keywords)
            name = re.sub(r"[^A-Za-z0-9_-]", "_", decision)[:48]
            name += "" if name == decision else f"_{digest(decision)[:6]}"
            operations.append(SetSkill(name=f"hint_{name}", skill=skill))
    return operations


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", text.casefold())) - _FUNCTION_WORDS
