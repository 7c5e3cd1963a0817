"""What a program's requests show of its work: one trajectory, and the calls for the grader."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from harness_search.agents.client_apis.protocol import ClientRequest
from harness_search.agents.client_step import specs_of
from harness_search.common.data import Json
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.harness.step.agent_tools import ToolResult
from harness_search.harness.step.messages import calls_with_results, read_call, text_of
from harness_search.harness.trajectory import Ending, Event, Trajectory, handover_in
from harness_search.models.usage import Usage
from harness_search.task.score import Call

type Exchange = tuple[ClientRequest, Json]
"""A request, and the message that answered it."""


class Record:
    def __init__(self) -> None:
        self.usage = Usage()
        self.calls: list[Call] = []
        """Those that the program was asked to make. A result is known once it is sent back."""
        self.is_handed_over = False
        self.ending: Ending | None = None
        """Why the model gave no answer to the latest request, if it gave none."""
        self.crash = ""
        """What the first hook to crash raised."""
        self._turns: list[Trajectory | None] = []
        self._without_result: dict[tuple[str, str], list[int]] = {}
        """Places in `calls`, by id and tool. A model may give several calls one id."""
        self._open: list[Exchange] = []
        self._latest: list[Exchange] = []

    @property
    def last_replies(self) -> list[Exchange]:
        """What the program may have been acting on when it ended."""
        waiting = [
            one for one in self._open if not self._without_result.keys().isdisjoint(_keys(one[1]))
        ]
        return waiting + self._latest

    def begin_turn(self) -> int:
        """Keep a place, so that turns are listed as they began."""
        self._turns.append(None)
        return len(self._turns) - 1

    def end_turn(self, place: int, turn: Trajectory) -> None:
        self._turns[place] = turn

    def add_reply(self, request: ClientRequest, message: Json) -> None:
        self._latest = [(request, message)]
        self._open.append((request, message))
        specs = specs_of(request)
        for key, written in zip(_keys(message), message.get("tool_calls") or (), strict=True):
            call = read_call(written)
            defaults = specs[call.name].defaults if call.name in specs else {}
            self._without_result.setdefault(key, []).append(len(self.calls))
            self.calls.append(Call(call.name, call.arguments, defaults=defaults))

    def add_results(self, messages: Sequence[Json]) -> None:
        """Take those of the conversation's last calls."""
        asked = [at for at, message in enumerate(messages) if message.get("tool_calls")]
        for written, (call, result) in calls_with_results(messages, asked[-1]) if asked else ():
            places = self._without_result.get(key := (written["id"], call.name), [])
            if places:
                same = (at for at in places if self.calls[at].arguments == call.arguments)
                places.remove(at := next(same, places[0]))
                self.calls[at] = _with_result(self.calls[at], result)
            if not places:
                self._without_result.pop(key, None)

    def trajectory(self, answer: str) -> Trajectory:
        turns = [turn for turn in self._turns if turn]
        events = list(self._with_results([event for turn in turns for event in turn.events]))
        if not turns:
            events.append(Event("note", "The program did not call the model."))
        return Trajectory(
            tuple(events),
            answer,
            "answered",
            self.usage,
            dict(sum((Counter(turn.repairs) for turn in turns), Counter[str]())),
            tuple(level for turn in turns for level in turn.confidence),
            handover_in(turns),
            tuple(route for turn in turns for route in turn.routes),
            next((turn.unfamiliar for turn in turns if turn.unfamiliar), None),
        )

    def _with_results(self, events: Sequence[Event]) -> Iterator[Event]:
        """A call's result may have come outside its turn, or no step may have seen it."""
        left, secrets = self.calls[:], secrets_in_environment()
        for event in events:
            same = (c for c in left if (c.name, c.arguments) == (event.name, event.arguments))
            if event.status in ("ok", "error") and (call := next(same, None)):
                left.remove(call)
                if not event.text and call.error is not None:
                    event = replace(event, text=ToolResult.error(call.error).text, status="error")
                event = replace(event, text=redact(event.text or call.text, secrets))
            yield event


def events_of(message: Json) -> tuple[Event, ...]:
    """Of a reply that went through no step."""
    calls = map(read_call, message.get("tool_calls") or ())
    said = redact(text_of(message), secrets_in_environment())
    made = (Event("call", "", call.name, call.arguments) for call in calls)
    return (Event("say", said), *made) if said else tuple(made)


def _keys(message: Json) -> list[tuple[str, str]]:
    return [(call["id"], call["function"]["name"]) for call in message.get("tool_calls") or ()]


def _with_result(call: Call, result: ToolResult) -> Call:
    if result.is_error:
        return replace(call, error=result.reason)
    return replace(call, result=_as_data(result.text))


def _as_data(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict | list):
            return data
    return text
