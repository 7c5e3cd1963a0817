"""Environment variables that hold only for a while."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

_changing = threading.RLock()
_withheld: dict[str, str | None] = {}
"""The true values. None for a variable that was not set."""
_holders: list[object] = []
_ever_withheld: set[str] = set()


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


@contextmanager
def withheld(names: Iterable[str]) -> Iterator[None]:
    """Empty these variables until the last thread that withholds any is done.

    They are not removed, or a `.env` file would fill them in again.
    """
    with _changing:
        for name in set(names) - _withheld.keys():
            _withheld[name], os.environ[name] = os.environ.get(name), ""
        _ever_withheld.update(_withheld)
        _holders.append(names)
    try:
        yield
    finally:
        with _changing:
            _holders.pop()
            while _withheld and not _holders:
                name, value = _withheld.popitem()
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


def own_environment() -> dict[str, str]:
    """With the variables that are withheld from other code."""
    with _changing:
        every = {**os.environ, **_withheld}
    return {name: value for name, value in every.items() if value is not None}


def once_withheld() -> dict[str, str]:
    """The variables that another thread may empty at any moment, with their values."""
    values = own_environment() if _ever_withheld else {}
    return {
        k: value.strip() for k, value in values.items() if k in _ever_withheld and value.strip()
    }
