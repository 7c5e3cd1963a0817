"""What becomes of each call that the model makes: hooks check it, it runs, and hooks edit the
result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from harness_search.common.data import Json, as_text
from harness_search.common.tool_names import FINISH, READ_SKILL
from harness_search.harness.agreement import asks_user
from harness_search.harness.schema import Harness
from harness_search.harness.step.agent_tools import Calling, ToolCall, ToolResult
from harness_search.harness.step.answers import AnswerFormat
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.generated import Generated, HookCrash
from harness_search.harness.step.hooks import Hooks, trim
from harness_search.harness.step.messages import parse_arguments
from harness_search.harness.step.offered_tools import offered_tools
from harness_search.harness.step.transcript import count_calls
from harness_search.harness.trajectory import Event, Status

MAX_RESULT_CHARS = 50_000

type RunSubagent = Callable[[str, str], Calling[ToolResult]]
"""Runs the named sub-agent on a request."""


class Dispatcher:
    def __init__(
        self, harness: Harness, context: TurnContext, run_subagent: RunSubagent, subagent: str = ""
    ) -> None:
        """`subagent` names the one whose calls these are, if they are not the main model's."""
        self.hooks = Hooks(harness)
        self.calls: list[Event] = []
        self.earlier_calls = 0
        """How many of the calls belong to earlier turns."""
        self.answer: str | None = None
        """Set once the hooks have let the turn end."""
        self.media: Sequence[Json] = ()
        """The images in the last call's result."""
        self._harness, self._run_subagent, self._subagent = harness, run_subagent, subagent
        self._agent_tools, self._transcript = context.agent_tools, context.transcript
        self._conversation, self._model = context.conversation, context.model
        self._output = AnswerFormat(context.output_schema, by_tool=False)
        self._generated = Generated(harness.code, context, self._unconfirmed)
        self.read_tools()

    def read_tools(self) -> None:
        """Work out the tools and the form of the answer, which a client may change at any step."""
        harness, specs = self._harness, self._agent_tools.specs
        self.client = client = None if self._subagent else self._conversation.client
        self.tools = offered_tools(harness, specs, client.chosen_tools if client else ())
        constraint = harness.decoding.answer_constraint
        self._finish_is_agents = client is not None and FINISH in specs
        if not self._finish_is_agents:
            self.tools.pop(FINISH, None)  # it would bypass the stop checks
        if client is None:
            by_tool = bool(self.tools) or harness.decoding.require_tool_call
        elif client.fixes_reply:
            by_tool, constraint = False, None
        else:  # a client's model answers in text, unless the harness needs `finish`
            is_staged = any(FINISH in stage.tools for stage in harness.tools.stages)
            is_needed = bool(self.tools) and (constraint is not None or is_staged)
            by_tool = (is_needed or harness.decoding.require_tool_call) and FINISH not in specs
        self.answer_format = AnswerFormat(constraint, by_tool)
        if by_tool:
            self.tools[FINISH] = self.answer_format.finish_tool

    def set_aside(self, rest: Harness) -> None:
        """Go on with what is left of the harness. The hooks remember the calls so far."""
        self._harness, self.answer = rest, None
        self.hooks.set_aside()
        self.read_tools()

    def is_finish(self, name: str) -> bool:
        return name == FINISH and not self._finish_is_agents

    def begin_turn(self, request: str) -> list[str]:
        """Note a message of the user's, and return the skills to add to it."""
        self.answer, self.earlier_calls = None, len(self.calls)
        self._model.declined = None  # a hook may have said so of an earlier turn's result
        return self.hooks.read_request(request)

    def offered(self) -> list[str]:
        """The tools of the present stage."""
        stage = self.hooks.stage
        if stage is None or self.tools.keys().isdisjoint(stage.tools):  # a filter may take them all
            return list(self.tools)
        names = [*stage.tools, *(self.client.chosen_tools if self.client else ())]
        if self._conversation.needs_agreement:
            names.append(FINISH)
        return [name for name in self.tools if name in names]

    @property
    def must_call(self) -> bool:
        """Whether the stage lets the model make calls only."""
        stage, client = self.hooks.stage, self.client
        if self._conversation.needs_agreement or (client and client.tool_choice == "none"):
            return False
        if stage is None or self.tools.keys().isdisjoint(stage.tools):
            return False
        return FINISH not in stage.tools

    def must_wait(self, name: str) -> bool:
        """Whether a hook would refuse any call of the tool for now."""
        return self.hooks.must_wait(name, self._conversation)

    def start_together(self, calls: Sequence[tuple[str, Json | None]]) -> Calling[None]:
        """The first of these calls go to the agent at once, up to one that a result could stop."""
        client, generated = self._conversation.client, self._generated
        if len(calls) < 2 or (client and client.settings.get("parallel_tool_calls") is False):
            return
        # For our agents, calls that a hook makes come between the model's.
        # For any agent, a hook that hands over keeps the later calls from being made.
        sources = [self._harness.code.hooks[name] for name in generated.hooks_with("after_call")]
        may_hand_over = any("hand_over" in source for source in sources)
        if generated.hooks_with("before_call") or may_hand_over or (sources and not client):
            return
        together, offered = list[tuple[str, Json]](), self.offered()
        for name, arguments in calls:
            if arguments is None or self.is_finish(name) or name not in self._agent_tools.specs:
                break
            if name not in offered or self.hooks.bears_on(together, (name, arguments)):
                break
            if self.hooks.refusal(name, arguments) or self._unconfirmed(name):
                break
            together.append((name, arguments))
        is_internal = bool(self._subagent)
        yield from self._agent_tools.call_ahead([ToolCall(*one, is_internal) for one in together])

    def call(self, name: str, raw_arguments: str) -> Calling[Event]:
        """The event's text is what the model is to be told. Raises HookCrash."""
        self.media = ()
        if (arguments := parse_arguments(raw_arguments)) is None:
            text = "The arguments are not a JSON object. Send the call again."
            return self.record(name, raw_arguments, "invalid", text)
        return self.record(name, arguments, *(yield from self._check_and_run(name, arguments)))

    def record(self, name: str, arguments: Json | str, status: Status, text: str) -> Event:
        event = Event("call", text, name, arguments, status, self._subagent)
        self.calls.append(event)
        self._transcript.events.append(event)
        return event

    def finish(self, answer: str) -> Calling[str | None]:
        """Take the answer, or return the objection to it. Raises HookCrash."""
        if self.must_call:
            return f"You are not done: call {' or '.join(self.offered())}."
        # A question to the user does not claim that the work is done.
        conversation = self._conversation
        may_ask = conversation.needs_agreement or (conversation.has_user and not self._subagent)
        is_decision = self._harness.acts_on_answer and self.answer_format.constraint is not None
        is_question = may_ask and not is_decision and asks_user(answer)
        objection = None if is_question else self.hooks.objection(answer)
        objection = objection or self.answer_format.objection(answer)
        if objection is None and not (
            self._subagent or is_question or self._model.is_harness_set_aside
        ):
            if said := (yield from self._generated.before_finish(answer, self.calls)):
                return self._for_model(said)
            answer = yield from self._final_answer(answer)
        if objection is None and not self._model.declined:
            self.answer = self._transcript.without_keys(answer)
        return objection

    def _final_answer(self, answer: str) -> Calling[str]:
        """What `after_answer` makes of the model's."""
        if not self._harness.acts_on_answer:
            return answer
        with self._noting_calls("after_answer"):
            decision = self.answer_format.as_value(answer)
            final = yield from self._generated.after_answer(decision, self.calls)
        final = answer if final is None else final
        if not self._model.declined and (problem := self._output.objection(final)):
            raise HookCrash(f"after_answer must give the task's output. {problem}")
        return final

    def after_call(
        self, name: str, arguments: Json, result: ToolResult
    ) -> Calling[tuple[Status, str]]:
        """Run the hooks on a result, which may end the turn. Gives what the model is to see."""
        text = self._transcript.without_keys(result.text)
        edited = yield from self._generated.after_call(name, arguments, text, self.calls)
        is_final = self.hooks.stops_after(name) and not (self.client and self.client.fixes_reply)
        if is_final and not (result.is_error or self._model.declined):
            self.answer = self._transcript.without_keys(edited)
        self.media = result.media
        shown = self.observe(name, arguments, replace(result, text=edited))
        return "error" if result.is_error else "ok", shown

    def observe(self, name: str, arguments: Json, result: ToolResult) -> str:
        text = self._for_model(result.text)
        shown = self.hooks.observe(name, arguments, text, ok=not result.is_error)
        return shown or ("" if result.media else "(no output)")

    def _unconfirmed(self, name: str) -> str | None:
        return self.hooks.unconfirmed(name, self._conversation)

    def _check_and_run(self, name: str, arguments: Json) -> Calling[tuple[Status, str]]:
        if self.is_finish(name):
            if arguments and "message" not in arguments:
                return "invalid", f"{FINISH} takes one argument: message."
            objection = yield from self.finish(as_text(arguments.get("message", "")).strip())
            return ("refused", objection) if objection else ("ok", "")
        if name not in (offered := self.offered()):
            text = f"{name} is not available. Use one of: {', '.join(offered) or FINISH}."
            return "refused" if name in self.tools else "unknown_tool", text
        # Rewriting comes first, so that the other hooks check what will run.
        rewritten = yield from self._generated.before_call(name, arguments, self.calls)
        if self._model.declined:
            return "refused", f"Handed over: {self._model.declined}"
        if isinstance(rewritten, str):
            return "refused", self._for_model(rewritten)
        if refusal := self.hooks.refusal(name, rewritten) or self._unconfirmed(name):
            return "refused", refusal
        return (
            yield from self.after_call(name, rewritten, (yield from self._run(name, rewritten)))
        )

    def _run(self, name: str, arguments: Json) -> Calling[ToolResult]:
        if name in self._agent_tools.specs:
            call = ToolCall(name, arguments, is_internal=bool(self._subagent))
            return (yield from self._agent_tools.call(call))
        if name == READ_SKILL:
            skill = self._harness.skills.get(as_text(arguments.get("name")))
            return ToolResult(skill.text if skill else "There is no such skill.", skill is None)
        outer = self._agent_tools.caller
        self._agent_tools.caller = outer or name
        try:
            return (yield from self._run_own(name, arguments))
        finally:
            self._agent_tools.caller = outer

    def _run_own(self, name: str, arguments: Json) -> Calling[ToolResult]:
        """A sub-agent or a generated tool."""
        if name in self._harness.subagents:
            request = as_text(arguments.get("request", arguments))
            return (yield from self._run_subagent(name, request))
        with self._noting_calls(name):
            return (yield from self._generated.call(name, arguments))

    @contextmanager
    def _noting_calls(self, name: str) -> Iterator[None]:
        """Note the calls that code makes, for a proposer. The model is not told."""
        before = len(self._agent_tools.made)
        yield
        if made := self._agent_tools.made[before:]:
            note = self._transcript.without_keys(count_calls(made))
            self._transcript.events.append(Event("note", note, agent=name))

    def _for_model(self, text: str) -> str:
        return trim(self._transcript.without_keys(text), MAX_RESULT_CHARS)
