"""What a harness was searched for. It is kept beside the harness, and tells a proxy which
requests the harness suits."""

from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from harness_search.common.data import Data
from harness_search.common.errors import BadInput, describe

FILE = "searched_for.json"


class SearchedFor(Data):
    version: Literal[1] = 1
    system_prompts: tuple[str, ...]
    """The agent's own, which the harness's prompt replaces."""
    tools: tuple[str, ...]
    """The names of the agent's tools."""

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (file := folder / FILE).is_file():
            return None
        try:
            return cls.model_validate_json(file.read_bytes())
        except (ValidationError, OSError) as error:
            raise BadInput(f"cannot read {file} ({describe(error)}); delete it") from error
