"""Keeps keys out of what is stored or shown."""

import re
from collections.abc import Iterable

from harness_search.common.environment import own_environment

_SECRET_NAME = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|SECRET)$", re.I)
_SHORTEST = 8  # shorter values, such as "none", also occur in ordinary text
_PLACEHOLDER = re.compile(
    r"(?:(?:sk|no|not|none|any|anything|needed|required|necessary|used|set|applicable|does|matter"
    r"|dummy|fake|empty|placeholder|local|lm|studio|llama|cpp|ollama|vllm|your|api|key|here"
    r"|change|me|x)[-_ .]?)+|0?123456789?0?|(.)\1+",
    re.I,
)
"""What people give a server that needs no key."""
_WORD = re.compile(r"(?!.*([^aeiouy]{4}|.secret|secret.))[a-z]{8,12}")
_BEFORE_A_KEY = r"""(?i:bearer |(?:key|token|secret)\\?["']?\s?[=:]\s?\\?["']?)"""


def secrets_in_environment() -> list[str]:
    values = (
        value.strip() for name, value in own_environment().items() if _SECRET_NAME.search(name)
    )
    return list(filter(_is_secret, values))


def redact(text: str, secrets: Iterable[str | None]) -> str:
    """A key that may be an ordinary word is hidden only where the text calls it a key."""
    # The longest first, as one key may hold another.
    for secret in sorted(filter(_is_secret, filter(None, secrets)), key=len, reverse=True):
        if _may_be_a_word(secret):
            text = re.sub(rf"({_BEFORE_A_KEY}){secret}\b", r"\1[key]", text)
        else:
            text = text.replace(secret, "[key]")
    return text


def _is_secret(value: str) -> bool:
    return len(value) >= _SHORTEST and not _PLACEHOLDER.fullmatch(value)


def _may_be_a_word(value: str) -> bool:
    is_cased_as_one = value.islower() or value.isupper() or value.istitle()
    return is_cased_as_one and bool(_WORD.fullmatch(value.lower()))
