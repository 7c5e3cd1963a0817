"""A record that a search saves beside a harness, as JSON."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import ValidationError

from harness_search.common.data import Data
from harness_search.common.errors import BadInput, describe


class SideFile(Data):
    file_name: ClassVar[str]

    def save(self, folder: Path) -> None:
        text = self.model_dump_json(indent=2) + "\n"
        (folder / self.file_name).write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (file := folder / cls.file_name).is_file():
            return None
        try:
            return cls.model_validate_json(file.read_bytes())
        except (ValidationError, OSError) as error:
            raise BadInput(f"cannot read {file} ({describe(error)}); delete it") from error
