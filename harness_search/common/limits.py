"""How large cases and logs may be."""

from collections.abc import Mapping

from harness_search.common.errors import BadInput

MAX_FILE_MB = 256
MAX_CASES = 200_000
MAX_CASE_CHARS = 5_000_000
MAX_DEPTH = 50


def check_file_size(size_bytes: int, where: str) -> None:
    if size_bytes > MAX_FILE_MB * 2**20:
        raise BadInput(f"{where} holds more than the limit of {MAX_FILE_MB} MB; use a sample of it")


def check_count(count: int, where: str) -> None:
    if count > MAX_CASES:
        raise BadInput(f"{where} has more than the limit of {MAX_CASES:,} cases; use a sample")


def check_value(value: object, where: str) -> None:
    """Refuse a case that is too large, too deep (as a cycle is) or not valid Unicode."""
    size = 0
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[object] = []
        for item in level:
            if isinstance(item, str):
                size += len(item)
                _check_text(item, where)
            elif isinstance(item, list | tuple | Mapping):
                size += len(item)
                below += [*item, *item.values()] if isinstance(item, Mapping) else item
            if size > MAX_CASE_CHARS:
                raise BadInput(
                    f"{where}: larger than the limit of {MAX_CASE_CHARS:,} characters; "
                    "let a tool or `setup` read large data from a file"
                )
        if not below:
            return
        level = below
    raise BadInput(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels; flatten it")


def _check_text(text: str, where: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        half = ascii(text[error.start])
        raise BadInput(f"{where}: {half} is half of a character; fix or remove it") from error
