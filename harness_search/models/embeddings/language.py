"""Tells English texts from others, by their script and their commonest words."""

import re
from collections.abc import Sequence

SAMPLE = 2000
MOST_FOREIGN = 0.15
LEAST_ENGLISH = 0.3
"""Shares of the texts. The rest, such as "OK" or a product's name, could be in any language."""

_WORD = re.compile(r"[^\W\d_]+")
_ONLY_ENGLISH = """
    the and you your it its this that these those what which who when where why how with from about
    not but would could should does did has been were they them there their she his our please
    thanks thank yes need get got some any much many just like know make give show tell find help
    if out up now new only than then into because yet today tomorrow can my
"""
_ALSO_ELSEWHERE = """
    a i in on at to of for is are am was be do have had will me we he her an as or by so no all want
    add play book
"""
_WEIGHTS = dict.fromkeys(_ONLY_ENGLISH.split(), 1.0) | dict.fromkeys(_ALSO_ELSEWHERE.split(), 0.4)


def is_english(texts: Sequence[str]) -> bool:
    """False where in doubt, as a multilingual model also reads English."""
    sample = texts[:: len(texts) // SAMPLE + 1]
    worded = [words for text in sample if (words := _WORD.findall(text[:1000].lower()))]
    verdicts = [_verdict(words) for words in worded]
    english, foreign = verdicts.count(True), verdicts.count(False)
    return english >= LEAST_ENGLISH * len(worded) and foreign <= MOST_FOREIGN * len(worded)


def _verdict(words: list[str]) -> bool | None:
    if sum(len(word) for word in words if not word.isascii()) > sum(map(len, words)) / 3:
        return False
    weight = sum(_WEIGHTS.get(word, 0.0) for word in words)
    if weight >= max(0.8, len(words) / 10):
        return True
    return False if len(words) >= 4 and weight <= len(words) / 20 else None
