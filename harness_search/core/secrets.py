"""Keeps keys out of what is stored or shown."""

import os
import re
from collections.abc import Iterable

_SECRET_NAME = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|SECRET)$", re.I)
_SHORTEST = 8  # shorter values, such as "none", also occur in ordinary text


def secrets_in_environment() -> list[str]:
    values = (value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))
    return [value for value in values if len(value) >= _SHORTEST]


def redact(text: str, secrets: Iterable[str | None]) -> str:
    for secret in secrets:
        if secret and len(secret) >= _SHORTEST:
            text = text.replace(secret, "[key]")
    return text
