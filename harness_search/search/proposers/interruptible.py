"""Keeps Ctrl-C from waiting on a user's slow tool."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def interruptible[T](job: Callable[[], T]) -> T:
    """Do the job on a daemon thread. After Ctrl-C it ends and tidies up there, unwaited for."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future.result()
