"""An experiment's file: what to search and measure, and which tables to make of it."""

import re
import tomllib
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from harness_search.common.data import Data, Json, digest
from harness_search.common.errors import BadInput, describe
from harness_search.common.paths import BUNDLED
from harness_search.common.spelling import near_miss
from harness_search.common.statistics import DEFAULT_MARGIN
from harness_search.harness.schema import parts_outside
from harness_search.task.case import Split

VERSION = 1
MAX_FILE_BYTES = 100_000

type TableName = Literal[
    "main",
    "diversity",
    "ability",
    "edits",
    "ablation",
    "held-out",
    "transfer",
    "variants",
    "controls",
]
type FolderName = Annotated[str, Field(pattern=r"^\w[\w.-]{0,63}$")]
type Count = Annotated[int, Field(ge=1, strict=True)]
type Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def folder_name(name: str) -> str:
    """The end of a model's name or a task's path, as the name of a folder."""
    return re.sub(r"[^\w.-]+", "-", name.rstrip("/").rpartition("/")[2]).strip(".-")[:64] or "_"


class Section(Data):
    """A table of the file, which says what to do about a key that it does not have."""

    place: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise BadInput(f"there is no key `{key}` {cls.place}; {cls._remedy(key)}")
        return given

    @classmethod
    def _remedy(cls, key: str) -> str:
        for section in (ExperimentPlan, SearchSettings, TaskEntry, Variant):
            if key in section.model_fields:
                return f"put it {section.place}"
        if meant := near_miss(key, cls.model_fields):
            return f"did you mean `{meant}`?"
        return f"the keys are {', '.join(cls.model_fields)}"


class TaskEntry(Section):
    place = "in an entry of `tasks`"

    task: str
    """A bundled name, or a path from the experiment's file."""
    name: FolderName | None = None
    instructions: str | None = None
    case_seed: int | None = None
    agent: str | None = None
    options: Json = {}

    @property
    def keywords(self) -> Json:
        """Of `load_task`."""
        given = self.model_dump(include={"instructions", "case_seed", "agent"}, exclude_none=True)
        return self.options | given

    @property
    def label(self) -> str:
        return self.name or folder_name(self.task.removesuffix("/task.py").removesuffix(".py"))


class SearchSettings(Section):
    """Keywords of `optimize`. The limits are for one search, without its test."""

    place = "under `search`"

    strategy: Literal["racing", "pareto"] = "racing"
    proposer: Literal["meta", "miner", "settings"] | None = None
    only: tuple[str, ...] | None = None
    budget_usd: Dollars = 20.0
    max_rollouts: Count | None = None
    embedding_model: str | None = None
    diagnosis_model: str | None = None
    keep_ties: bool = False

    @field_validator("only")
    @classmethod
    def _known_parts(cls, only: tuple[str, ...]) -> tuple[str, ...]:
        parts_outside(only)
        return only


class Variant(SearchSettings):
    """A search that differs from the main one in the fields that are given."""

    place = "in a variant"

    train: Count | None = None

    @property
    def hash(self) -> str:
        """Stored searches hold it, so a key that 0.1.0 lacked counts only if it is given."""
        unused = {"embedding_model", "diagnosis_model", "keep_ties"} - self.model_fields_set
        return digest(self.model_dump(exclude=unused))


class ExperimentPlan(Section):
    place = "at the top of the file"

    version: Literal[1]
    title: str
    tasks: tuple[TaskEntry, ...] = Field(min_length=1)
    models: tuple[str, ...] = Field(min_length=1)
    baseline: str
    meta_model: str | None = None
    agent: str | None = None
    """None leaves each task its own."""
    tables: tuple[TableName, ...] = Field(default=("main",), min_length=1)
    searches: Count = Field(default=1, le=100)
    trials: Count = Field(default=1, le=100)
    cases: dict[Split, Count] = {}
    """At most so many of each split."""
    margin: float = Field(default=DEFAULT_MARGIN, gt=0, lt=1)
    """How far below the baseline a harness may be and still close the gap."""
    budget_usd: Dollars | None = None
    search: SearchSettings = SearchSettings()
    variants: dict[FolderName, Variant] = {}
    ability: dict[str, float] = {}
    """By model, an index from outside the experiment."""
    tokens_per_rollout: tuple[Count, Count] | None = None
    """Input and output, for the estimate alone."""

    @field_validator("tasks", mode="before")
    @classmethod
    def _bare_names(cls, tasks: object) -> object:
        if isinstance(tasks, list):
            return [{"task": task} if isinstance(task, str) else task for task in tasks]
        return tasks

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        models = map(folder_name, (*self.models, self.baseline))
        for names in ([task.label for task in self.tasks], models):
            ((name, count),) = Counter(name.casefold() for name in names).most_common(1)
            if count > 1:
                raise ValueError(f"{count} entries would share the folder {name!r}; rename one")
        if unknown := self.ability.keys() - set(self.models):
            raise ValueError(f"`ability` names {min(unknown)!r}; add it to `models`")
        if bool(self.variants) != ("variants" in self.tables):
            raise ValueError("give both [variants.NAME] and the table `variants`, or neither")
        if "transfer" in self.tables and len(self.models) < 2:
            raise ValueError("the table `transfer` needs two models; add one")
        proposers = {one.proposer for one in (self.search, *self.variants.values())}
        if "meta" in proposers and self.meta_model is None:
            raise ValueError("the meta proposer needs a frontier model; give `meta_model`")
        return self

    @property
    def every_search(self) -> list[Variant]:
        return [self.settings(variant) for variant in (None, *self.variants)]

    def settings(self, variant: str | None) -> Variant:
        changes = self.variants[variant].model_dump(exclude_unset=True) if variant else {}
        return Variant(**self.search.model_dump(exclude_unset=True) | changes)


def bundled_experiments() -> dict[str, Path]:
    files = BUNDLED.glob("experiments/*.toml")
    return dict(sorted((file.stem, file) for file in files if file.stem != "models"))


def find_plan(source: str | PathLike[str]) -> Path:
    if Path(source).is_file():
        return Path(source).resolve()
    if file := bundled_experiments().get(str(source)):
        return file
    raise BadInput(
        f"there is no file {source}; name a TOML file or a bundled experiment "
        f"({', '.join(bundled_experiments())})"
    )


def read_plan(file: Path) -> ExperimentPlan:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"it is over the limit of {MAX_FILE_BYTES:,} bytes")
        content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        if content.get("version") != VERSION:
            raise BadInput(f"this harness-search reads files that begin `version = {VERSION}`")
        return ExperimentPlan.model_validate(content)
    except (OSError, ValueError, RecursionError, BadInput) as error:
        raise BadInput(f"fix {file}: {describe(error)}") from error
