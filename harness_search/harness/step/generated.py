"""A harness's generated tools and hooks, in one turn."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput, ToolError, one_line
from harness_search.harness.code import monty
from harness_search.harness.code import source as code
from harness_search.harness.code.monty import CodeLimits, Crash, HandOver, Surroundings
from harness_search.harness.schema import Code
from harness_search.harness.step.agent_tools import Calling, ToolCall, ToolResult
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.questions import Questions
from harness_search.harness.trajectory import Event
from harness_search.tools.toolset import ToolContext

LIMITS = CodeLimits()
REASON_CHARS = 300


class HookCrash(Exception):
    """A hook failed, which is not the same as its saying no."""


def check_code(generated: Code) -> None:
    """Raise BadInput if the sandbox could not run one of the files."""
    for file, source in generated.files.items():
        if fault := monty.fault(source):
            raise BadInput(f"fix {file}, which the sandbox cannot run: {fault}")


class Generated:
    def __init__(
        self,
        generated: Code,
        context: TurnContext,
        refusal: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        """`refusal` says why the code may not call the named tool."""
        self._code, self._refusal = generated, refusal
        self._agent_tools, self._transcript = context.agent_tools, context.transcript
        self._context = context

    def call(self, name: str, arguments: Json) -> Calling[ToolResult]:
        source = self._code.tools[name]
        try:
            with code.as_tool(name, source).connect(ToolContext(None, Path())) as check:
                call: Any = name, [], check(name, arguments)
            value = yield from monty.run(
                f"tools/{name}.py", source, call, self._around(name), LIMITS
            )
        except (ToolError, Crash) as error:
            return ToolResult.error(error)
        except HandOver as handover:
            return ToolResult.error(self._decline(handover))
        return ToolResult("" if value is None else as_text(value))

    def run_script(self, source: str) -> Calling[None]:
        """Run code that is no part of the harness. Raises Crash."""
        try:
            yield from monty.run("script", source, None, self._around("script"), LIMITS)
        except HandOver as handover:
            raise Crash(f"the script called hand_over: {handover}") from None

    def before_call(
        self, name: str, arguments: Json, calls: Sequence[Event]
    ) -> Calling[Json | str]:
        """The arguments to use, or why the call is refused."""
        for hook in self.hooks_with("before_call"):
            said = yield from self._run(hook, "before_call", [name, arguments], calls, str, dict)
            if isinstance(said, dict):
                arguments = said
            elif said:
                return str(said)
        return arguments

    def after_call(
        self, name: str, arguments: Json, result: str, calls: Sequence[Event]
    ) -> Calling[str]:
        for hook in self.hooks_with("after_call"):
            said = yield from self._run(hook, "after_call", [name, arguments, result], calls, str)
            result = result if said is None else said
        return result

    def before_finish(self, answer: str, calls: Sequence[Event]) -> Calling[str | None]:
        """Why the turn may not end with this answer."""
        for hook in self.hooks_with("before_finish"):
            if said := (yield from self._run(hook, "before_finish", [answer], calls, str)):
                return str(said)
        return None

    def after_answer(self, decision: Any, calls: Sequence[Event]) -> Calling[str | None]:
        """The final answer, from the first file that gives one."""
        kinds = str, dict, list, int, float
        for hook in self.hooks_with("after_answer"):
            said = yield from self._run(hook, "after_answer", [decision], calls, *kinds)
            if said is not None:
                return as_text(said)
        return None

    def hooks_with(self, function: str) -> list[str]:
        """The names of the files that define it."""
        files = sorted(self._code.hooks.items())
        return [name for name, source in files if function in code.hook_functions(source)]

    def _run(
        self, hook: str, function: str, given: list[Any], calls: Sequence[Event], *kinds: type
    ) -> Calling[Any]:
        file, model = f"hooks/{hook}.py", self._context.model
        # Code that has given the case up does no more. Results still pass through their hooks.
        if model.declined and function != "after_call":
            return None
        call: Any = function, [*given, list(map(_as_data, calls))], {}
        around = self._around(hook)
        try:
            said = yield from monty.run(file, self._code.hooks[hook], call, around, LIMITS)
        except Crash as crash:
            raise HookCrash(f"{function} crashed: {crash}") from crash
        except HandOver as handover:
            if not model.is_harness_set_aside:  # else the fallback has the case already
                self._decline(handover)
            return None
        if said is not None and not isinstance(said, kinds):
            allowed = " or ".join(["None", *(kind.__name__ for kind in kinds)])
            raise HookCrash(f"{function} must return {allowed} ({file})")
        return said

    def _decline(self, handover: HandOver) -> str:
        reason = one_line(self._transcript.without_keys(str(handover)), REASON_CHARS)
        model = self._context.model
        model.declined = model.declined or reason or "no reason was given"
        return f"Handed over: {model.declined}"

    def _around(self, name: str) -> Surroundings:
        """For the tool or hook of this name."""
        context = self._context
        ask = partial(Questions(context.model, context.transcript, context.asked).ask, name)
        return Surroundings(
            context.request, context.workspace, self._call_tool, ask, context.transcript.on_print
        )

    def _call_tool(self, name: str, arguments: Json) -> Calling[str]:
        if refusal := self._refusal(name):
            raise ToolError(refusal)
        result = yield from self._agent_tools.call(ToolCall(name, arguments, is_internal=True))
        # Keys go before the code sees them: afterwards it could have disguised them.
        without_keys = self._transcript.without_keys
        if result.is_error:
            raise ToolError(without_keys(f"{name} failed: {result.reason}"))
        text = without_keys(result.text)
        if result.is_json:
            with suppress(ValueError):  # a date, say, is shown without quotes
                return json.dumps(json.loads(text or "null"))
        return json.dumps(text)


def _as_data(call: Event) -> Json:
    ok = call.status == "ok"
    return {"name": call.name, "arguments": call.arguments, "result": call.text, "ok": ok}
