"""Keeps what was fitted: for all the rollouts of a process and, if slow to fit, on disk."""

import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from harness_search.models.embeddings.stored import cache_folder
from harness_search.models.embeddings.threads import one_thread

KEPT = 64


@dataclass
class _Entry:
    value: Any = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_entries: OrderedDict[tuple[object, ...], _Entry] = OrderedDict()
_lock = threading.Lock()


def fitted[T](key: tuple[object, ...], fit: Callable[[], T]) -> T:
    """`fit` runs once for a key, however many threads ask. Only they wait for it."""
    with _lock:
        entry = _entries.setdefault(key, _Entry())
        _entries.move_to_end(key)
        if len(_entries) > KEPT:
            _entries.popitem(last=False)
    with entry.lock:
        if entry.value is None:
            with one_thread():
                entry.value = fit()
    return cast(T, entry.value)


def stored_array(name: str, fit: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """`name` is a hash of all that decides it. Where the disk fails, it is only fitted again."""
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(cache_folder("fitted") / f"{name}.npy", allow_pickle=False))
    array = fit()
    with suppress(OSError), tempfile.TemporaryDirectory(dir=cache_folder("fitted")) as folder:
        np.save(file := Path(folder, f"{name}.npy"), array, allow_pickle=False)
        file.replace(Path(folder).with_name(file.name))
    return array
