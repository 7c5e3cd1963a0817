"""One event loop for all asynchronous tools, as their clients are bound to the loop they met."""

import inspect
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

_THREAD_NAME = "async tools"
_portals: "dict[int, Future[BlockingPortal]]" = {}
"""By process id, since a fork does not copy the loop's thread."""


def portal() -> "BlockingPortal":
    """The way into this process's loop, which starts on first use."""
    import anyio

    mine: Future[BlockingPortal] = Future()
    started = _portals.setdefault(os.getpid(), mine)
    if started is mine:
        # Not `start_blocking_portal`: leaving that waits for every tool, even one that hangs.
        loop = threading.Thread(target=anyio.run, args=[_serve, mine], name=_THREAD_NAME)
        loop.daemon = True
        loop.start()
    return started.result()


def resolve(value: Any) -> Any:
    """The value itself or, if it is awaitable, its result."""
    return portal().call(_contained, value) if inspect.isawaitable(value) else value


def is_on_loop() -> bool:
    """Whether the caller runs on the shared loop, where to block is to stall every rollout."""
    return threading.current_thread().name == _THREAD_NAME


async def _serve(started: "Future[BlockingPortal]") -> None:
    from anyio.from_thread import BlockingPortal

    async with BlockingPortal() as opened:
        started.set_result(opened)
        await opened.sleep_until_stopped()


async def _contained(awaitable: Awaitable[Any]) -> Any:
    from asyncio import CancelledError

    try:
        return await awaitable
    except (Exception, CancelledError, GeneratorExit):
        raise
    except BaseException as error:  # such as `exit()`, which would stop the loop for every rollout
        raise RuntimeError(f"raised {error!r}") from error
