"""Calls an agent's function in a new process, as a thread would share our keys."""

import json
import os
import re
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from harness_search.common.data import as_text
from harness_search.common.errors import BadInput
from harness_search.common.event_loop import resolve
from harness_search.task.inputs.tasks import TASK_PACKAGE, import_file

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__name__} import main; main(*sys.argv[2:])"
)
_MAIN_GUARD = re.compile(rb"""^if __name__ == ["']__main__["']""", re.MULTILINE)


def command_for(agent: Callable[..., Any], key_name: str) -> list[str]:
    """Its file is imported anew, so a client made there gets the rollout's address too."""
    module = sys.modules.get(getattr(agent, "__module__", ""))
    name = next((n for n, value in getattr(module, "__dict__", {}).items() if value is agent), None)
    file, problem = Path(getattr(module, "__file__", None) or ""), None
    if module is None or name is None or not file.is_file():
        problem = "define it at the top level of a Python file"
    elif module.__name__ == "__main__" and not _MAIN_GUARD.search(file.read_bytes()):
        problem = 'start the run under `if __name__ == "__main__":`'
    if problem or module is None:
        raise BadInput(
            f"the agent's function could read {key_name}, so it has to run in a process of its "
            f'own; {problem}, give a command as in agent=["python", "agent.py"], or unset the key'
        )
    return [
        sys.executable,
        "-c",
        _START,
        json.dumps(sys.path),
        module.__name__,
        str(file),
        str(name),
    ]


def main(module: str, file: str, name: str) -> None:
    request, sys.argv = sys.stdin.buffer.read().decode(), [file]
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as output:
        os.dup2(2, 1)  # what the function prints is not its answer
        is_script = module == "__main__" or module.startswith(TASK_PACKAGE)
        agent = getattr(import_file(Path(file)) if is_script else import_module(module), name)
        answer = resolve(
            agent(request, os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"])
        )
        output.write("" if answer is None else as_text(answer))
