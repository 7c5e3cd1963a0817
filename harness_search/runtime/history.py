"""The messages that the model is sent, kept up to date from the SDK's events and condensed."""

import os
from typing import Any, Self

from harness_search.models.quiet import hidden_variables  # must come before the SDK

# isort: split
from openhands.sdk.context.condenser import CondenserBase
from openhands.sdk.context.view import View
from openhands.sdk.event import (
    ActionEvent,
    Condensation,
    CondensationSummaryEvent,
    LLMConvertibleEvent,
    MessageEvent,
    ObservationEvent,
    SystemPromptEvent,
)
from openhands.sdk.llm import content_to_str
from openhands.sdk.llm.exceptions import LLMContextWindowExceedError
from openhands.sdk.observability import laminar
from pydantic import PrivateAttr

from harness_search.core.data import Json, as_text
from harness_search.core.harness import Condenser
from harness_search.core.trajectory import Event
from harness_search.models.exchange import Reply, Request
from harness_search.runtime.episode import Episode, parse_arguments
from harness_search.runtime.hooks import trim

vars(laminar)["_OBSERVABILITY_ENV_KEYS"] = ()  # it looks for them again at every step
os.environ.update(hidden_variables)

OPENING_EVENTS = 2  # the system prompt and the request are never condensed
SUMMARY_PROMPT = (
    "Below is the work so far on a task. Summarise it for whoever goes on with the task: what "
    "was done, the facts and ids that were found, and what is left to do."
)
SUMMARY_INPUT_CHARS = 16_000


class History(CondenserBase):
    """Formats each event once. The SDK would rebuild and serialise them all at every step, so
    it is handed an empty view, and our LLM takes `messages()`."""

    _log: "_Log" = PrivateAttr()

    @classmethod
    def of(cls, episode: Episode) -> Self:
        history = cls()
        history._log = _Log(episode)
        return history

    def messages(self) -> list[Json]:
        return self._log.messages

    def add_reply(self, reply: Reply, calls: list[Json]) -> str:
        """Keep the model's own message, with its reasoning blocks. Returns an id for its events."""
        message = {key: value for key, value in reply.message.items() if key != "tool_calls"}
        if calls:
            message["tool_calls"] = list(map(_with_valid_json, calls))
        else:
            text = trim(reply.text, 500) if reply.cut_off else reply.text
            message |= {"role": "assistant", "content": text or "(empty)"}
        if reply.refusal:  # asking again would be refused again
            self._log.episode.tape.events.append(Event("note", reply.refusal))
            self._log.episode.ending = "no_reply"
        replies = self._log.replies
        replies[reply_id := f"reply-{len(replies)}"] = message
        return reply_id

    def handles_condensation_requests(self) -> bool:
        return self._log.episode.harness.condenser is not None

    def condense(self, view: View, agent_llm: Any = None) -> View | Condensation:
        log = self._log
        log.catch_up(view.events)
        settings = log.episode.harness.condenser
        overflowed = view.unhandled_condensation_request
        if settings is None or not (overflowed or len(log.steps) > settings.max_steps):
            return View()
        if not log.steps:
            raise LLMContextWindowExceedError
        keep = min(settings.keep_steps, len(log.steps) // 2) if overflowed else settings.keep_steps
        event_at, message_at = log.steps[-keep] if keep else (len(view), len(log.messages))
        summary = self._summary(settings, log.messages[log.request_at : message_at])
        log.episode.condensed(summary)
        log.reset()
        return Condensation(
            forgotten_event_ids={event.id for event in view.events[OPENING_EVENTS:event_at]},
            summary=summary,
            summary_offset=OPENING_EVENTS,
            llm_response_id="condenser",
        )

    def _summary(self, settings: Condenser, messages: list[Json]) -> str:
        if settings.kind == "summary":
            work = trim("\n".join(map(_line, messages)), SUMMARY_INPUT_CHARS)
            asked = [
                {"role": "system", "content": SUMMARY_PROMPT},
                {"role": "user", "content": work},
            ]
            if text := self._log.episode.tape.call_model(Request(asked)).text:
                return f"Summary of your earlier steps:\n{text}"
        return "Your earlier steps are left out."


class _Log:
    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.replies: dict[str, Json] = {}
        self.request_at = 1 + len(episode.examples)
        self.reset()

    def reset(self) -> None:
        self.messages: list[Json] = []
        self.steps: list[tuple[int, int]] = []
        """Where each of the model's turns begins, among the events and among the messages."""
        self._read = 0
        self._last_reply: str | None = None

    def catch_up(self, events: list[LLMConvertibleEvent]) -> None:
        for position, event in enumerate(events[self._read :], self._read):
            match event:
                case ObservationEvent():
                    result = {"tool_call_id": event.tool_call_id, "content": event.observation.text}
                    self.messages.append({"role": "tool"} | result)
                case ActionEvent() | MessageEvent() if event.llm_response_id:
                    if event.llm_response_id != self._last_reply:
                        self._last_reply = event.llm_response_id
                        self.steps.append((position, len(self.messages)))
                        self.messages.append(self.replies[event.llm_response_id])
                case MessageEvent():
                    text = "".join(content_to_str(event.llm_message.content))
                    self.messages.append({"role": "user", "content": text})
                case CondensationSummaryEvent():  # joined to the request, so that roles alternate
                    request = self.messages.pop()["content"]
                    self.messages.append(
                        {"role": "user", "content": f"{request}\n\n{event.summary}"}
                    )
                case SystemPromptEvent():
                    system = {"role": "system", "content": event.system_prompt.text}
                    self.messages += [system, *self.episode.examples]
        self._read = len(events)


def _with_valid_json(call: Json) -> Json:
    """Some servers fail every later request if the history holds broken arguments."""
    function = call["function"]
    arguments = as_text(parse_arguments(function["arguments"]) or {})
    return call | {"function": function | {"arguments": arguments}}


def _line(message: Json) -> str:
    functions = (call["function"] for call in message.get("tool_calls", ()))
    calls = " ".join(f"{function['name']}({function['arguments']})" for function in functions)
    return f"{message['role']}: {message.get('content') or ''}{calls}"
