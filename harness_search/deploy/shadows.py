"""Runs a shadow version's work after the live reply, one piece at a time."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from harness_search.deploy.failures import never_failing

MAX_WAITING_SHADOWS = 64


class Shadows:
    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1)
        self._places = threading.Semaphore(MAX_WAITING_SHADOWS)

    def submit(self, request_id: str, work: Callable[[], None]) -> None:
        """With no place free, the request goes without a shadow."""
        if self._places.acquire(blocking=False):
            self._worker.submit(self._run, request_id, work)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)  # they would hold up the exit

    def _run(self, request_id: str, work: Callable[[], None]) -> None:
        with never_failing(f"the shadow of {request_id}"):
            work()
        self._places.release()
