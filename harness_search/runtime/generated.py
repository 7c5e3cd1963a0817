"""A harness's generated tools and hooks, in one rollout."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from harness_search.core import code
from harness_search.core.data import Json, plain
from harness_search.core.errors import BadInput, ToolError
from harness_search.core.harness import Code
from harness_search.core.score import Call
from harness_search.core.secrets import redact, secrets_in_environment
from harness_search.core.tool import ToolContext
from harness_search.core.trajectory import Event
from harness_search.runtime import interpreter
from harness_search.runtime.interpreter import CodeLimits, Crash, Surroundings
from harness_search.runtime.session import Session

LIMITS = CodeLimits()


class HookCrash(Exception):
    """A hook failed, which is not the same as its saying no."""


def check_code(generated: Code) -> None:
    """Raise BadInput if the sandbox could not run one of the files."""
    for file, source in generated.files.items():
        if fault := interpreter.fault(source):
            raise BadInput(f"fix {file}, which the sandbox cannot run: {fault}")


class Generated:
    def __init__(
        self,
        generated: Code,
        session: Session,
        on_print: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._code, self._session = generated, session
        self._around = Surroundings(session.case.input, session.workspace, self._call, on_print)

    def call(self, name: str, arguments: Json) -> Call:
        """Call a generated tool. The calls that it makes, and not this one, are the session's."""
        source, context = self._code.tools[name], ToolContext(None, self._session.workspace)
        try:
            with code.as_tool(name, source).connect(context) as check:
                call: Any = name, [], check(name, arguments)
            result = interpreter.run(f"tools/{name}.py", source, call, self._around, LIMITS)
        except (ToolError, Crash) as error:
            return Call(name, arguments, error=str(error))
        return Call(name, arguments, result)

    def run_script(self, source: str) -> None:
        """Run code that is no part of the harness. Raises Crash."""
        interpreter.run("script", source, None, self._around, LIMITS)

    def before_call(self, name: str, arguments: Json, calls: Sequence[Event]) -> Json | str:
        """The arguments to use, or why the call is refused."""
        for hook in self._hooks("before_call", calls, str, dict):
            said: Json | str | None = hook(name, arguments)
            if isinstance(said, dict):
                arguments = said
            elif said:
                return said
        return arguments

    def after_call(self, name: str, arguments: Json, result: str, calls: Sequence[Event]) -> str:
        for hook in self._hooks("after_call", calls, str):
            said = hook(name, arguments, result)
            result = result if said is None else said
        return result

    def before_finish(self, answer: str, calls: Sequence[Event]) -> str | None:
        """Why the rollout may not end with this answer."""
        said = (hook(answer) for hook in self._hooks("before_finish", calls, str))
        return next(filter(None, said), None)

    def _hooks(
        self, function: str, calls: Sequence[Event], *kinds: type
    ) -> Iterator[Callable[..., Any]]:
        for name, source in sorted(self._code.hooks.items()):
            if function not in code.hook_functions(source):
                continue

            def hook(*given: Any, file: str = f"hooks/{name}.py", source: str = source) -> Any:
                call: Any = function, [*given, list(map(_as_data, calls))], {}
                try:
                    said = interpreter.run(file, source, call, self._around, LIMITS)
                except Crash as crash:
                    raise HookCrash(f"{function} crashed: {crash}") from crash
                if said is not None and not isinstance(said, kinds):
                    allowed = " or ".join(["None", *(kind.__name__ for kind in kinds)])
                    raise HookCrash(f"{function} must return {allowed} ({file})")
                return said

            yield hook

    def _call(self, name: str, arguments: Json) -> str:
        # Keys go before the code sees them: afterwards it could have disguised them.
        call, secrets = self._session.call(name, arguments), secrets_in_environment()
        if call.error is not None:
            raise ToolError(redact(f"{name} failed: {call.error}", secrets))
        return redact(json.dumps(plain(call.result)), secrets)


def _as_data(call: Event) -> Json:
    ok = call.status == "ok"
    return {"name": call.name, "arguments": call.arguments, "result": call.text, "ok": ok}
