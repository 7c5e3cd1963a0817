"""Every call of a turn to a model: the small one, or a fallback that has taken the turn over.

A reply is judged before any of its calls is made, and nothing is started again.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness_search.common.errors import Outage
from harness_search.harness.step.transcript import Transcript
from harness_search.models.exchange import Reply, Request

type Ask = Callable[[Request], Reply]

LOGPROBS = {"logprobs": True, "top_logprobs": 2}  # llama.cpp would list 20 for each token
OUTAGE = "outage"
PER_FAULT = 0.5
LONG_REPLY_TOKENS = 1000


class SmallModelDown(Outage):
    """The fallback is to take over. Any other outage, as in a measurement, ends the turn."""


@dataclass(frozen=True)
class Fallback:
    ask: Ask | None
    """None only measures the small model's confidence."""
    threshold: float = 0.0
    """It takes over at this confidence or less."""


def confidence(reply: Reply, faults: int) -> float:
    """Above 0 and at most 1. It ranks replies, and is no probability of being right."""
    # The last token ends the turn. Where a grammar forces it, its probability means nothing.
    least_likely = min(reply.logprobs[:-1] or reply.logprobs, default=0.0)
    length = reply.usage.output_tokens / LONG_REPLY_TOKENS
    return max(math.exp(least_likely - length) * PER_FAULT**faults, sys.float_info.min)


class CurrentModel:
    """The model that has the turn."""

    def __init__(
        self, ask: Ask, fallback: Fallback | None, transcript: Transcript, *, use_decoding: bool
    ) -> None:
        self.use_decoding = use_decoding
        """A harness's sampling and forced calls suit only the model that it was searched for."""
        self.confidence: list[float] = []
        self.handover: str | None = None
        """Why the fallback took over, once it has."""
        self.declined: str | None = None
        """Why the harness cannot do the case, once generated code has said so."""
        self.is_harness_set_aside = False
        """The fallback has a case that the harness was not made for."""
        self._ask, self._fallback, self._transcript = ask, fallback, transcript

    def ask(self, request: Request) -> Reply:
        return self._unless_down(request) or self._transcript.count(self._ask(request))

    def ask_or_hand_over(self, request: Request, faults: int) -> Reply | None:
        """None if the reply was dropped, and the fallback has taken over.

        `faults` counts the calls that have failed or were refused.
        """
        if self._fallback is None or self.handover:
            return self.ask(request)
        reply = self._unless_down(replace(request, settings=request.settings | LOGPROBS))
        if reply is None:
            return None
        if reply.overflow or reply.refusal or reply.cut_off:
            self.doubt("no whole reply")
        else:
            self.doubt("unsure", confidence(reply, faults))
        return None if self.handover else reply

    def doubt(self, reason: str, level: float = 0.0) -> None:
        if self._fallback and not self.handover:
            self.confidence.append(level)
            if self._fallback.ask and level <= self._fallback.threshold:
                self.handover, self._ask, self.use_decoding = reason, self._fallback.ask, False

    def _unless_down(self, request: Request) -> Reply | None:
        try:
            return self._transcript.count(self._ask(request))
        except SmallModelDown:
            self.doubt(OUTAGE)
            return None
