import inspect
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Protocol

from pydantic import BaseModel

from harness_search.common.data import Json
from harness_search.common.errors import BadInput
from harness_search.common.tool_names import NAME_PATTERN, RESERVED_TOOLS
from harness_search.harness.schema import PARTS
from harness_search.task.case import Case
from harness_search.task.output import schema_of
from harness_search.task.score import Grader
from harness_search.task.simulated_user import SimulatedUser
from harness_search.tools.functions import FunctionTool
from harness_search.tools.toolset import Toolset, ToolSpec

AGENTS = ("built-in", "openhands")
HOW_TO_DECLARE = (
    "mark each with @hs.tool(side_effects=True) if it changes something real, "
    "or else with side_effects=False"
)


class CallTool(Protocol):
    def __call__(self, name: str, /, **arguments: Any) -> Any:
        """Return the tool's result, or raise ToolError."""


type Solution = Callable[[str, CallTool], object]
"""Solves a case from its input and the agent's tools, with no model. Returns the answer."""
type Program = Sequence[str] | Callable[..., Any]
"""The user's own agent: a command's words, or `agent(request, base_url, api_key)`."""
type User = Callable[[Case, Sequence[Json]], Any]
"""Gives the user's next message from the case and the conversation, or None to end it."""


def _defining_folder() -> Path:
    """The folder of the file that is calling `Task(...)`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "dataclasses"):
        frame = frame.f_back
    file = frame.f_globals.get("__file__") if frame else None
    return Path(file).resolve().parent if file else Path.cwd()


@dataclass(frozen=True, eq=False)
class Task:
    """A workflow: instructions, cases, tools and a grader."""

    instructions: str
    cases: Any
    """A path, `hf://...`, a list of dicts, a `datasets.Dataset`, or a function of a seed."""
    tools: Sequence[Callable[..., Any] | Toolset] = ()
    grade: Grader | None = None
    _: KW_ONLY
    setup: Callable[..., Any] | None = None
    """`setup(case)` or `setup(case, workspace)` returns or yields a rollout's state."""
    reference: Solution | None = None
    teacher: Any = None
    """Logs of an agent that does the workflow well: a path, or OpenAI-style message lists."""
    locked: Sequence[str] = ()
    """Parts of the harness that no edit may touch."""
    guidance: str = ""
    """For the meta-agent or an external proposer. The agent never sees it."""
    agent: str | Program = "built-in"
    """Who owns the loop and runs the tools: one of `AGENTS`, or the user's own program."""
    user: SimulatedUser | User | None = None
    """The other side of a conversation."""
    output: type[BaseModel] | None = None
    """The form of the answer."""
    max_steps: int = 100
    """Replies of the model in one turn."""
    max_turns: int = 30
    """Answers of the agent in a conversation with `user`."""
    timeout_s: float = 300.0
    """For one call of a tool, `setup` or the grader."""
    name: str = "task"
    case_seed: int = 0
    folder: Path = field(default_factory=_defining_folder)
    """Relative paths start here."""
    keeps_prompt: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("instructions", "guidance"):
            if not isinstance(getattr(self, name), str):
                raise BadInput(f"a task's {name} must be text")
        if not isinstance(self.tools, list | tuple):
            raise BadInput("a task's tools must be a list, as in tools=[find_order]")
        for name in ("grade", "setup", "reference"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise BadInput(f"a task's {name} must be a function")
        if unknown := set(self.locked) - set(PARTS):
            raise BadInput(f"cannot lock {sorted(unknown)}; the parts are {', '.join(PARTS)}")
        self._check_agent()
        self._check_user()
        if self.output is not None:
            schema_of(self.output)
        if self.max_steps < 1 or self.max_turns < 1 or self.timeout_s <= 0:
            raise BadInput("a task's max_steps, max_turns and timeout_s must be positive")

    def _check_user(self) -> None:
        if self.user is None:
            return
        if not (callable(self.user) or isinstance(self.user, SimulatedUser)):
            raise BadInput(
                "a task's user is hs.SimulatedUser(model), or a function user(case, messages)"
            )
        if self.has_program:
            raise BadInput(
                "a program gets one request, so it cannot talk to a task's user; "
                "drop `user`, or give the task its tools and leave out `agent`"
            )
        if self.output is not None:
            raise BadInput(
                "`output` would force its form on every message to the user; "
                "drop it, and have a tool take the result"
            )

    def _check_agent(self) -> None:
        agent = self.agent
        if isinstance(agent, str):
            if agent not in AGENTS:
                raise BadInput(
                    f"there is no agent {agent!r}: choose from {', '.join(AGENTS)}, or give a "
                    'command as a list, as in agent=["python", "agent.py"]'
                )
        elif not callable(agent):
            words = agent if isinstance(agent, list | tuple) else ()
            if not words or not all(isinstance(word, str | PathLike) for word in words):
                raise BadInput(
                    "a task's agent is a name, a function or a command's words, as in "
                    'agent=["python", "agent.py"]'
                )
            object.__setattr__(self, "agent", [str(word) for word in words])

    @property
    def has_program(self) -> bool:
        """The agent is the user's own, so its tools are unknown until it runs."""
        return not isinstance(self.agent, str)

    @cached_property
    def output_schema(self) -> Json | None:
        return None if self.output is None else schema_of(self.output)

    @property
    def uses_case_data(self) -> bool:
        """Its `setup` or its user can make different problems of one input."""
        return self.setup is not None or self.user is not None

    @cached_property
    def toolsets(self) -> tuple[Toolset, ...]:
        marked = (t if isinstance(t, Toolset) else FunctionTool(t) for t in self.tools)
        stateful = self.setup is not None
        return tuple(
            t.prepare(stateful=stateful) if isinstance(t, FunctionTool) else t for t in marked
        )

    def require_declared(self) -> None:
        """Refuse a measurement that would really make a write.

        Tasks of 0.1.0 mark only their writes, so their other functions run. Where some function is
        declared harmless, one with no mark has been forgotten.
        """
        for toolset in self.toolsets:
            toolset.require_declared()
        specs = [spec for t in self.toolsets if isinstance(t, FunctionTool) for spec in t.specs()]
        forgotten = [spec.name for spec in specs if spec.side_effects is None]
        if forgotten and any(spec.is_harmless for spec in specs) and not self.has_program:
            raise BadInput(
                "the task declares some of its tools and not these, which would really run: "
                f"{', '.join(forgotten)}; {HOW_TO_DECLARE}"
            )

    @cached_property
    def specs(self) -> dict[str, ToolSpec]:
        specs = [spec for toolset in self.toolsets for spec in toolset.specs()]
        for name, count in Counter(spec.name for spec in specs).items():
            if count > 1:
                raise BadInput(f"{count} tools are called {name!r}; rename all but one")
            if name in RESERVED_TOOLS:
                raise BadInput(f"the tool name {name!r} is the runtime's own; rename the tool")
            if not re.fullmatch(NAME_PATTERN, name):
                raise BadInput(f"rename the tool {name!r}: use up to 64 letters, digits, _ and -")
        return {spec.name: spec for spec in specs}


class TaskKeepingPrompt(Task):
    """A harness's prompt is added to that of its log or program, and does not replace it."""

    keeps_prompt = True

    @classmethod
    def of(cls, task: Task) -> Task:
        return cls(**{one.name: getattr(task, one.name) for one in fields(Task)})
