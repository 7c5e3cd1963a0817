"""What a harness was searched for. It is kept beside the harness, and tells a proxy which
requests the harness suits."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import PositiveInt

from harness_search.common.tool_names import FINISH
from harness_search.harness.side_file import SideFile

FILE = "searched_for.json"
SHARED_WORDS = 0.6
"""Two prompts are one agent's if each has this share of its words in the other."""


class SearchedFor(SideFile):
    file_name = FILE

    version: Literal[1] = 1
    system_prompts: tuple[str, ...]
    """The agent's own. The harness's prompt replaces the first: the task's instructions."""
    tools: tuple[str, ...] | None
    """The names of the agent's tools. None if the harness met all of a program's requests."""
    max_steps: PositiveInt | None = None
    """The task's."""

    def suits(self, prompts: Sequence[str], tools: Collection[str]) -> bool:
        """Whether a request is this agent's: it has the same tools, or some and a like prompt."""
        if self.tools is None:
            return True
        offered, own = set(tools) - {FINISH}, set(self.tools) - {FINISH}  # logs leave it out
        if offered and offered == own:
            return True
        if not offered <= own or (own and not offered):
            return False
        texts = {" ".join(prompts), *prompts}
        return any(is_alike(one, text) for one in self.system_prompts or [""] for text in texts)

    def replaced(self, prompts: Sequence[str]) -> tuple[str, ...]:
        """Those of a client's system messages that the harness's prompt stands in for.

        Any other prompt may hold a fact that the harness's lacks, such as a user's name.
        """
        words = self.system_prompts[0].split() if self.system_prompts else None
        if " ".join(prompts).split() == words:
            return tuple(prompts)
        return tuple(prompt for prompt in prompts if prompt.split() == words)


def is_alike(one: str, other: str) -> bool:
    """Or the other is the one with something added, such as the date."""
    first, second = (set(re.findall(r"[^\W\d]+", text.casefold())) for text in (one, other))
    is_extended = bool(first) and one.strip() in other
    return is_extended or len(first & second) >= SHARED_WORDS * max(len(first), len(second))
