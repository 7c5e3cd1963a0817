"""Who is on the other side of a turn: the agent that asks for steps, and its user."""

from dataclasses import dataclass, field

from harness_search.common.data import Json


@dataclass(frozen=True)
class Client:
    """What an agent that is not ours asks of a step, besides its messages and tools."""

    prompts: tuple[str, ...] = ()
    """The system messages with which its conversation opens."""
    replaced: tuple[str, ...] = ()
    """Those of them that a harness's prompt stands in for."""
    settings: Json = field(default_factory=dict)

    @property
    def tool_choice(self) -> object:
        return self.settings.get("tool_choice") or "auto"

    @property
    def chosen_tools(self) -> list[str]:
        """The tools that `tool_choice` names."""
        match self.tool_choice:
            case {"function": {"name": str(name)}}:
                return [name]
            case {"allowed_tools": {"tools": list(tools)}}:
                return [tool["function"]["name"] for tool in tools]
        return []

    @property
    def fixes_reply(self) -> bool:
        """Whether it has said what form the reply must have, which the harness may not change."""
        form = self.settings.get("response_format") or {"type": "text"}
        return form != {"type": "text"} or self.tool_choice != "auto"


@dataclass
class Conversation:
    client: Client | None = None
    """None for our own agents."""
    has_user: bool = False
    """Someone can answer a question."""
    last_said: str = ""
    """The assistant's last text since the user spoke."""
    question: str = ""
    """What the assistant said before the user's latest message."""
    reply: str = ""
    """The user's latest message."""
    needs_agreement: bool = False
    """A `confirm` hook has refused a call in this turn, so the model must be free to ask."""

    def begin_turn(self, request: str) -> None:
        self.question, self.reply = self.last_said, request
        self.last_said, self.needs_agreement = "", False
