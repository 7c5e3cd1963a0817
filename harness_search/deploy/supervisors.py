"""What a served case may do: how much it spends, and whether anyone still waits for it."""

import threading
from collections.abc import Callable
from contextlib import suppress

from harness_search.common.data import Json
from harness_search.common.errors import HarnessSearchError
from harness_search.models.exchange import Reply
from harness_search.models.pacing import Halted
from harness_search.runs.solver import Supervisor
from harness_search.task.score import Call
from harness_search.task.task import Task

RETRY_WAIT_S = 15.0
"""How long a case waits for its client to retry. OpenAI's clients wait at most 8 s."""


class ClientGone(HarnessSearchError):
    """Nobody waits for the answer, so the case was stopped."""


class TooCostly(HarnessSearchError):
    """The case has reached the limit for one request."""


class Capped(Supervisor):
    def __init__(self, max_usd: float) -> None:
        super().__init__()
        self.max_usd, self._spent_usd = max_usd, 0.0

    def call_model(self, send: Callable[[], Reply]) -> Reply:
        if self._spent_usd >= self.max_usd:
            raise TooCostly(f"the case has cost ${self._spent_usd:.4g}; raise --max-request-usd")
        reply = send()
        self._spent_usd += reply.usage.cost_usd or 0.0
        return reply


class _OfTask(Capped):
    def __init__(self, task: Task, max_usd: float) -> None:
        super().__init__(max_usd)
        self._task = task

    def _is_unmarked(self, name: str) -> bool:
        return name in self._task.specs and self._task.specs[name].side_effects is None


class Live(_OfTask):
    """The case makes calls only while a client is connected."""

    def __init__(self, task: Task, max_usd: float) -> None:
        super().__init__(task, max_usd)
        self.may_have_acted = False
        self.unmarked_calls: list[Call] = []
        self.clients = 0
        self._stopped = False
        self._changed = threading.Condition()

    def join(self) -> None:
        with self._changed:
            self.clients += 1
            self._changed.notify_all()

    def leave(self) -> None:
        with self._changed:
            self.clients -= 1
            if not self.clients:
                self.halt.set()

    def stop(self) -> None:
        """Wait for no client to come back."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def wait_for_client(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.clients or self._stopped, RETRY_WAIT_S)
            if not self.clients:
                raise ClientGone("its client had gone")
            self.halt.clear()

    def call_model(self, send: Callable[[], Reply]) -> Reply:
        while True:
            self.wait_for_client()
            with suppress(Halted):  # the client left before an attempt was sent
                return super().call_model(send)

    def call_tool(self, make: Callable[[str, Json], Call], name: str, arguments: Json) -> Call:
        self.wait_for_client()
        self.may_have_acted |= name in self._task.specs and not self._task.specs[name].is_harmless
        call = make(name, arguments)
        if self._is_unmarked(name):
            self.unmarked_calls.append(call)
        return call


class Shadow(_OfTask):
    """A tool that nobody has marked may write, so it gives what it gave in the live case."""

    def __init__(self, task: Task, max_usd: float, live_calls: list[Call]) -> None:
        super().__init__(task, max_usd)
        self._live_calls = live_calls

    def call_tool(self, make: Callable[[str, Json], Call], name: str, arguments: Json) -> Call:
        if not self._is_unmarked(name):
            return make(name, arguments)
        same = [c for c in self._live_calls if (c.name, c.arguments) == (name, arguments)]
        if len(same) > 1:  # in their order, and the last one from then on
            self._live_calls.remove(same[0])
        return same[0] if same else Call(name, arguments, error="This call is not available now.")
