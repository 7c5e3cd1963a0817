"""The fitted threshold, kept beside the harness that it was fitted for."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError

from harness_search.agents.loading import Place
from harness_search.common.data import Data, digest
from harness_search.common.errors import BadInput, describe
from harness_search.harness.schema import Harness
from harness_search.models.model import Model

FILE = "fallback.json"
_REMEDY = "repeat the `eval` that fitted it with this harness and these models, or delete the file"


class Fitted(Data):
    version: Literal[1] = 1
    """It changes with the way in which confidence is worked out."""
    harness: str
    model: str
    fallback: str
    settings: str
    threshold: float = Field(ge=0, le=1)

    @classmethod
    def of(cls, harness: Harness, model: Model, fallback: Model, threshold: float) -> Self:
        return cls(
            harness=harness.hash,
            model=model.name,
            fallback=fallback.name,
            settings=digest(model.settings, fallback.settings),
            threshold=threshold,
        )

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def save_beside(self, place: Place) -> str:
        """Returns a line for the user."""
        if folder := _folder(place):
            with suppress(OSError):
                self.save(folder)
                return f"Saved the threshold to {folder / FILE}"
        return f"No harness folder can hold the threshold; give --threshold {self.threshold}"


def _folder(place: Place) -> Path | None:
    if place is None or isinstance(place, Harness):
        return None
    return Path(place).parent if Path(place).is_file() else Path(place)


def threshold_for(
    place: Place, harness: Harness, model: Model | None, fallback: Model | None, given: float | None
) -> float:
    if given is not None and not (fallback and 0 <= given <= 1):
        raise BadInput("--threshold is a number from 0 to 1, and needs --fallback")
    if given is not None or model is None or fallback is None:
        return given or 0.0
    if not (folder := _folder(place)) or not (file := folder / FILE).is_file():
        return 0.0  # the fallback still takes what the small model cannot answer
    try:
        saved = Fitted.model_validate_json(file.read_bytes())
    except (ValidationError, OSError) as error:
        raise BadInput(f"cannot read {file} ({describe(error)}); {_REMEDY}") from error
    wanted = Fitted.of(harness, model, fallback, saved.threshold)
    if changed := [name for name, value in wanted if getattr(saved, name) != value]:
        raise BadInput(f"{file} was fitted for a different {' and '.join(changed)}; {_REMEDY}")
    return saved.threshold
