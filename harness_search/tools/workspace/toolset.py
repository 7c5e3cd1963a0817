"""A shell and a file editor in the rollout's own folder."""

import inspect
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec
from harness_search.tools.workspace import sandbox
from harness_search.tools.workspace.editor import file_editor, regular_file
from harness_search.tools.workspace.sandbox import Ran, SandboxLimits
from harness_search.tools.workspace.sandbox_view import hide
from harness_search.tools.workspace.toolbox import Toolbox, think


class Workspace(Toolset):
    """The tools `terminal`, `file_editor` and `think`. The limits hold for each command."""

    returns_text = True

    def __init__(
        self,
        *,
        timeout_s: float = SandboxLimits.timeout_s,
        memory_mb: int = SandboxLimits.memory_mb,
        processes: int = SandboxLimits.processes,
        file_mb: int = SandboxLimits.file_mb,
        hidden: Sequence[str | Path] = (),
    ) -> None:
        self._limits = SandboxLimits(timeout_s, memory_mb, processes, file_mb)
        frame = inspect.currentframe()
        caller = frame.f_back.f_globals.get("__file__") if frame and frame.f_back else None
        for folder in [*hidden, *([Path(caller).parent] if caller else [])]:
            hide(folder)

    def specs(self) -> Sequence[ToolSpec]:
        sandbox.require()
        return _TOOLS.specs(side_effects=False)  # they reach only the rollout's own folder

    @contextmanager
    def connect(self, context: ToolContext) -> Iterator[Invoke]:
        with ExitStack() as opened:
            own = ToolContext(_Shell(self._limits, opened), context.workspace)
            yield partial(_TOOLS.call, own)

    @staticmethod
    def file(workspace: Path, path: str) -> Path:
        """The regular file that an agent means by "/workspace/x" or "x". Raises ToolError."""
        return regular_file(workspace, path)

    @staticmethod
    def run(
        workspace: Path,
        command: str,
        *,
        timeout_s: float = SandboxLimits.timeout_s,
        read_only: Mapping[str, Path] | None = None,
    ) -> Ran:
        """Run a command as isolated as the agent's, with the folder at /workspace.

        `read_only` shows it more files or folders, by their path inside.
        """
        return sandbox.run(workspace, command, SandboxLimits(timeout_s), read_only=read_only)


@dataclass
class _Shell:
    limits: SandboxLimits
    opened: ExitStack

    @cached_property
    def scratch(self) -> Path:
        """The rollout's /tmp, which lasts from one command to the next."""
        return Path(self.opened.enter_context(tempfile.TemporaryDirectory()))


def terminal(state: _Shell, workspace: Path, command: str) -> str:
    """Run a bash command in /workspace, with no network.

    Files last from one command to the next; variables, `cd` and background processes do not.
    """
    ran = sandbox.run(workspace, command, state.limits, scratch=state.scratch)
    ending = f"[stopped at {ran.stopped}]" if ran.stopped else f"[exit code {ran.exit_code}]"
    if ran.exit_code == 0:
        return ran.output or "(no output)"
    return f"{ran.output.rstrip()}\n{ending}".lstrip("\n")


_TOOLS = Toolbox(terminal, file_editor, think)
