"""Turns an exception in a user's proposer or strategy into an error that says where it is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_search.common.errors import BadInput, HarnessSearchError, describe

REMEDY = "fix it, then resume with the same run_dir"


@contextmanager
def user_code(what: str) -> Iterator[None]:
    try:
        yield
    except HarnessSearchError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[2:3]  # after this one and its caller
        where = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in frames)
        raise BadInput(f"the {what} raised {describe(error)}{where}; {REMEDY}") from error
