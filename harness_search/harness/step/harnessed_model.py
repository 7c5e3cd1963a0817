"""A model with a harness around it: messages and tools in, one assistant message out."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness_search.common.data import Json
from harness_search.harness.schema import Harness
from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.agent_tools import AgentTools, Calling, ToolResult
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.conversation import Client, Conversation
from harness_search.harness.step.current_model import Ask, CurrentModel, Fallback
from harness_search.harness.step.messages import (
    SYSTEM_ROLES,
    calls_with_results,
    read_call,
    text_of,
)
from harness_search.harness.step.transcript import Transcript
from harness_search.harness.step.turn import Turn
from harness_search.harness.train_words import opening_request
from harness_search.harness.trajectory import Trajectory
from harness_search.models.exchange import Reply, Request
from harness_search.models.usage import Usage
from harness_search.tools.toolset import ToolSpec

MAX_WAITING_TURNS = 1024
MAX_WAIT_S = 3600.0


@dataclass(frozen=True)
class Step:
    """One message for the agent. The model may have replied several times for it, or not at all."""

    message: Json
    """Calls of the agent's own tools, or the answer. Empty if the turn ended without one."""
    trajectory: Trajectory | None = None
    """Set at a turn's last step: all that happened in it, and how it ended."""
    usage: Usage = field(default_factory=Usage)
    """Of the model's replies within this step."""
    cut_off: bool = False
    """The answer ends at the client's own limit of tokens."""
    unfamiliar: str | None = None
    """How the request is unlike those that the harness was made for, if it is."""


@dataclass(frozen=True)
class _Waiting:
    turn: Turn
    work: Calling[None]
    call_ids: list[str]
    since: float = field(default_factory=time.monotonic)


class HarnessedModel:
    """Any number of conversations may share one.

    A turn that waits for the agent's tools is kept, with what the agent never saw of it, such as
    refused calls. If it is lost, the next step starts again from the agent's messages.
    """

    def __init__(
        self,
        harness: Harness,
        ask: Ask,
        *,
        max_steps: int,
        fallback: Fallback | None = None,
        use_decoding: bool = True,
        workspace: Path | None = None,
        searched_for: SearchedFor | None = None,
    ) -> None:
        """`max_steps` limits the model's replies in one turn."""
        self.harness, self._ask, self._fallback = harness, ask, fallback
        self._max_steps, self._use_decoding, self._workspace = max_steps, use_decoding, workspace
        self.searched_for = searched_for
        self.has_user = False
        """Set by an agent of ours whose user may answer a question. A client's always may."""
        self.output_schema: Json | None = None
        """Set by an agent of ours whose task demands a form of the final answer."""
        self._waiting: dict[str, _Waiting] = {}
        self._lock = threading.Lock()

    def step(
        self, messages: Sequence[Json], tools: Mapping[str, ToolSpec], client: Client | None = None
    ) -> Step:
        """A `client` holds its opening system messages, which are then not among `messages`."""
        waiting, results = self._resume(messages)
        if waiting and client:
            waiting.turn.follow(messages, tools, client)
        turn = waiting.turn if waiting else self._start(messages, tools, client)
        work = waiting.work if waiting else turn.run()
        try:
            calls = work.send(results) if waiting else next(work)
        except StopIteration:
            answer = {"role": "assistant", "content": turn.answer}
            return Step(
                answer, turn.trajectory(), turn.take_usage(), turn.is_cut_off, turn.unfamiliar
            )
        step = Step(turn.message_for(calls), usage=turn.take_usage(), unfamiliar=turn.unfamiliar)
        self._keep(_Waiting(turn, work, [call["id"] for call in step.message["tool_calls"]]))
        return step

    def stop(self, step: Step) -> Trajectory:
        """End the turn at this step. Its calls count as the answer, and get no results."""
        if step.trajectory:
            return step.trajectory
        written = step.message["tool_calls"]
        with self._lock:
            waiting = self._waiting.pop(written[0]["id"])
        waiting.work.close()
        return waiting.turn.stop([read_call(call) for call in written])

    def ask(self, request: Request) -> Reply:
        """Send a request without the harness: to the fallback model, if there is one."""
        return ((self._fallback and self._fallback.ask) or self._ask)(request)

    def close(self) -> None:
        """Drop the turns that wait. Generated code that is paused in one holds a process."""
        self._drop(list(self._waiting))

    def _start(
        self, messages: Sequence[Json], tools: Mapping[str, ToolSpec], client: Client | None
    ) -> Turn:
        instructions = "\n\n".join(text_of(m) for m in messages if m["role"] in SYSTEM_ROLES)
        if client is None:
            messages = [m for m in messages if m["role"] not in SYSTEM_ROLES]
        requests = [m for m in messages if m["role"] == "user"]
        request = text_of(requests[-1]) if requests else ""
        conversation = Conversation(client, self.has_user or bool(client) or len(requests) > 1)
        transcript, agent_tools = Transcript(), AgentTools(tools)
        model = CurrentModel(self._ask, self._fallback, transcript, use_decoding=self._use_decoding)
        context = TurnContext(
            request,
            model,
            agent_tools,
            transcript,
            self._workspace,
            conversation,
            output_schema=self.output_schema,
        )
        turn = Turn(self.harness, context, self._max_steps)
        unfamiliar = None
        if words := self.harness.train_words:
            said = (transcript.without_keys(text_of(one)) for one in requests)
            unfamiliar = words.unfamiliar(opening_request(said))
        turn.start(instructions, request, messages, unfamiliar)
        return turn

    def _resume(self, messages: Sequence[Json]) -> tuple[_Waiting | None, list[ToolResult]]:
        """The turn that waits for the results with which the messages end, and those results."""
        if not messages:
            return None, []
        at = len(messages) - 1
        while at > 0 and messages[at]["role"] == "tool":
            at -= 1
        results = {call["id"]: made[1] for call, made in calls_with_results(messages, at)}
        with self._lock:
            waiting = self._waiting.get(next(iter(results), ""))
            if waiting and waiting.call_ids == list(results):
                return self._waiting.pop(waiting.call_ids[0]), list(results.values())
        # The conversation has left its turn behind, as when the user breaks in.
        self._drop(call["id"] for message in messages for call in message.get("tool_calls") or ())
        return None, []

    def _drop(self, call_ids: Iterable[str]) -> None:
        with self._lock:
            dropped = [self._waiting.pop(key) for key in call_ids if key in self._waiting]
        for waiting in dropped:
            waiting.work.close()

    def _keep(self, waiting: _Waiting) -> None:
        with self._lock:
            self._waiting[waiting.call_ids[0]] = waiting
            oldest_id, oldest = next(iter(self._waiting.items()))
            is_full = len(self._waiting) > MAX_WAITING_TURNS
        if is_full or waiting.since - oldest.since > MAX_WAIT_S:
            self._drop([oldest_id])
