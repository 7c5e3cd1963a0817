"""One rollout on a stock SDK conversation, with the task's tools as SDK tools.

The SDK rewrites calls by their names: the arguments `summary` and `security_risk`, and the tool
`file_editor`. So it gets each tool under a prefix, and arguments and results as JSON text. The
model sees neither.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from openhands.sdk import Action, Agent, LocalConversation, Message, Observation, ToolDefinition
from openhands.sdk.conversation.exceptions import ConversationRunError
from openhands.sdk.io import InMemoryFileStore
from openhands.sdk.plugin import PluginSource, load_available_plugins
from openhands.sdk.tool import ToolExecutor

from harness_search.agents.builtin import run_tool
from harness_search.agents.conversation import first_messages, hold_conversation
from harness_search.agents.openhands.llm import HarnessedLLM, SdkTools, chat_message, texts
from harness_search.common.data import Json
from harness_search.harness.step.agent_tools import ToolCall, ToolResult
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.step.messages import read_call, result_message
from harness_search.harness.trajectory import Trajectory
from harness_search.models.exchange import tool_call
from harness_search.task.session import Session

_PREFIX = "task_"


class HarnessSearchAction(Action):
    arguments: str


class HarnessSearchObservation(Observation):
    """Its text is a ToolResult as JSON."""


class HarnessSearchTool(ToolDefinition[HarnessSearchAction, HarnessSearchObservation]):
    """One class stands for every tool, since the SDK finds classes by name, process-wide."""

    tool_name: str

    @property
    def name(self) -> str:  # type: ignore[override]
        return _PREFIX + self.tool_name

    @classmethod
    def create(cls, name: str, run: Callable[[ToolCall], ToolResult]) -> Sequence[Self]:
        executor = _Executor(name, run)
        return [
            cls(tool_name=name, description="", action_type=HarnessSearchAction, executor=executor)
        ]


class _Executor(ToolExecutor[HarnessSearchAction, HarnessSearchObservation]):
    def __init__(self, name: str, run: Callable[[ToolCall], ToolResult]) -> None:
        self._name, self._run = name, run

    def __call__(
        self, action: HarnessSearchAction, conversation: Any = None
    ) -> HarnessSearchObservation:
        result = self._run(ToolCall(self._name, json.loads(action.arguments)))
        return HarnessSearchObservation.from_text(json.dumps(asdict(result)))


class TaskAgent:
    def __init__(self, model: HarnessedModel, session: Session) -> None:
        self._model, self._session = model, session
        self._trajectory: Trajectory | None = None
        self._failure: BaseException | None = None

    def run(self) -> Trajectory:
        llm = _blank_llm().model_copy(update={"respond": self._respond})
        agent = Agent(llm=llm, system_prompt="Set by the harness.", include_default_tools=[])
        # Not the rollout's workspace: the SDK would load plugins from it, and write to it.
        with (
            tempfile.TemporaryDirectory(prefix="harness-search-") as folder,
            closing(_conversation(agent, Path(folder))) as conversation,
        ):
            conversation.send_message(json.dumps(self._session.case.input))
            for name in self._session.task.specs:  # on the agent, not in the shared registry
                conversation.agent.add_runtime_tools(HarnessSearchTool.create(name, self._run_tool))
            return hold_conversation(self._session, partial(self._take_turn, conversation))

    def _take_turn(self, conversation: Any, said: str | None) -> Trajectory:
        self._trajectory = None
        if said is not None:
            conversation.send_message(json.dumps(said))
        try:
            conversation.run()
        except ConversationRunError as error:
            self._failure = error.original_exception
        if self._failure:
            raise self._failure
        assert self._trajectory is not None
        return self._trajectory

    def _respond(self, messages: list[Message], _tools: SdkTools | None) -> Json:
        if self._failure:
            raise self._failure
        task = self._session.task
        # The SDK's first two messages stand for the instructions and the case's opening.
        chat = [*first_messages(self._session), *map(_from_sdk, messages[2:])]
        while (step := self._model.step(chat, task.specs)).trajectory is None:
            calls = {call["id"]: read_call(call) for call in step.message["tool_calls"]}
            if not any(call.is_internal for call in calls.values()):
                return step.message | {"tool_calls": list(map(_to_sdk, calls, calls.values()))}
            # Generated code may make thousands, and each SDK step reads the whole history.
            chat.append(step.message)
            for call_id, call in calls.items():
                chat.append(result_message(call_id, run_tool(self._session, call)))
        self._trajectory = step.trajectory
        return {"content": json.dumps(step.trajectory.answer)}  # never empty, which would not end

    def _run_tool(self, call: ToolCall) -> ToolResult:
        """The SDK would show an outage to the model as a tool's error, and go on."""
        if self._failure is None:
            try:
                return run_tool(self._session, call)
            except Exception as error:
                self._failure = error
        return ToolResult.error(self._failure)


@cache
def _blank_llm() -> HarnessedLLM:
    """Copying one is far quicker than building one."""
    return HarnessedLLM.of(lambda *_: {})


def _conversation(agent: Agent, folder: Path) -> Any:
    """What `Conversation(...)` makes, which has no way to keep profiles out of the home folder."""
    return LocalConversation(
        agent,
        workspace=folder,
        plugins=_empty_plugins(folder),
        profile_store_dir=folder / "profiles",
        file_store=InMemoryFileStore(),  # as by default, but without a warning
        visualizer=None,
        stuck_detection=False,  # the step decides when a turn ends
        max_iteration_per_run=sys.maxsize,
    )


def _empty_plugins(folder: Path) -> list[PluginSource]:
    """The SDK loads the home folder's plugins and runs their hooks, unless it is given plugins of
    the same names."""
    sources = []
    found = load_available_plugins(folder, include_user=True, include_project=True)
    for number, name in enumerate(found):
        plugin = folder / f"plugin-{number}"
        (plugin / ".plugin").mkdir(parents=True)
        (plugin / ".plugin/plugin.json").write_text(json.dumps({"name": name}))
        sources.append(PluginSource(source=str(plugin)))
    return sources


def _to_sdk(call_id: str, call: ToolCall) -> Json:
    arguments = json.dumps({"arguments": json.dumps(call.arguments)})
    return tool_call(call_id, _PREFIX + call.name, arguments)


def _from_sdk(message: Message) -> Json:
    if message.role != "tool" and not message.tool_calls:
        return {"role": message.role, "content": json.loads(texts(message)[0])}
    if message.tool_call_id:
        return result_message(message.tool_call_id, ToolResult(**json.loads(texts(message)[0])))
    chat = chat_message(message)
    for function in (call["function"] for call in chat["tool_calls"]):
        function["name"] = function["name"].removeprefix(_PREFIX)
        function["arguments"] = json.loads(function["arguments"])["arguments"]
    return chat
