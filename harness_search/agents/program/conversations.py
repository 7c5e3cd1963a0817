"""Answers a program's requests. It may hold several conversations, in sequence or at once."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness_search.agents.client_apis.protocol import ClientReply, ClientRequest
from harness_search.agents.client_step import specs_of, step_for
from harness_search.agents.program.record import Record, events_of
from harness_search.agents.program.server import NoReply, StopProgram
from harness_search.common.data import Json, digest
from harness_search.harness.step.harnessed_model import HarnessedModel, Step
from harness_search.harness.trajectory import HANDED_OVER, Ending, Trajectory
from harness_search.models.exchange import Request
from harness_search.models.usage import Usage


@dataclass(frozen=True)
class _Waiting:
    """A turn whose calls the program is making."""

    place: int
    step: Step
    shown: Json
    """The step's message, with the call ids that the program got."""
    tools: Sequence[Json]


class Conversations:
    """A step's call ids are random. In a later turn's request they would miss the reply cache, so
    the program gets ids that follow from its request."""

    def __init__(self, model: HarnessedModel, max_steps: int) -> None:
        self.record = Record()
        self.used_harness = False
        self.other_tools: set[str] = set()
        """Those of the requests that the harness is not for."""
        self._model, self._max_steps = model, max_steps
        self._waiting: dict[str, _Waiting] = {}
        self._seen: Counter[str] = Counter()
        self._lock = threading.Lock()

    def reply(self, request: ClientRequest) -> ClientReply:
        with self._lock:
            self.record.add_results(request.messages)
            if self.record.usage.calls >= self._max_steps:
                self.record.ending = "step_limit"
                raise StopProgram
            content = digest(request.messages)
            self._seen[content] += 1
            name = digest(content, self._seen[content])
            waiting = self._take_waiting(request)
            place = waiting.place if waiting else self.record.begin_turn()
        step = step_for(self._model, _with_step_ids(request, waiting) if waiting else request)
        if step is None:
            self.other_tools.update(specs_of(request))
            if waiting:
                self._end(waiting)
            return self._unchanged(request, name, place=None if waiting else place)
        shown, self.used_harness = _with_ids_from(name, step.message), True
        with self._lock:
            self.record.usage += step.usage
            if step.trajectory:
                self.record.end_turn(place, step.trajectory)
            else:
                self._waiting[_ids(shown)[0]] = _Waiting(place, step, shown, request.tools)
            self._add_reply(request, shown, step.trajectory)
        return ClientReply(name, shown, step.usage, step.cut_off)

    def close(self) -> None:
        """End the turns for whose calls the program sent no results."""
        for waiting in self._waiting.values():
            self._end(waiting)

    def _unchanged(self, request: ClientRequest, name: str, place: int | None) -> ClientReply:
        reply = self._model.ask(Request(request.messages, request.tools, request.settings))
        message = {"role": "assistant", "content": None} | reply.message
        ending: Ending = "context_overflow" if reply.overflow else "answered"
        ending = "no_reply" if reply.refusal else ending
        done = Trajectory(events_of(message), "", ending, Usage(), dict(Counter(reply.repairs)))
        with self._lock:
            self.record.usage += reply.usage
            self.record.end_turn(self.record.begin_turn() if place is None else place, done)
            self._add_reply(request, message, done)
            if reply.cut_off:
                self.record.ending = "cut_off"
        return ClientReply(name, message, reply.usage, reply.cut_off)

    def _add_reply(self, request: ClientRequest, message: Json, turn: Trajectory | None) -> None:
        self.record.ending = turn.ending if turn and turn.failure else None
        if turn and turn.failure:
            if turn.ending == "hook_crashed":
                self.record.crash = self.record.crash or turn.events[-1].text
            self.record.is_handed_over |= turn.ending == HANDED_OVER
            raise NoReply(turn.failure)
        self.record.add_reply(request, message)

    def _take_waiting(self, request: ClientRequest) -> _Waiting | None:
        """The turn that the request goes on with. With other tools, it is another agent's."""
        last = next((m for m in reversed(request.messages) if m["role"] != "tool"), {})
        waiting = self._waiting.get(next(iter(ids := _ids(last)), ""))
        if waiting and (ids, request.tools) == (_ids(waiting.shown), waiting.tools):
            return self._waiting.pop(ids[0])
        return None

    def _end(self, waiting: _Waiting) -> None:
        try:
            turn = self._model.stop(waiting.step)
        except KeyError:  # it has waited for too long, and was dropped
            turn = Trajectory(events_of(waiting.shown), "", "answered", Usage())
        self.record.end_turn(waiting.place, turn)


def _ids(message: Json) -> list[str]:
    return [call["id"] for call in message.get("tool_calls") or ()]


def _with_ids_from(name: str, message: Json) -> Json:
    """An id's prefix stays, as it tells whether the model or the harness made the call."""
    ids = {
        one: f"{one.rpartition('_')[0]}_{digest(name, at)[:24]}"
        for at, one in enumerate(_ids(message))
    }
    return _renamed(message, ids)


def _with_step_ids(request: ClientRequest, waiting: _Waiting) -> ClientRequest:
    ids = dict(zip(_ids(waiting.shown), _ids(waiting.step.message), strict=True))
    return replace(request, messages=[_renamed(message, ids) for message in request.messages])


def _renamed(message: Json, ids: dict[str, str]) -> Json:
    if message.get("tool_call_id") in ids:
        return message | {"tool_call_id": ids[message["tool_call_id"]]}
    if calls := message.get("tool_calls"):
        renamed = [call | {"id": ids.get(call["id"], call["id"])} for call in calls]
        return message | {"tool_calls": renamed}
    return message
