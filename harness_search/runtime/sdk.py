"""Runs an episode as an OpenHands agent, on the SDK's own loop.

Left to itself the SDK loads plugins from disk, drops sampling settings, renames and rewrites
tool calls, and takes a cut-off reply for an answer. The overrides here are for that; they touch
private names, which is why the SDK's version is pinned.
"""

from functools import cache
from typing import Any, ClassVar, Self, cast

from harness_search.models.quiet import litellm

# isort: split
from openhands.sdk import LLM, Action, Agent, LocalConversation, Observation, ToolDefinition
from openhands.sdk.conversation.exceptions import ConversationRunError
from openhands.sdk.conversation.state import ConversationExecutionStatus, ConversationState
from openhands.sdk.event import ActionEvent, MessageEvent, SystemPromptEvent
from openhands.sdk.llm import LLMResponse, Message, MessageToolCall, MetricsSnapshot, TextContent
from openhands.sdk.llm.exceptions import LLMContextWindowExceedError
from openhands.sdk.tool import ToolExecutor
from pydantic import PrivateAttr

from harness_search.core.harness import FINISH
from harness_search.models.exchange import Reply
from harness_search.runtime.episode import Episode
from harness_search.runtime.history import History


class HarnessAction(Action):
    tool: str
    arguments: str


class HarnessObservation(Observation):
    pass


class EpisodeExecutor(ToolExecutor[HarnessAction, HarnessObservation]):
    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.failure: Exception | None = None

    def __call__(self, action: HarnessAction, conversation: Any = None) -> HarnessObservation:
        try:
            text = "" if self.failure else self.episode.call(action.tool, action.arguments)
        except Exception as error:  # the SDK would show an outage to the model as a tool's error
            self.failure, text = error, ""
        return HarnessObservation.from_text(text)


class HarnessTool(ToolDefinition[HarnessAction, HarnessObservation]):
    """One class stands for every tool, as the SDK's registry of classes is process-wide."""

    name: ClassVar[str] = "harness_tool"

    @classmethod
    def create(cls, executor: EpisodeExecutor) -> list[Self]:
        return [cls(description="", action_type=HarnessAction, executor=executor)]


class DoorLLM(LLM):
    """Sends the history through our door, in place of the SDK's own transport."""

    _episode: Episode = PrivateAttr()
    _history: History = PrivateAttr()
    _reply: Reply | None = PrivateAttr(None)

    def resolve_runtime_metadata(self, *args: Any, **kwargs: Any) -> None:
        """The SDK would ask some providers about the model."""

    def generate(self, *args: Any, **kwargs: Any) -> LLMResponse:
        reply = self._episode.ask(self._history.messages())
        if reply.overflow:
            raise LLMContextWindowExceedError
        calls = [] if reply.cut_off else reply.tool_calls
        names = [call["function"]["name"] for call in calls]
        if FINISH in names:  # the SDK runs nothing after it, and each call needs a result
            calls = calls[: names.index(FINISH) + 1]
        self._reply = None if calls else reply
        message = Message(
            role="assistant",
            content=[] if calls else [TextContent(text=reply.text.strip() or "(empty)")],
            tool_calls=[
                MessageToolCall(
                    id=call["id"],
                    name=call["function"]["name"] or "",
                    arguments=call["function"]["arguments"],
                    origin="completion",
                )
                for call in calls
            ],
        )
        raw = litellm.ModelResponse.model_construct(id=self._history.add_reply(reply, calls))
        return LLMResponse.model_construct(message=message, metrics=_NO_METRICS, raw_response=raw)


_NO_METRICS = MetricsSnapshot()  # the door keeps the accounts


class HarnessAgent(Agent):
    _executor: EpisodeExecutor = PrivateAttr()

    def init_state(self, state: ConversationState, on_event: Any) -> None:
        self._tools = {HarnessTool.name: HarnessTool.create(self._executor)[0]}
        self._initialized = True
        prompt = TextContent(text=self._executor.episode.system_prompt)
        on_event(SystemPromptEvent(source="agent", system_prompt=prompt, tools=[]))

    def step(self, conversation: Any, on_event: Any, on_token: Any = None) -> None:  # type: ignore[override]
        episode, llm = self._executor.episode, self.llm
        assert isinstance(llm, DoorLLM)
        llm._reply = None
        cast(Any, super()).step(conversation, on_event, on_token)
        if self._executor.failure:
            raise self._executor.failure
        if llm._reply and (note := episode.reply_without_call(llm._reply)):
            told = Message(role="user", content=[TextContent(text=note)])
            on_event(MessageEvent(source="environment", llm_message=told))
        episode.end_step()
        status = ConversationExecutionStatus
        conversation.state.execution_status = status.FINISHED if episode.ending else status.RUNNING

    def _get_action_event(  # type: ignore[override]
        self, tool_call: MessageToolCall, llm_response_id: str, on_event: Any, **_: Any
    ) -> ActionEvent:
        event = ActionEvent(
            thought=[],
            action=HarnessAction(tool=tool_call.name, arguments=tool_call.arguments),
            tool_name=HarnessTool.name,
            tool_call_id=tool_call.id,
            tool_call=tool_call,
            llm_response_id=llm_response_id,
        )
        on_event(event)
        return event


class SealedConversation(LocalConversation):
    def _ensure_agent_ready(self) -> None:
        """Skips the plugins, hooks and agents that the SDK would load from disk."""
        if not self._agent_ready:
            self.state._autosave_enabled = False  # the journal is our record
            self.agent.init_state(self.state, self._on_event)
            self._agent_ready = True


@cache
def _blank_llm() -> DoorLLM:
    return DoorLLM(model="openai/gpt-4o-mini")  # building one is slow; the name is never sent


def run_episode(episode: Episode, scratch: str) -> None:
    """`scratch` is an empty folder for the SDK, which would otherwise write to the home folder."""
    history = History.of(episode)
    llm = _blank_llm().model_copy()
    llm._episode, llm._history = episode, history
    agent = HarnessAgent(llm=llm, condenser=history, system_prompt=episode.system_prompt)
    agent._executor = EpisodeExecutor(episode)
    conversation: Any = SealedConversation(  # the SDK's tracing decorators hide its signatures
        agent,
        workspace=scratch,
        profile_store_dir=f"{scratch}/profiles",
        visualizer=None,
        stuck_detection=False,  # the episode decides when it ends
        max_iteration_per_run=10**9,
    )
    try:
        conversation.send_message(episode.request)
        conversation.run()
    except ConversationRunError as error:
        if not isinstance(error.original_exception, LLMContextWindowExceedError):
            raise error.original_exception from None
        episode.ending = "context_overflow"
    finally:
        conversation.close()
