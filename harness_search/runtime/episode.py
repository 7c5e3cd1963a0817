"""One agent's work on one request: what it is offered, what its calls do, and when it ends.

`sdk.py` runs an episode on the SDK's loop.
"""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness_search.core.data import Json, as_text
from harness_search.core.harness import FINISH, READ_SKILL, Harness
from harness_search.core.schema import object_with
from harness_search.core.score import Call
from harness_search.core.secrets import redact, secrets_in_environment
from harness_search.core.tool import ToolSpec
from harness_search.core.trajectory import Ending, Event, Status, Usage
from harness_search.models.exchange import Reply, Request
from harness_search.runtime.answers import AnswerFormat
from harness_search.runtime.fallback import Relay
from harness_search.runtime.generated import Generated, HookCrash
from harness_search.runtime.hooks import Hooks, trim
from harness_search.runtime.prompt import example_turns, system_prompt
from harness_search.runtime.session import Session

MAX_RESULT_CHARS = 50_000
ASK_AGAIN = 2
"""How often a reply that is cut off, empty or refused by a stop check is asked for again."""
STUCK_REPEATS, LONGEST_CYCLE = 4, 12


@dataclass
class Tape:
    """What an agent and its sub-agents have done and used."""

    ask: Callable[[Request], Reply]
    events: list[Event] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    repairs: Counter[str] = field(default_factory=Counter)
    secrets: list[str] = field(default_factory=secrets_in_environment)
    on_print: Callable[[str], None] = lambda _: None
    """Is given what generated code prints."""
    hook_crashed: bool = False

    def call_model(self, request: Request) -> Reply:
        reply = self.ask(request)
        self.usage += reply.usage
        self.repairs.update(reply.repairs)
        return reply


type Delegate = Callable[[str, str], tuple[str, bool]]
"""Runs the named sub-agent on a request. Gives its report, and whether it finished."""


