"""Environment variables that hold only for a while."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_changing = threading.RLock()


@contextmanager
def variables_set(values: Mapping[str, str]) -> Iterator[None]:
    """For one thread at a time, so that none restores what another has set."""
    with _changing:
        before = {name: os.environ[name] for name in values if name in os.environ}
        os.environ.update(values)
        try:
            yield
        finally:
            for name in values.keys() - before.keys():
                os.environ.pop(name, None)
            os.environ.update(before)
