"""The model's work on one request of the user: ask it, act on its reply, and stop in time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness_search.common.data import Json
from harness_search.common.tool_names import FINISH
from harness_search.harness.hooks import StopAfter, StopCheck
from harness_search.harness.schema import Harness, Tools
from harness_search.harness.step.agent_tools import Calling, ToolCall, ToolResult
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.harness.step.generated import HookCrash
from harness_search.harness.step.history import History
from harness_search.harness.step.messages import parse_arguments
from harness_search.harness.step.prompt import example_turns, system_prompt
from harness_search.harness.step.restore import restore
from harness_search.harness.trajectory import Ending, Event, Trajectory
from harness_search.models.exchange import Reply, Request
from harness_search.models.usage import Usage

ASK_AGAIN = 2
"""How often a reply that is cut off, empty or refused by a stop check is asked for again."""
STUCK_REPEATS, LONGEST_CYCLE = 4, 12


class Turn:
    def __init__(
        self, harness: Harness, context: TurnContext, max_steps: int, subagent: str = ""
    ) -> None:
        self.ending: Ending | None = None
        self._harness, self._context, self._subagent = harness, context, subagent
        self._model, self._transcript = context.model, context.transcript
        self._dispatcher = Dispatcher(harness, context, self._run_subagent, subagent)
        self._steps_left = self._max_steps = max_steps
        self._asked_again: Counter[Ending] = Counter()
        self._calls_at_handover: int | None = None
        self._last_offered: list[str] | None = None

    @property
    def answer(self) -> str:
        return (self.ending == "answered" and self._dispatcher.answer) or ""

    def start(self, instructions: str, request: str, messages: Sequence[Json]) -> None:
        """Take up the agent's messages, of which `request` is the user's last."""
        system = {"role": "system", "content": system_prompt(instructions, self._harness)}
        examples = example_turns(self._harness, request, self._dispatcher.answer_format)
        self._history = History([system, *examples])
        with self._ending_on_crash():
            agent_tools = self._context.agent_tools
            self._last_results = restore(messages, self._history, self._dispatcher, agent_tools)

    def run(self) -> Calling[None]:
        if self.ending is None:
            with self._ending_on_crash():
                yield from self._last_results
        self._end_step()
        while self.ending is None:
            yield from self._act_on(self._ask())
            self._end_step()

    def stop(self, calls: Sequence[ToolCall]) -> Trajectory:
        """End with these calls, which the agent will not make."""
        self._transcript.events += [Event("call", "", call.name, call.arguments) for call in calls]
        self.ending = "answered"
        return self.trajectory()

    def take_usage(self) -> Usage:
        """What the model has used since this was last asked."""
        usage, self._transcript.step_usage = self._transcript.step_usage, Usage()
        return usage

    def trajectory(self) -> Trajectory:
        assert self.ending is not None
        return Trajectory(
            tuple(self._transcript.events),
            self.answer,
            self.ending,
            self._transcript.usage + Usage(seconds=self._context.agent_tools.seconds),
            dict(self._transcript.repairs),
            tuple(self._model.confidence),
            self._model.handover,
        )

    def call(self, name: str, raw_arguments: str) -> Calling[str]:
        """Make a call that the model asked for, and return what it is told."""
        try:
            event = yield from self._dispatcher.call(name, raw_arguments)
        except HookCrash as crash:
            arguments = parse_arguments(raw_arguments) or {}
            event = self._dispatcher.record(name, arguments, "error", self._crashed(crash))
        if event.status == "ok":  # progress: only failures in a row end a turn
            self._asked_again.clear()
        elif name == FINISH and event.status == "refused":
            self._count_against("stop_refused")
        if self._dispatcher.answer is not None:
            self.ending = self.ending or "answered"
        return event.text

    def _ask(self) -> Reply:
        condenser = self._harness.condenser
        if condenser and self._history.steps > condenser.max_steps:
            self._condense(condenser.keep_steps)
        faults = sum(call.status != "ok" for call in self._own_calls())
        reply = self._model.ask_or_hand_over(self._request(), faults)
        if reply is None:
            self._take_over()
            reply = self._model.ask(self._request())
        self._steps_left -= 1
        if reply.text:
            said = self._transcript.without_keys(reply.text)
            self._transcript.events.append(Event("say", said, agent=self._subagent))
        return reply

    def _request(self) -> Request:
        decoding, offered = self._harness.decoding, self._dispatcher.offered()
        if self._last_offered not in (None, offered):
            self._history.drop_signed_reasoning()
        self._last_offered, settings = offered, {}
        if self._model.use_decoding:
            sampling = {"temperature", "top_p", "max_tokens"}
            settings = decoding.model_dump(include=sampling, exclude_none=True)
            if offered and (decoding.require_tool_call or FINISH not in offered):
                settings["tool_choice"] = "required"
        specs = (self._dispatcher.tools[name] for name in offered)
        tools = [{"type": "function", "function": spec.as_function()} for spec in specs]
        settings |= self._dispatcher.answer_format.settings
        return Request(self._history.messages[:], tools, settings)

    def _act_on(self, reply: Reply) -> Calling[None]:
        if reply.overflow:
            self._make_room()
        elif reply.refusal:  # asking again would be refused again
            self._note(reply.refusal)
            self.ending = "no_reply"
        elif reply.tool_calls and not reply.cut_off:
            yield from self._make_calls(reply)
        else:
            self._history.add_reply(reply, ())
            if objection := (yield from self._take_as_answer(reply)):
                self._count_against(objection[0])
                self._history.add_note(self._note(objection[1]))

    def _make_calls(self, reply: Reply) -> Calling[None]:
        written = reply.tool_calls
        calls = [(call["function"]["name"], call["function"]["arguments"]) for call in written]
        if FINISH in (names := [name for name, _ in calls]):  # nothing runs after it
            written = written[: names.index(FINISH) + 1]
        self._history.add_reply(reply, written)
        yield from self._dispatcher.start_together(calls)
        for call, (name, raw_arguments) in zip(written, calls, strict=False):
            text = "" if self.ending else (yield from self.call(name, raw_arguments))
            self._history.add_result(call["id"], text)

    def _take_as_answer(self, reply: Reply) -> Calling[tuple[Ending, str] | None]:
        """If it is no answer: how the turn may end for that, and what the model is told."""
        if reply.cut_off:
            return "cut_off", "Your reply was cut off. Give a shorter one."
        if not reply.text.strip():
            return "no_reply", "Your reply was empty. Go on with the task."
        if self._harness.decoding.require_tool_call and self._model.use_decoding:
            return "stop_refused", f"Reply with a tool call. To end, call {FINISH}."
        answer = self._dispatcher.answer_format.from_reply(reply.text)
        with self._ending_on_crash():
            if objection := (yield from self._dispatcher.finish(answer)):
                return "stop_refused", objection
        return None

    def _own_calls(self) -> list[Event]:
        """Those that the present model has made in this turn."""
        return self._dispatcher.calls[self._calls_at_handover or self._dispatcher.earlier_calls :]

    def _end_step(self) -> None:
        if self.ending is None:
            if self._dispatcher.answer is not None:
                self.ending = "answered"
            elif _is_stuck(self._own_calls()):
                self.ending = "stuck"
            elif self._steps_left <= 0:
                self.ending = "step_limit"
        if self.ending in ("stuck", "step_limit"):
            self._model.doubt(self.ending)
        if self._model.handover and self._calls_at_handover is None:
            self._take_over()

    def _take_over(self) -> None:
        """The fallback model gets the history, and steps and chances of its own."""
        self._calls_at_handover, self._steps_left = len(self._dispatcher.calls), self._max_steps
        self._asked_again.clear()
        self._history.drop_reasoning()
        self._context.agent_tools.hand_over()
        if self.ending not in ("answered", "hook_crashed"):
            self.ending = None

    def _make_room(self) -> None:
        if (condenser := self._harness.condenser) and self._history.steps:
            self._condense(min(condenser.keep_steps, self._history.steps // 2))
        else:
            self.ending = "context_overflow"

    def _condense(self, keep_steps: int) -> None:
        assert self._harness.condenser is not None
        self._note(self._history.condense(self._harness.condenser, keep_steps, self._model.ask))

    def _run_subagent(self, name: str, request: str) -> Calling[ToolResult]:
        subagent = self._harness.subagents[name]
        turn = Turn(_for_subagent(self._harness, name), self._context, subagent.max_steps, name)
        turn.start(subagent.prompt, request, [{"role": "user", "content": request}])
        yield from turn.run()
        if turn.ending == "hook_crashed":
            raise HookCrash(f"a hook crashed in {name}")
        if turn.ending != "answered":
            return ToolResult(f"{name} gave no answer ({turn.ending}).", is_error=True)
        return ToolResult(turn.answer)

    def _count_against(self, ending: Ending) -> None:
        self._model.doubt(ending)
        self._asked_again[ending] += 1
        if self._asked_again[ending] > ASK_AGAIN:
            self.ending = ending

    @contextmanager
    def _ending_on_crash(self) -> Iterator[None]:
        try:
            yield
        except HookCrash as crash:
            self._note(self._crashed(crash))

    def _crashed(self, crash: HookCrash) -> str:
        self.ending = "hook_crashed"
        return self._transcript.without_keys(str(crash))

    def _note(self, text: str) -> str:
        self._transcript.events.append(Event("note", text, agent=self._subagent))
        return text


def _is_stuck(calls: list[Event]) -> bool:
    """One call or a cycle of calls keeps coming back with the same results."""
    return any(
        calls[-period * STUCK_REPEATS :] == calls[-period:] * STUCK_REPEATS
        for period in range(1, min(len(calls) // STUCK_REPEATS, LONGEST_CYCLE) + 1)
    )


def _for_subagent(harness: Harness, name: str) -> Harness:
    """Its own tools, under the hooks that watch calls and the same sampling."""
    return Harness(
        tools=Tools(allow=harness.subagents[name].tools, descriptions=harness.tools.descriptions),
        hooks={k: v for k, v in harness.hooks.items() if not isinstance(v, StopCheck | StopAfter)},
        condenser=harness.condenser,
        code=harness.code,
        decoding=harness.decoding.model_copy(update={"answer_choices": (), "answer_schema": None}),
    )