class Episode:
    def __init__(
        self,
        harness: Harness,
        request: str,
        session: Session,
        tape: Tape,
        *,
        max_steps: int,
        delegate: Delegate,
        agent: str = "",
    ) -> None:
        self.harness, self.tape = harness, tape
        self.answer = ""
        self.ending: Ending | None = None
        self._session, self._delegate, self._agent = session, delegate, agent
        self._steps_left = self._max_steps = max_steps
        self._relay = session if isinstance(session, Relay) else None
        self._inherited_calls: int | None = None
        self._hooks = Hooks(harness, request)
        self._generated = Generated(harness.code, session, tape.on_print)
        self._asked_again: Counter[Ending] = Counter()
        self._calls: list[Event] = []

        self.tools = _tools(harness, session.task.specs)
        by_tool = bool(self.tools) or harness.decoding.require_tool_call
        self._answers = AnswerFormat(harness.decoding.answer_constraint, by_tool)
        if by_tool:
            self.tools[FINISH] = self._answers.finish_tool
        self.system_prompt = system_prompt(session.task.instructions, harness)
        self.examples = list(example_turns(harness, request, self._answers))
        self.request = self._hooks.request

    def ask(self, messages: Sequence[Json]) -> Reply:
        """The model's next step."""
        decoding, offered = self.harness.decoding, self._offered()
        settings = decoding.model_dump(
            include={"temperature", "top_p", "max_tokens"}, exclude_none=True
        )
        if offered and (decoding.require_tool_call or FINISH not in offered):
            settings["tool_choice"] = "required"
        tools = [_wire(self.tools[name]) for name in offered]
        reply = self._step(Request(messages, tools, settings | self._answers.settings))
        self._steps_left -= 1
        if reply.text:
            self._record(Event("say", self._clean(reply.text), agent=self._agent))
        return reply

    def call(self, name: str, raw_arguments: str) -> str:
        """Make a call that the model asked for, and return what it is told."""
        if self.ending:  # an earlier call of the same reply ended the episode
            return ""
        arguments = parse_arguments(raw_arguments)
        try:
            status, text = self._answer_call(name, arguments)
        except HookCrash as crash:
            status, text = "error", self._crashed(crash)
        given = raw_arguments if arguments is None else arguments
        self._record(Event("call", text, name, given, status, self._agent))
        return text

    def reply_without_call(self, reply: Reply) -> str | None:
        """End on a plain reply, or return what the model is to be told."""
        if reply.cut_off:
            return self._note("cut_off", "Your reply was cut off. Give a shorter one.")
        if not reply.text.strip():
            return self._note("no_reply", "Your reply was empty. Go on with the task.")
        if self.harness.decoding.require_tool_call:
            return self._note("stop_refused", f"Reply with a tool call. To end, call {FINISH}.")
        try:
            objection = self._stop(self._answers.from_reply(reply.text))
        except HookCrash as crash:
            self._record(Event("note", self._crashed(crash), agent=self._agent))
            return None
        return objection and self._note("stop_refused", objection)

    def end_step(self) -> None:
        if self.ending is None and _is_stuck(self._calls[self._inherited_calls :]):
            self.ending = "stuck"
        if self.ending is None and self._steps_left <= 0:
            self.ending = "step_limit"
        if self._relay and self.ending in ("stuck", "step_limit"):
            self._relay.doubt(self.ending)
        self._note_handover()

    def condensed(self, summary: str) -> None:
        self._record(Event("note", summary, agent=self._agent))

    def _step(self, request: Request) -> Reply:
        if self._relay is None:
            return self.tape.call_model(request)
        faults = sum(call.status != "ok" for call in self._calls)
        reply = self._relay.step(request, self.tape.call_model, faults)
        self._note_handover()
        return reply

    def _note_handover(self) -> None:
        """The fallback model gets the history, and steps and chances of its own."""
        if self._relay and self._relay.handover and self._inherited_calls is None:
            self._inherited_calls, self._steps_left = len(self._calls), self._max_steps
            self._asked_again.clear()
            if self.ending not in ("answered", "hook_crashed"):
                self.ending = None

    def _offered(self) -> list[str]:
        stage = self._hooks.stage
        staged = [name for name in self.tools if stage is None or name in stage.tools]
        return staged or list(self.tools)  # a filter may have taken all of a stage's tools

    def _answer_call(self, name: str, arguments: Json | None) -> tuple[Status, str]:
        if arguments is None:
            return "invalid", "The arguments are not a JSON object. Send the call again."
        if name == FINISH:
            return self._finish(arguments)
        if name not in (offered := self._offered()):
            text = f"{name} is not available. Use one of: {', '.join(offered) or FINISH}."
            return "refused" if name in self.tools else "unknown_tool", text
        # Rewriting comes first, so that the other hooks check what will run.
        rewritten = self._generated.before_call(name, arguments, self._calls)
        if isinstance(rewritten, str):
            return "refused", trim(self._clean(rewritten), MAX_RESULT_CHARS)
        if refusal := self._hooks.refusal(name, rewritten):
            return "refused", refusal
        return self._run(name, rewritten)

    def _crashed(self, crash: HookCrash) -> str:
        self.ending, self.tape.hook_crashed = "hook_crashed", True
        return self._clean(str(crash))

    def _finish(self, arguments: Json) -> tuple[Status, str]:
        if "message" not in arguments and arguments:
            return "invalid", f"{FINISH} takes one argument: message."
        if objection := self._stop(as_text(arguments.get("message", "")).strip()):
            self._count_against("stop_refused")
            return "refused", objection
        return "ok", ""

    def _stop(self, answer: str) -> str | None:
        if self.tools and FINISH not in (offered := self._offered()):
            return f"You are not done: call {' or '.join(offered)}."
        objection = self._hooks.objection(answer) or self._answers.objection(answer)
        if objection is None and not self._agent:
            said = self._generated.before_finish(answer, self._calls)
            objection = said and trim(self._clean(said), MAX_RESULT_CHARS)
        if objection is None:
            self.answer, self.ending = self._clean(answer), "answered"
        return objection

    def _run(self, name: str, arguments: Json) -> tuple[Status, str]:
        if name == READ_SKILL:
            skill = self.harness.skills.get(as_text(arguments.get("name")))
            text, ok = (skill.text, True) if skill else ("There is no such skill.", False)
        elif name in self.harness.subagents:
            text, ok = self._delegate(name, as_text(arguments.get("request", arguments)))
            if self.tape.hook_crashed:
                raise HookCrash(f"a hook crashed in {name}")
        else:
            started = time.monotonic()
            call = self._call_tool(name, arguments)
            self.tape.usage += Usage(seconds=time.monotonic() - started)
            ok = call.error is None
            text = self._clean(call.text if ok else f"Error: {call.error}")
        text = self._clean(self._generated.after_call(name, arguments, text, self._calls))
        if ok and self._hooks.stops_after(name):
            self.answer, self.ending = text, "answered"
        shown = self._hooks.observe(name, arguments, trim(text, MAX_RESULT_CHARS), ok=ok)
        return "ok" if ok else "error", shown or "(no output)"

    def _call_tool(self, name: str, arguments: Json) -> Call:
        if name not in self.harness.code.tools:
            return self._session.call(name, arguments)
        before = len(self._session.calls)
        call = self._generated.call(name, arguments)
        if made := self._session.calls[before:]:  # for a proposer; the model is not told
            self._record(Event("note", self._clean(tally(made)), agent=name))
        return call

    def _note(self, ending: Ending, text: str) -> str:
        self._count_against(ending)
        self._record(Event("note", text, agent=self._agent))
        return text

    def _count_against(self, ending: Ending) -> None:
        if self._relay:
            self._relay.doubt(ending)
        self._asked_again[ending] += 1
        if self._asked_again[ending] > ASK_AGAIN:
            self.ending = ending

    def _record(self, event: Event) -> None:
        self.tape.events.append(event)
        if event.kind == "call":
            self._calls.append(event)
            if event.status == "ok":  # progress: only failures in a row end an episode
                self._asked_again.clear()

    def _clean(self, text: str) -> str:
        return redact(text, self.tape.secrets)


