"""What a turn shares with its sub-agents and its generated code."""

from dataclasses import dataclass, field
from pathlib import Path

from harness_search.common.data import Json
from harness_search.harness.step.agent_tools import AgentTools
from harness_search.harness.step.conversation import Conversation
from harness_search.harness.step.current_model import CurrentModel
from harness_search.harness.step.questions import Asked
from harness_search.harness.step.transcript import Transcript


@dataclass(frozen=True)
class TurnContext:
    request: str
    """The user's message, as generated code is given it."""
    model: CurrentModel
    agent_tools: AgentTools
    transcript: Transcript
    workspace: Path | None
    """The folder that generated code may use."""
    conversation: Conversation = field(default_factory=Conversation)
    asked: Asked = field(default_factory=Asked)
    output_schema: Json | None = None
    """The form that the task demands of the final answer."""
