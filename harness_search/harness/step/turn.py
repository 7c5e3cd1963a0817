"""The model's work on one request of the user: ask it, act on its reply, and stop in time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from harness_search.common.data import Json
from harness_search.common.tool_names import FINISH
from harness_search.harness.hooks import StopAfter, StopCheck
from harness_search.harness.schema import Harness, Tools
from harness_search.harness.step.agent_tools import AgentTools, Calling, ToolCall, ToolResult
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.conversation import Client, Conversation
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.harness.step.generated import HookCrash
from harness_search.harness.step.handover import briefing, for_fallback, for_unfamiliar, summary
from harness_search.harness.step.history import History
from harness_search.harness.step.messages import calls_message, parse_arguments
from harness_search.harness.step.prompt import example_turns, system_messages
from harness_search.harness.step.request import Offer, build_request
from harness_search.harness.step.restore import restore
from harness_search.harness.trajectory import HANDED_OVER, Ending, Event, Trajectory
from harness_search.models.content import media_of
from harness_search.models.embeddings.calls import each_text_once, embedding_by
from harness_search.models.exchange import Reply, Request
from harness_search.models.held import disallowed
from harness_search.models.usage import Usage
from harness_search.tools.toolset import ToolSpec

ASK_AGAIN = 2
"""How often a reply that is cut off, empty or refused by a stop check is asked for again."""
STUCK_REPEATS, LONGEST_CYCLE = 4, 12
UNFAMILIAR = "unfamiliar"
NOT_MADE = "This call was not made."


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
        self._last_shown: tuple[list[str], Sequence[Json]] | None = None
        """The tools and the chosen examples of the last request."""
        self._offer: Offer | None = None
        """What the fitted parts left of the last request's offer."""
        self._latest: Sequence[Json] | None = None
        """A client's messages, if it has sent new ones since the model was last asked."""
        self._said = ""
        self.unfamiliar: str | None = None
        self.is_cut_off = False
        """The answer ends at the client's own limit of tokens."""

    @property
    def answer(self) -> str:
        return (self.ending == "answered" and self._dispatcher.answer) or ""

    def start(
        self,
        instructions: str,
        request: str,
        messages: Sequence[Json],
        unfamiliar: str | None = None,
    ) -> None:
        """Take up the agent's messages, of which `request` is the user's last."""
        self._instructions, self._input, self.unfamiliar = instructions, request, unfamiliar
        if unfamiliar:
            allow = for_unfamiliar(self._harness, self._context.agent_tools.specs)
            if self._set_harness_aside(UNFAMILIAR, allow):
                self._calls_at_handover = 0  # any calls in the messages are the fallback's own
        self._write_opening()
        self._restore(messages)
        client = self._dispatcher.client
        if client and client.fixes_reply and self._harness.acts_on_answer:
            self._decline("the request fixes the form of the reply, which the harness's code gives")

    def follow(
        self, messages: Sequence[Json], tools: Mapping[str, ToolSpec], client: Client
    ) -> None:
        """Take note of a client's next request, in which anything may have changed."""
        self._context.conversation.client, self._context.agent_tools.specs = client, tools
        self._dispatcher.read_tools()
        opening, self._latest = self._opening, messages
        self._write_opening()
        if self._opening != opening:
            self._history.drop_signed_reasoning()

    def run(self) -> Calling[None]:
        yield from self._add_last_results()
        self._end_step()
        while self.ending is None:
            yield from self._catch_up()
            self._hand_over_if_declined()
            if self.ending is None:
                yield from self._act_on(self._ask())
                self._end_step()

    def message_for(self, calls: Sequence[ToolCall]) -> Json:
        """The calls, with the text that the model wrote beside them."""
        said, self._said = self._said, ""
        return calls_message(calls, said, self._context.agent_tools.caller)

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
            self._model.declined if self.ending == HANDED_OVER else self._model.handover,
            tuple(self._transcript.routes),
            self.unfamiliar,
        )

    def call(self, name: str, raw_arguments: str) -> Calling[str]:
        """Make a call that the model asked for, and return what it is told."""
        try:
            event = yield from self._dispatcher.call(name, raw_arguments)
        except HookCrash as crash:
            arguments = parse_arguments(raw_arguments) or {}
            event = self._dispatcher.record(name, arguments, "error", self._crashed(crash))
        if self._model.declined:  # the reply's other calls are not made
            self.ending = self.ending or HANDED_OVER
        elif event.status == "ok":  # progress: only failures in a row end a turn
            self._asked_again.clear()
        elif self._dispatcher.is_finish(name) and event.status == "refused":
            self._count_against("stop_refused")
        if self._dispatcher.answer is not None:
            self.ending = self.ending or "answered"
        return event.text

    def _write_opening(self) -> None:
        harness, dispatcher = self._harness, self._dispatcher
        self._opening = system_messages(self._instructions, harness, dispatcher.client)
        self._opening += example_turns(harness, self._input, dispatcher.answer_format)

    def _restore(self, messages: Sequence[Json]) -> None:
        self._history, dispatcher = History(), self._dispatcher
        for prompt in dispatcher.client.prompts if dispatcher.client else ():
            dispatcher.hooks.read_prompt(prompt)
        context = self._context
        if self._subagent:  # its request is not the user's, and begins no new turn
            context = replace(context, agent_tools=AgentTools({}), conversation=Conversation())
        with self._ending_on_crash():
            self._last_results = restore(messages, self._history, dispatcher, context)

    def _add_last_results(self) -> Calling[None]:
        if self.ending is None:
            with self._ending_on_crash():
                yield from self._last_results

    def _catch_up(self) -> Calling[None]:
        """Start again from a client's messages, so that its step is the one that its log gives.

        A turn that holds work which those messages lack goes on with its own history.
        """
        messages, self._latest = self._latest, None
        if messages is None or self._model.handover or self._history.has_signatures:
            return
        agent_tools = self._context.agent_tools
        ran = [call for call in self._own_calls() if call.status in ("ok", "error")]
        if all(call.name in agent_tools.specs for call in ran) and not any(
            call.is_internal for call, _ in agent_tools.made
        ):
            self._dispatcher = Dispatcher(self._harness, self._context, self._run_subagent)
            self._restore(messages)
            yield from self._add_last_results()

    def _ask(self) -> Reply:
        condenser = self._harness.condenser
        if condenser and self._history.steps > condenser.max_steps:
            self._condense(condenser.keep_steps)
        faults = sum(call.status != "ok" for call in self._own_calls())
        self._offer = None
        reply = self._reply(faults)
        if reply is None:
            self._offer = None
            self._take_over()
            reply = self._model.ask(self._request())
        self._steps_left -= 1
        self._said = self._transcript.without_keys(reply.text)
        if self._said:
            self._transcript.events.append(Event("say", self._said, agent=self._subagent))
        return reply

    def _reply(self, faults: int) -> Reply | None:
        """None if the fallback has taken over."""
        if not (self._harness.needs_bank and self._model.use_decoding):
            return self._model.ask_or_hand_over(self._request(), faults)
        from harness_search.harness.step.guidance import guide  # numpy is slow to import

        messages = self._history.with_request(self._input)
        # After a failure, a correction or a loop, the model is free. So it is where there are
        # images, which the fitted parts do not read.
        may_narrow = not (
            faults
            or self._history.has_notes
            or _is_repeating(self._own_calls())
            or any(map(media_of, self._history.messages))
        )
        with embedding_by(each_text_once(self._model.ask)):
            guidance = guide(self._harness, self._dispatcher, messages, may_narrow=may_narrow)
        if guidance.options is not None:
            self._model.doubt("unsure", guidance.confidence)
            asked_model = bool(self._model.handover) or not guidance.reply
            self._transcript.routes.append(guidance.route(asked_model=asked_model))
        if self._model.handover:
            return None
        self._offer = guidance.offer
        return guidance.reply or self._model.ask_or_hand_over(
            self._request(guidance.offer, guidance.examples), faults
        )

    def _request(self, offer: Offer | None = None, examples: Sequence[Json] = ()) -> Request:
        offer = offer or Offer.of(self._dispatcher)
        if self._last_shown not in (None, (list(offer.tools), examples)):
            self._history.drop_signed_reasoning()
        self._last_shown = list(offer.tools), examples
        decoding = self._harness.decoding if self._model.use_decoding else None
        messages = [*self._opening, *examples, *self._history.messages]
        return build_request(messages, self._dispatcher, decoding, offer)

    def _act_on(self, reply: Reply) -> Calling[None]:
        if reply.overflow:
            self._make_room()
        elif reply.refusal:  # asking again would be refused again
            self._note(reply.refusal)
            self.ending = "no_reply"
        elif reply.tool_calls and not reply.cut_off:
            yield from self._make_calls(reply)
        else:
            self._said = ""
            self._history.add_reply(reply, ())
            if objection := (yield from self._take_as_answer(reply)):
                self._count_against(objection[0])
                self._history.add_note(self._note(objection[1]))

    def _make_calls(self, reply: Reply) -> Calling[None]:
        dispatcher, written = self._dispatcher, reply.tool_calls
        functions = [call["function"] for call in written]
        calls = [(one["name"], parse_arguments(one["arguments"])) for one in functions]
        if ends := [at for at, (name, _) in enumerate(calls) if dispatcher.is_finish(name)]:
            written = written[: ends[0] + 1]  # nothing runs after it
        self._history.add_reply(reply, written)
        held = self._offer.held if self._offer else {}
        objections = [disallowed(arguments or {}, held.get(name, {})) for name, arguments in calls]
        for at, (call, function) in enumerate(zip(written, functions, strict=False)):
            if self.ending:
                self._history.add_result(call["id"], NOT_MADE if self._model.declined else "")
                continue
            if problem := objections[at]:
                dispatcher.record(function["name"], calls[at][1] or {}, "refused", problem)
                self._history.add_result(call["id"], problem)
                continue
            if not any(objections[at:]):
                yield from dispatcher.start_together(calls[at:])
            text = yield from self.call(function["name"], function["arguments"])
            self._history.add_result(call["id"], text, dispatcher.media)

    def _take_as_answer(self, reply: Reply) -> Calling[tuple[Ending, str] | None]:
        """If it is no answer: how the turn may end for that, and what the model is told."""
        self.is_cut_off = reply.cut_off and self._is_clients_limit(reply)
        if reply.cut_off and not self.is_cut_off:
            return "cut_off", "Your reply was cut off. Give a shorter one."
        if not reply.text.strip():
            return "no_reply", "Your reply was empty. Go on with the task."
        is_required = self._harness.decoding.require_tool_call and self._model.use_decoding
        if is_required and self._dispatcher.answer_format.by_tool:
            return "stop_refused", f"Reply with a tool call. To end, call {FINISH}."
        answer = (self._offer or self._dispatcher).answer_format.from_reply(reply.text)
        with self._ending_on_crash():
            if objection := (yield from self._dispatcher.finish(answer)):
                return "stop_refused", objection
        return None

    def _is_clients_limit(self, reply: Reply) -> bool:
        """Whether a text was cut off where the client asked for that."""
        client = self._dispatcher.client
        limit = client.settings.get("max_tokens") if client else None
        if not limit or reply.tool_calls or not reply.text.strip():
            return False
        return bool(self._request().settings["max_tokens"] == limit)

    def _own_calls(self) -> list[Event]:
        """Those that the present model has made in this turn."""
        return self._dispatcher.calls[self._calls_at_handover or self._dispatcher.earlier_calls :]

    def _decline(self, reason: str) -> None:
        if not self._model.is_harness_set_aside:
            self._model.declined = reason

    def _hand_over_if_declined(self) -> None:
        """To the fallback or, if there is none, back to the user."""
        if not (reason := self._model.declined) or self.ending not in (None, HANDED_OVER):
            return
        self.ending, agent_tools = HANDED_OVER, self._context.agent_tools
        if self._subagent:  # the main turn does the rest
            return
        self._transcript.events.append(
            Event("note", summary(reason, agent_tools.writes), HANDED_OVER)
        )
        if self._set_harness_aside(reason):
            agent_tools.hand_over(again=True)  # code may have run for a fallback that had the turn
            self._write_opening()
            self._take_over()
            told = self._transcript.without_keys(briefing(reason, agent_tools.writes))
            self._history.add_note(self._note(told))

    def _set_harness_aside(self, reason: str, allow: tuple[str, ...] | None = None) -> bool:
        """False if there is no fallback to go on without it."""
        model = self._model
        model.doubt(reason)
        if model.handover:
            model.declined, model.is_harness_set_aside = None, True
            self._harness = for_fallback(self._harness, self._context.output_schema, allow)
            self._dispatcher.set_aside(self._harness)
        return model.is_harness_set_aside

    def _end_step(self) -> None:
        self._hand_over_if_declined()
        if self.ending is None:
            is_stuck = _is_stuck(calls := self._own_calls())
            if self._dispatcher.answer is not None:
                self.ending = "answered"
            elif is_stuck and not self._is_clients_loop(calls[-1]):
                self.ending = "stuck"
            elif self._steps_left <= 0:
                self.ending = "step_limit"
            elif is_stuck:
                self._model.doubt("stuck")
        if self.ending in ("stuck", "step_limit"):
            self._model.doubt(self.ending)
        if self._model.handover and self._calls_at_handover is None:
            self._take_over()

    def _is_clients_loop(self, call: Event) -> bool:
        """A client sees its own calls come back, and may be waiting for a result to change."""
        is_made = call.name in self._context.agent_tools.specs and call.status in ("ok", "error")
        return is_made and self._dispatcher.client is not None

    def _take_over(self) -> None:
        """The fallback model gets the history, and steps and chances of its own."""
        self._calls_at_handover, self._steps_left = len(self._dispatcher.calls), self._max_steps
        self._asked_again.clear()
        self._history.drop_reasoning()
        self._context.agent_tools.hand_over()
        if self.ending not in ("answered", "hook_crashed") and not self._model.declined:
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
            raise HookCrash(f"in {name}, {self._transcript.events[-1].text}")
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


def _is_repeating(calls: list[Event]) -> bool:
    return bool(calls) and calls[-1] in calls[:-1]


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