def parse_arguments(raw: str) -> Json | None:
    try:
        arguments = json.loads(raw or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def tally(calls: Sequence[Call]) -> str:
    """The calls that generated code made, in a line."""
    counts = Counter(call.name for call in calls)
    text = "called " + ", ".join(f"{name} x{count}" for name, count in counts.items())
    if failed := [call for call in calls if call.error is not None]:
        text += f"; {len(failed)} failed, first {failed[0].name}: {failed[0].error}"
    return trim(text, 2000)


def _is_stuck(calls: list[Event]) -> bool:
    """One call or a cycle of calls keeps coming back with the same results."""
    return any(
        calls[-period * STUCK_REPEATS :] == calls[-period:] * STUCK_REPEATS
        for period in range(1, min(len(calls) // STUCK_REPEATS, LONGEST_CYCLE) + 1)
    )


def _tools(harness: Harness, specs: dict[str, ToolSpec]) -> dict[str, ToolSpec]:
    allow, descriptions = harness.tools.allow, harness.tools.descriptions
    specs = specs | harness.code.specs
    tools = [spec for name, spec in specs.items() if allow is None or name in allow]
    request = object_with("request", {"type": "string"})
    tools += [
        ToolSpec(n, agent.description, request) for n, agent in sorted(harness.subagents.items())
    ]
    if names := sorted(name for name, s in harness.skills.items() if s.when == "on_demand"):
        choice = object_with("name", {"type": "string", "enum": names})
        tools.append(ToolSpec(READ_SKILL, "Read a skill before you use it.", choice))
    return {
        tool.name: ToolSpec(
            tool.name, descriptions.get(tool.name, tool.description), tool.parameters
        )
        for tool in tools
    }


def _wire(tool: ToolSpec) -> Json:
    return {"type": "function", "function": tool.as_function()}
