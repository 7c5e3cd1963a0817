"""An SDK `LLM` whose replies come from a function of ours."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Self

from openhands.sdk import LLM, Message, TextContent, ToolDefinition
from openhands.sdk.conversation.impl.local_conversation import ASK_AGENT_LLM_USAGE_ID
from openhands.sdk.llm import LLMResponse, MessageToolCall
from pydantic import Field

from harness_search.common.data import Json
from harness_search.models.wire.hosted import load_litellm

type SdkTools = Sequence[ToolDefinition[Any, Any]]
type Respond = Callable[[list[Message], SdkTools | None], Json]
"""Gives an assistant message in OpenAI's chat format. The tools are None where the SDK asks for
something other than the agent's next step, such as a title or a summary."""


class HarnessedLLM(LLM):
    respond: Respond = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, respond: Respond) -> Self:
        # The name is no provider's, so that the SDK cannot call a model by itself.
        return cls(model="harness-search", api_mode="chat", respond=respond)

    def completion(
        self, messages: list[Message], tools: SdkTools | None = None, *args: Any, **kwargs: Any
    ) -> LLMResponse:
        is_question = self.usage_id == ASK_AGENT_LLM_USAGE_ID
        reply = self.respond(messages, None if is_question else tools)
        calls = [
            MessageToolCall(id=call["id"], origin="completion", **call["function"])
            for call in reply.get("tool_calls", ())
        ]
        return LLMResponse(
            message=Message(role="assistant", content=reply["content"], tool_calls=calls or None),
            metrics=self.metrics.get_snapshot(),
            raw_response=load_litellm().ModelResponse(id=uuid.uuid4().hex),
        )

    async def acompletion(self, *args: Any, **kwargs: Any) -> LLMResponse:
        return await asyncio.to_thread(self.completion, *args, **kwargs)

    def vision_is_active(self) -> bool:
        """Images are passed on. Otherwise the SDK searches the home folder for another model."""
        return True


def chat_message(message: Message) -> Json:
    """In OpenAI's chat format. The SDK's own conversion would shorten long results."""
    chat: Json = {"role": message.role}
    if message.contains_image:
        chat["content"] = [part for content in message.content for part in content.to_llm_dict()]
    else:
        chat["content"] = "\n".join(texts(message))
    if message.tool_calls:
        chat["tool_calls"] = [call.to_chat_dict() for call in message.tool_calls]
    if message.role == "tool":
        chat["tool_call_id"] = message.tool_call_id
    return chat


def texts(message: Message) -> list[str]:
    return [content.text for content in message.content if isinstance(content, TextContent)]
