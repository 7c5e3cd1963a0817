"""One event loop for all asynchronous tools, as their clients are bound to the loop they met."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable
from typing import Any

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="async tools", daemon=True).start()


def resolve(value: Any) -> Any:
    """The value itself or, if it is awaitable, its result."""
    if not inspect.isawaitable(value):
        return value
    return asyncio.run_coroutine_threadsafe(_contained(value), _loop).result()


async def _contained(awaitable: Awaitable[Any]) -> Any:
    try:
        return await awaitable
    except SystemExit as error:  # it would stop the loop for every rollout
        raise RuntimeError(f"called exit({error.code})") from error
