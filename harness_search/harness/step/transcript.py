"""What the model and its sub-agents have done and used in one turn."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.harness.step.agent_tools import Made
from harness_search.harness.step.hooks import trim
from harness_search.harness.trajectory import Event, Route
from harness_search.models.exchange import Reply
from harness_search.models.usage import Usage


@dataclass
class Transcript:
    events: list[Event] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    step_usage: Usage = field(default_factory=Usage)
    """The part of it since the agent's last step."""
    repairs: Counter[str] = field(default_factory=Counter)
    secrets: list[str] = field(default_factory=secrets_in_environment)
    on_print: Callable[[str], None] = lambda _: None
    """Is given what generated code prints."""

    def count(self, reply: Reply) -> Reply:
        self.usage += reply.usage
        self.step_usage += reply.usage
        self.repairs.update(reply.repairs)
        return reply

    def without_keys(self, text: str) -> str:
        return redact(text, self.secrets)


def count_calls(made: Sequence[Made]) -> str:
    """The calls that generated code made, in a line."""
    counts = Counter(call.name for call, _ in made)
    text = "called " + ", ".join(f"{name} x{count}" for name, count in counts.items())
    if failed := [f"{call.name}: {result.reason}" for call, result in made if result.is_error]:
        text += f"; {len(failed)} failed, first {failed[0]}"
    return trim(text, 2000)
