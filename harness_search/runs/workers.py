"""Runs jobs on threads."""

import threading
import time
from collections.abc import Callable, Sequence

from harness_search.common.errors import BudgetExhausted
from harness_search.models.pacing import Halted

GRACE_S = 3.0


def run_all[J](
    work: Callable[[J], object], jobs: Sequence[J], workers: int, halt: threading.Event
) -> None:
    """Stop at the first error, let the calls in flight settle, and raise it.

    The threads are daemons, so that Ctrl-C need not wait for a slow server.
    """
    pending, lock, errors = iter(jobs), threading.Lock(), list[BaseException]()

    def loop() -> None:
        while not errors:
            with lock:
                job = next(pending, None)
            if job is None:
                return
            try:
                work(job)
            except BaseException as error:
                errors.append(error)
                if not isinstance(error, BudgetExhausted):  # the final test may still follow
                    halt.set()

    threads = [threading.Thread(target=loop, daemon=True) for _ in range(min(workers, len(jobs)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except KeyboardInterrupt as interrupt:
        errors.append(interrupt)
        halt.set()
        deadline = time.monotonic() + GRACE_S
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0.0, deadline - time.monotonic()))
        raise
    if errors:
        raise min(
            errors,
            key=lambda error: (isinstance(error, Halted), isinstance(error, BudgetExhausted)),
        )
