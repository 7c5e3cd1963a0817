"""What becomes of each call that the model makes: hooks check it, it runs, and hooks edit the
result."""

from collections.abc import Callable, Sequence

from harness_search.common.data import Json, as_text
from harness_search.common.tool_names import FINISH, READ_SKILL
from harness_search.harness.schema import Harness
from harness_search.harness.step.agent_tools import Calling, ToolCall, ToolResult
from harness_search.harness.step.answers import AnswerFormat
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.generated import Generated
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
        self.tools = offered_tools(harness, context.agent_tools.specs)
        by_tool = bool(self.tools) or harness.decoding.require_tool_call
        self.answer_format = AnswerFormat(harness.decoding.answer_constraint, by_tool)
        if by_tool:
            self.tools[FINISH] = self.answer_format.finish_tool
        self._harness, self._run_subagent, self._subagent = harness, run_subagent, subagent
        self._agent_tools, self._transcript = context.agent_tools, context.transcript
        self._generated = Generated(harness.code, context)

    def begin_turn(self, request: str) -> list[str]:
        """Note a message of the user's, and return the skills to add to it."""
        self.answer, self.earlier_calls = None, len(self.calls)
        return self.hooks.read_request(request)

    def offered(self) -> list[str]:
        """The tools of the present stage."""
        stage = self.hooks.stage
        staged = [name for name in self.tools if stage is None or name in stage.tools]
        return staged or list(self.tools)  # a filter may have taken all of a stage's tools

    def start_together(self, calls: Sequence[tuple[str, str]]) -> Calling[None]:
        """Parallel calls go to the agent at once, unless a result could bear on the next call."""
        harness = self._harness
        if len(calls) < 2 or self.hooks.decides_by_results or harness.code.hooks:
            return
        together = []
        for name, raw in calls:
            arguments = parse_arguments(raw)
            if arguments is None or name == FINISH or name not in self.tools:
                break
            if name not in self._agent_tools.specs or self.hooks.refusal(name, arguments):
                break
            together.append(ToolCall(name, arguments, is_internal=bool(self._subagent)))
        if len(together) > 1:
            yield from self._agent_tools.call_ahead(together)

    def call(self, name: str, raw_arguments: str) -> Calling[Event]:
        """The event's text is what the model is to be told. Raises HookCrash."""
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
        if self.tools and FINISH not in (offered := self.offered()):
            return f"You are not done: call {' or '.join(offered)}."
        objection = self.hooks.objection(answer) or self.answer_format.objection(answer)
        if objection is None and not self._subagent:
            said = yield from self._generated.before_finish(answer, self.calls)
            objection = said and self._for_model(said)
        if objection is None:
            self.answer = self._transcript.without_keys(answer)
        return objection

    def after_call(
        self, name: str, arguments: Json, result: ToolResult
    ) -> Calling[tuple[Status, str]]:
        """Run the hooks on a result, which may end the turn. Gives what the model is to see."""
        without_keys, ok = self._transcript.without_keys, not result.is_error
        text = without_keys(result.text)
        text = yield from self._generated.after_call(name, arguments, text, self.calls)
        text = without_keys(text)
        if ok and self.hooks.stops_after(name):
            self.answer = text
        shown = self.hooks.observe(name, arguments, trim(text, MAX_RESULT_CHARS), ok=ok)
        return "ok" if ok else "error", shown or "(no output)"

    def _check_and_run(self, name: str, arguments: Json) -> Calling[tuple[Status, str]]:
        if name == FINISH:
            if arguments and "message" not in arguments:
                return "invalid", f"{FINISH} takes one argument: message."
            objection = yield from self.finish(as_text(arguments.get("message", "")).strip())
            return ("refused", objection) if objection else ("ok", "")
        if name not in (offered := self.offered()):
            text = f"{name} is not available. Use one of: {', '.join(offered) or FINISH}."
            return "refused" if name in self.tools else "unknown_tool", text
        # Rewriting comes first, so that the other hooks check what will run.
        rewritten = yield from self._generated.before_call(name, arguments, self.calls)
        if isinstance(rewritten, str):
            return "refused", self._for_model(rewritten)
        if refusal := self.hooks.refusal(name, rewritten):
            return "refused", refusal
        return (
            yield from self.after_call(name, rewritten, (yield from self._run(name, rewritten)))
        )

    def _run(self, name: str, arguments: Json) -> Calling[ToolResult]:
        if name == READ_SKILL:
            skill = self._harness.skills.get(as_text(arguments.get("name")))
            return ToolResult(skill.text if skill else "There is no such skill.", skill is None)
        if name in self._harness.subagents:
            request = as_text(arguments.get("request", arguments))
            return (yield from self._run_subagent(name, request))
        if name not in self._harness.code.tools:
            call = ToolCall(name, arguments, is_internal=bool(self._subagent))
            return (yield from self._agent_tools.call(call))
        before = len(self._agent_tools.made)
        result = yield from self._generated.call(name, arguments)
        if made := self._agent_tools.made[before:]:  # for a proposer; the model is not told
            note = self._transcript.without_keys(count_calls(made))
            self._transcript.events.append(Event("note", note, agent=name))
        return result

    def _for_model(self, text: str) -> str:
        return trim(self._transcript.without_keys(text), MAX_RESULT_CHARS)
