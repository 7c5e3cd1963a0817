"""The words of the requests that a harness was searched on. They tell an unfamiliar request.

The record is kept beside the harness, and is no part of its hash.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, PositiveInt

from harness_search.common.errors import one_line
from harness_search.harness.side_file import SideFile
from harness_search.harness.word_pattern import WORD

FILE = "train_words.json"
STEM_CHARS, MOST_STEMS, READ_CHARS = 5, 5000, 20_000
MIN_SHARED = 2
"""A stem is kept only if this many requests have it, so what one person wrote is left out."""
MIN_WORDS = 3
"""A message with fewer, such as a greeting, says too little to be judged."""
FLAGGED = 0.05
"""Of familiar requests, at most this share is to be flagged."""
MIN_REQUESTS = round(1 / FLAGGED)
ABOUT = (
    "Hashes of the words that train or validation requests share, with how many do. "
    "Delete this file to stop flagging unfamiliar requests."
)
_TOKEN = re.compile(r"[0-9A-Za-z@./:_+=%-]+")
_ID = re.compile(r"[0-9@]|://")


class TrainWords(SideFile):
    file_name = FILE

    version: Literal[1] = 1
    about: str = ABOUT
    requests: PositiveInt
    threshold: float = Field(ge=0)
    """A request whose words are rarer than this is unfamiliar."""
    stems: dict[str, PositiveInt]
    """By their hashes."""

    @classmethod
    def fit(cls, requests: Iterable[str]) -> Self | None:
        """The threshold comes from judging each request by the others. None if they are too few."""
        stems = [own for own in map(_stems, requests) if own]
        if (total := len(stems)) < MIN_REQUESTS:
            return None
        counts = Counter(_hash(stem) for own in stems for stem in own)
        commonest = sorted(counts.items(), key=lambda one: (-one[1], one[0]))[:MOST_STEMS]
        kept = {key: count for key, count in commonest if count >= MIN_SHARED}
        record = cls(requests=total, threshold=0, stems=kept)
        left_out = sorted(_mean(record._rarities(own, less=1)) for own in stems)
        # Two standard errors fewer than FLAGGED, as new requests will differ by chance.
        above = max(int(FLAGGED * total - 2 * math.sqrt(FLAGGED * (1 - FLAGGED) * total)), 0)
        return record.model_copy(update={"threshold": math.ceil(left_out[-1 - above] * 1e3) / 1e3})

    def unfamiliar(self, request: str) -> str | None:
        """How it is unlike the train requests, if it is."""
        rarities = self._rarities(words := _stems(request))
        if not words or _mean(rarities) <= self.threshold:
            return None
        rare = [stem for stem in words if rarities[stem] > self.threshold]
        rarest = sorted(rare, key=lambda stem: (-rarities[stem], -len(stem)))[:3]
        named = ", ".join(one_line(words[stem], 30) for stem in rarest)
        return f"its words are rare in the train requests ({named})"

    def _rarities(self, stems: Iterable[str], less: int = 0) -> dict[str, float]:
        """Of each: -log(share of requests that have it), with `less` fewer of them counted."""
        counts = {stem: self.stems.get(_hash(stem), 0) - less for stem in stems}
        return {
            stem: math.log(self.requests / (count if count >= MIN_SHARED else 0.5))
            for stem, count in counts.items()
        }


def opening_request(said: Iterable[str]) -> str:
    """Of a user's messages, the first that can be judged. A later one may be only a detail."""
    return next(filter(_stems, said), "")


def _stems(text: str) -> dict[str, str]:
    """A word for each stem, without names. Empty if the text is too short."""
    words = list(_words(text[:READ_CHARS]))
    kept = [word.casefold() for word, is_name in words if not is_name]
    return {word[:STEM_CHARS]: word for word in kept} if len(words) >= MIN_WORDS else {}


def _words(text: str) -> Iterator[tuple[str, bool]]:
    """Without numbers, ids and addresses. One with a capital mid-sentence is taken for a name."""
    text = _TOKEN.sub(lambda token: "0" if _ID.search(token[0]) else token[0], text)
    for line in text.splitlines():
        for before, word in pairwise([".", *WORD.findall(line)]):
            if word[0].isalpha() and not any(map(str.isdigit, word)):
                yield word, len(word) > 1 and word.istitle() and before not in ".!?"


def _hash(stem: str) -> str:
    return hashlib.sha256(stem.encode()).hexdigest()[:8]


def _mean(rarities: dict[str, float]) -> float:
    """Short words say less, and weigh less."""
    total = math.fsum(len(stem) * rarity for stem, rarity in rarities.items())
    return total / sum(map(len, rarities))
