"""A bank's steps as a harness's folder holds them: one JSON object on each line."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from harness_search.common.errors import BadInput, describe
from harness_search.harness.bank import MAX_STEPS, SolvedStep

MAX_FILE_BYTES = 1_000_000_000


def read_steps(file: Path) -> tuple[SolvedStep, ...]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{file} is over {MAX_FILE_BYTES:,} bytes; remove some steps")
        # Counted first, as parsing them all takes seconds.
        if any(count > MAX_STEPS for count, _ in enumerate(_lines(file), 1)):
            raise BadInput(f"{file} has over {MAX_STEPS:,} steps; remove some")
        return tuple(_step(line, file, number) for number, line in _lines(file))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {describe(error)}") from error


def _lines(file: Path) -> Iterator[tuple[int, bytes]]:
    with file.open("rb") as lines:
        yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _step(line: bytes, file: Path, number: int) -> SolvedStep:
    try:
        fields = json.loads(line.decode().removeprefix("\ufeff"))
        if isinstance(fields, dict):
            return SolvedStep.model_validate(fields)
        fault = "write each step as one JSON object, on one line"
    except ValidationError as error:
        fault = describe(error).removeprefix("value: ").replace("Value error, ", "")
    except UnicodeError:
        fault = "save the file as UTF-8"
    except json.JSONDecodeError as error:
        fault = f"it is not JSON at column {error.pos + 1} ({error.msg}); keep a step on one line"
    except (ValueError, RecursionError) as error:
        fault = describe(error)
    raise BadInput(f"fix line {number} of {file}: {fault}")
