"""A harness inside a team's own OpenHands agent, which keeps its tools, hooks and confirmations."""

import json
import re
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from openhands.sdk import Message, Observation, ToolDefinition
from openhands.sdk.llm.exceptions import LLMContextWindowExceedError

from harness_search.agents.openhands.llm import HarnessedLLM, SdkTools, chat_message, texts
from harness_search.common.data import Json
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.common.tool_names import FINISH
from harness_search.harness.schema import Harness
from harness_search.harness.step.current_model import Ask, Fallback
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.step.messages import parse_arguments, text_of
from harness_search.models.exchange import Reply, Request, tool_call
from harness_search.tools.toolset import ToolSpec

_FAILED = re.compile(
    re.escape(Observation.ERROR_MESSAGE_HEADER)
    + r"|Action rejected: |Error (executing|validating) tool '|Tool '[^']*' not found"
    + r"|Tool call (cancelled|interrupted) "
)
"""How the SDK begins the result of a call that failed or never ran. Messages carry no flag."""


class OwnAgent:
    """`llm` is what the team's `Agent` is given."""

    def __init__(
        self,
        harness: Harness,
        ask: Ask,
        fallback: Fallback | None,
        *,
        max_steps: int,
        workspace: Path | None,
    ) -> None:
        # A function, as the SDK's deep copies would copy a method's object too.
        self.llm = HarnessedLLM.of(lambda messages, tools: self._respond(messages, tools))
        self._harness, self._ask = harness, partial(self._counted, ask)
        if fallback and fallback.ask:
            fallback = replace(fallback, ask=partial(self._counted, fallback.ask))
        self._model = HarnessedModel(
            harness.model_copy(update={"prompt": None}),  # `_instructions` puts it in
            self._ask,
            max_steps=max_steps,
            fallback=fallback,
            workspace=workspace,
        )

    def _respond(self, messages: list[Message], tools: SdkTools | None) -> Json:
        if tools is None:
            return {"content": self._ask(Request(_conversation(messages))).text}
        specs = {tool.name: _spec(tool) for tool in tools}
        self._harness.check_tools(specs)
        system = {"role": "system", "content": self._instructions(messages[0])}
        step = self._model.step([system, *map(_flagged, _conversation(messages[1:]))], specs)
        if (done := step.trajectory) is None:
            return step.message
        if done.ending == "context_overflow":  # the agent's own condenser may make room
            raise LLMContextWindowExceedError
        if done.failure:
            raise HarnessSearchError(done.failure)
        if FINISH not in specs:
            return {"content": done.answer or "(empty)"}  # the SDK does not stop at an empty one
        call = tool_call(f"call_{uuid.uuid4().hex}", FINISH, json.dumps({"message": done.answer}))
        return {"content": None, "tool_calls": [call]}

    def _instructions(self, system: Message) -> str:
        """The harness's prompt replaces the agent's, but not the context that follows it."""
        prompt, *context = texts(system)
        return "\n\n".join([self._harness.prompt or prompt, *context])

    def _counted(self, ask: Ask, request: Request) -> Reply:
        reply, metrics = ask(request), self.llm.metrics
        usage = reply.usage
        metrics.add_cost(usage.cost_usd or 0.0)
        metrics.add_token_usage(
            usage.input_tokens, usage.output_tokens, usage.cached_tokens, 0, 0, response_id=""
        )
        return reply


def _spec(tool: ToolDefinition[Any, Any]) -> ToolSpec:
    """Without the `summary` that the SDK adds, whose wording would hide a repeated call."""
    if tool.name == FINISH and tool.response_schema:
        raise BadInput(
            "a harness cannot fill in the response_schema of the agent's finish tool; "
            "use decoding.answer_schema in the harness"
        )
    offered = tool.to_openai_tool(add_security_risk_prediction=True)
    parameters = dict(offered["function"]["parameters"])
    if "summary" not in tool.to_mcp_tool()["inputSchema"].get("properties", ()):
        properties = parameters.get("properties", {}).items()
        parameters["properties"] = {name: kind for name, kind in properties if name != "summary"}
    only_reads = tool.annotations and tool.annotations.readOnlyHint
    return ToolSpec(tool.name, tool.description, parameters, False if only_reads else None)


def _flagged(chat: Json) -> Json:
    """`is_error` is for the step alone: strict servers refuse a key that they do not know."""
    is_result = chat["role"] == "tool"
    return chat | {"is_error": bool(_FAILED.match(text_of(chat)))} if is_result else chat


def _conversation(messages: list[Message]) -> list[Json]:
    """A call of `finish` becomes the answer that it was."""
    conversation = []
    for message in messages:
        chat, calls = chat_message(message), message.tool_calls or []
        if [call.name for call in calls] == [FINISH]:
            answer = (parse_arguments(calls[0].arguments) or {}).get("message", "")
            chat = {"role": "assistant", "content": answer}
        elif message.role == "tool" and message.name == FINISH:
            continue
        conversation.append(chat)
    return conversation
