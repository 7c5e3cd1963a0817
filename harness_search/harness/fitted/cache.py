"""Keeps what was fitted, for all the rollouts and conversations of a process."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, cast

from threadpoolctl import threadpool_limits

KEPT = 64
_fitted: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.RLock()


def fitted[T](key: Hashable, fit: Callable[[], T]) -> T:
    """`fit` runs once for a key, however many threads ask."""
    with _lock:
        if key not in _fitted:
            with threadpool_limits(1):  # more threads are far slower on a busy machine
                _fitted[key] = fit()
        _fitted.move_to_end(key)
        if len(_fitted) > KEPT:
            _fitted.popitem(last=False)
        return cast(T, _fitted[key])
