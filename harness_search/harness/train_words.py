"""The words of the requests that a harness was searched on. They tell an unfamiliar request.

The record is kept beside the harness, and is no part of its hash.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal, Self

from pydantic import Field, PositiveInt

from harness_search.common.errors import one_line
from harness_search.harness.side_file import SideFile
from harness_search.harness.word_pattern import WORD

FILE = "train_words.json"
STEM_CHARS, MOST_STEMS, READ_CHARS = 5, 5000, 20_000
MIN_SHARED = 2
"""A stem is kept only if this many requests have it, so what one person wrote is left out."""
FLAGGED = 0.05
"""Of familiar requests, at most this share is to be flagged."""
MIN_REQUESTS = round(1 / FLAGGED)
ABOUT = (
    f"The first {STEM_CHARS} letters of each word that {MIN_SHARED} or more train or validation "
    "requests have, with how many do. Delete this file to stop flagging unfamiliar requests."
)


class TrainWords(SideFile):
    file_name = FILE

    version: Literal[1] = 1
    about: str = ABOUT
    requests: PositiveInt
    threshold: float = Field(ge=0)
    """A request whose words are rarer than this is unfamiliar."""
    stems: dict[str, PositiveInt]

    @classmethod
    def fit(cls, requests: Iterable[str]) -> Self | None:
        """The threshold comes from judging each request by the others. None if they are too few."""
        stems = list(map(_stems, requests))
        if (total := len(stems)) < MIN_REQUESTS:
            return None
        counts = Counter(stem for own in stems for stem in own)
        commonest = sorted(counts.items(), key=lambda one: (-one[1], one[0]))[:MOST_STEMS]
        kept = {stem: count for stem, count in commonest if count >= MIN_SHARED}
        left_out = sorted(_rarity(own, lambda s: kept.get(s, 0) - 1, total - 1) for own in stems)
        # Two standard errors fewer than FLAGGED, as new requests will differ by chance.
        above = max(int(FLAGGED * total - 2 * math.sqrt(FLAGGED * (1 - FLAGGED) * total)), 0)
        threshold = math.ceil(left_out[-1 - above] * 1000) / 1000
        return cls(requests=total, threshold=threshold, stems=kept)

    def unfamiliar(self, request: str) -> str | None:
        """How it is unlike the train requests, if it is."""
        words = _stems(request)
        if _rarity(words, lambda stem: self.stems.get(stem, 0), self.requests) <= self.threshold:
            return None
        rarest = sorted(words, key=lambda stem: (self.stems.get(stem, 0), -len(stem)))[:3]
        named = ", ".join(one_line(words[stem], 30) for stem in rarest)
        return f"its words are rare in the train requests ({named})"


def _stems(text: str) -> dict[str, str]:
    """A word for each stem. Numbers, ids and punctuation are left out."""
    words = WORD.findall(text[:READ_CHARS].casefold())
    return {w[:STEM_CHARS]: w for w in words if w[0].isalpha() and not any(map(str.isdigit, w))}


def _rarity(stems: Iterable[str], count_of: Callable[[str], int], requests: int) -> float:
    """The mean of -log(share of requests with the stem). Short words say less, and weigh less."""
    counts = {stem: count if (count := count_of(stem)) >= MIN_SHARED else 0.5 for stem in stems}
    total = math.fsum(len(stem) * math.log(requests / count) for stem, count in counts.items())
    return total / max(sum(map(len, counts)), 1)
