"""A case that the small model begins, and that a larger one may take over where it stands.

A reply is judged before any of its calls is made, and nothing is started again.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import replace

from harness_search.core.case import Case
from harness_search.core.data import Json
from harness_search.core.score import Call
from harness_search.core.task import Task
from harness_search.core.trajectory import Trajectory
from harness_search.models.exchange import Reply, Request
from harness_search.runtime.session import Session

type Ask = Callable[[Request], Reply]

LOGPROBS = {"logprobs": True, "top_logprobs": 2}  # llama.cpp would list 20 for each token
PER_FAULT = 0.5
LONG_REPLY_TOKENS = 1000
ALREADY_MADE = "This call was made earlier, and was not made again."
MAY_REPEAT = "Send it once more only if it has to run a second time."


def confidence(reply: Reply, faults: int) -> float:
    """Above 0 and at most 1. It ranks replies, and is no probability of being right."""
    # The last token ends the turn. Where a grammar forces it, its probability means nothing.
    least_likely = min(reply.logprobs[:-1] or reply.logprobs, default=0.0)
    length = reply.usage.output_tokens / LONG_REPLY_TOKENS
    return max(math.exp(least_likely - length) * PER_FAULT**faults, sys.float_info.min)


class Relay(Session):
    """Hands over at a confidence of `threshold` or less. Without `large`, it only watches."""

    def __init__(
        self,
        task: Task,
        case: Case,
        small: Ask,
        large: Ask | None = None,
        threshold: float = 0.0,
        *,
        live: bool = False,
    ) -> None:
        super().__init__(task, case, live=live)
        self.handover: str | None = None
        self._model, self._large, self._threshold = small, large, threshold
        self._confidence: list[float] = []
        self._inherited: list[Call] = []

    def ask(self, request: Request) -> Reply:
        """Ask the model that has the case."""
        return self._model(request)

    def step(self, request: Request, ask: Ask, faults: int) -> Reply:
        """The reply to act on. `faults` counts the calls that have failed or were refused."""
        if self.handover:
            return ask(request)
        reply = ask(replace(request, settings=request.settings | LOGPROBS))
        if reply.overflow or reply.refusal or reply.cut_off:
            self.doubt("no whole reply")
        else:
            self.doubt("unsure", confidence(reply, faults))
        return ask(request) if self.handover else reply

    def doubt(self, reason: str, level: float = 0.0) -> None:
        if self.handover is None:
            self._confidence.append(level)
            if self._large and level <= self._threshold:
                self.handover, self._model, self._inherited = reason, self._large, self.calls[:]

    def call(self, name: str, arguments: Json) -> Call:
        """The larger model is told what a call gave, in place of making it again.

        An unmarked tool may be a look-up whose result has changed, so the model can insist.
        """
        same = [
            call for call in self._inherited if (call.name, call.arguments) == (name, arguments)
        ]
        if not same or name not in self.task.specs:
            return super().call(name, arguments)
        if self.task.specs[name].side_effects:  # even a call that timed out may have acted
            return same[-1]
        self._inherited = [call for call in self._inherited if call not in same]
        said = same[-1].error or same[-1].text
        return Call(name, arguments, error=f"{ALREADY_MADE} {MAY_REPEAT} It gave: {said}")

    def noted_in(self, trajectory: Trajectory) -> Trajectory:
        return replace(trajectory, confidence=tuple(self._confidence), handover=self.handover)
