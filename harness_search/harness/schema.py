"""A harness is data. Its schema is the search space."""

import re
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from harness_search.common.data import Data, Json, digest
from harness_search.common.errors import BadInput, describe
from harness_search.common.json_schema import check_schema
from harness_search.common.tool_names import NAME_PATTERN, RESERVED_TOOLS
from harness_search.harness import folder as harness_folder
from harness_search.harness.bank import Bank
from harness_search.harness.code import source as code
from harness_search.harness.examples import Example as Example
from harness_search.harness.examples import ExampleCall as ExampleCall
from harness_search.harness.fitted_settings import Arguments, Router, Similar
from harness_search.harness.hooks import CheckArgument, Hook
from harness_search.harness.train_words import TrainWords
from harness_search.tools.toolset import ToolSpec

TOOL_FIELDS = ("tool", "tools", "after", "called_all", "called_any")
"""The fields in which a hook names tools."""

FITTED_PARTS = ("similar", "router", "arguments")

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Skill(Data):
    """Knowledge that the model is given always, on a keyword, or when it asks."""

    text: Text
    when: Literal["always", "keyword", "on_demand"] = "always"
    keywords: tuple[Text, ...] = ()
    """Looked for at the start of words, in the request and in tool results."""
    description: str = ""
    """Tells the model when to read an on-demand skill."""

    @model_validator(mode="after")
    def _can_fire(self) -> Self:
        if (self.when == "keyword") != bool(self.keywords):
            raise ValueError("`when: keyword` and `keywords` go together")
        return self

    def fires_on(self, text: str) -> bool:
        keywords = self.keywords
        if text.isascii():  # a plain search is far quicker, and rules out most
            lower = text.lower()
            keywords = tuple(k for k in keywords if k.lower() in lower or not k.isascii())
        patterns = (rf"(?<!\w){re.escape(k)}" if k[0].isascii() else re.escape(k) for k in keywords)
        return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


class Stage(Data):
    """Only `tools` are offered until one of `until` succeeds; then the next stage begins."""

    tools: tuple[str, ...] = Field(min_length=1)
    """List `finish` to let the model stop here."""
    until: tuple[str, ...] = ()
    """Empty for a stage that never ends."""


class Tools(Data):
    allow: tuple[str, ...] | None = None
    """The task's tools and the generated ones that are offered; all by default."""
    stages: tuple[Stage, ...] = ()
    descriptions: dict[str, str] = {}


class Condenser(Data):
    """Once the history passes `max_steps`, drop or summarise all but the last `keep_steps`."""

    kind: Literal["window", "summary"]
    max_steps: int = Field(ge=2)
    keep_steps: int = Field(ge=1)

    @model_validator(mode="after")
    def _shrinks(self) -> Self:
        if self.keep_steps >= self.max_steps:
            raise ValueError("keep_steps must be less than max_steps")
        return self


class Subagent(Data):
    """A tool that hands a request to the same model in a fresh context."""

    description: Text
    prompt: Text
    tools: tuple[str, ...] = ()
    max_steps: int = Field(default=20, ge=1)


class Decoding(Data):
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    require_tool_call: bool = False
    answer_choices: tuple[str, ...] = ()
    answer_schema: Json | None = None
    """A JSON schema for the answer. `answer_choices` takes precedence."""

    _valid_schema = field_validator("answer_schema")(check_schema)

    @property
    def answer_constraint(self) -> Json | None:
        if self.answer_choices:
            return {"type": "string", "enum": list(self.answer_choices)}
        return self.answer_schema


class Code(Data):
    """The Python source of generated tools and hooks, by name. See `code/source.py`."""

    tools: dict[Name, Text] = {}
    hooks: dict[Name, Text] = {}

    @field_validator("tools", "hooks")
    @classmethod
    def _well_formed(cls, sources: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        for name, source in sources.items():
            try:
                if info.field_name == "tools":
                    code.tool_spec(name, source)
                else:
                    code.hook_functions(source)
            except ValueError as error:
                raise ValueError(f"{info.field_name}/{name}.py: {error}") from error
        return sources

    @property
    def specs(self) -> dict[str, ToolSpec]:
        return {name: code.tool_spec(name, source) for name, source in sorted(self.tools.items())}

    @property
    def files(self) -> dict[str, str]:
        kinds = {"tools": self.tools, "hooks": self.hooks}
        return {
            f"{k}/{name}.py": text for k, files in kinds.items() for name, text in files.items()
        }


class Harness(Data):
    """Everything around the model. The empty one has the task's instructions and all its tools."""

    prompt: Text | None = None
    """Replaces the task's instructions."""
    rules: tuple[Text, ...] = ()
    plan: tuple[Text, ...] = ()
    examples: tuple[Example, ...] = ()
    nearest_examples: int | None = Field(default=None, ge=1)
    """Show only this many examples: those whose input is most like the request."""
    skills: dict[Name, Skill] = {}
    tools: Tools = Tools()
    hooks: dict[Name, Hook] = {}
    condenser: Condenser | None = None
    subagents: dict[Name, Subagent] = {}
    decoding: Decoding = Decoding()
    code: Code = Code()
    bank: Bank | None = None
    """The solved steps that `similar`, `router` and `arguments` learn from."""
    bank_examples: tuple[Example, ...] = Field(default=(), exclude_if=lambda written: not written)
    """Written by a proposer. The search moves them into the bank."""
    similar: Similar | None = None
    router: Router | None = None
    arguments: Arguments | None = None
    train_words: SkipJsonSchema[TrainWords | None] = Field(default=None, exclude=True, repr=False)
    """Tells requests that it was not made for. Neither its hash nor `==` looks at this."""

    def __eq__(self, other: object) -> bool:
        ignored = {"train_words": None}
        return isinstance(other, Harness) and vars(self) | ignored == vars(other) | ignored

    def with_train_words(self, words: TrainWords | None) -> Self:
        return self.model_copy(update={"train_words": words})

    @property
    def needs_bank(self) -> bool:
        return bool(self.similar or self.router or self.arguments)

    @property
    def acts_on_answer(self) -> bool:
        """The model's answer is a decision, and code gives the final one."""
        return any("after_answer" in code.hook_functions(one) for one in self.code.hooks.values())

    @property
    def format_version(self) -> int:
        """The lowest that can hold it."""
        asks_model = any(map(code.asks_model, self.code.files.values()))
        return 2 if self.needs_bank or self.bank or asks_model or self.acts_on_answer else 1

    @property
    def hash(self) -> str:
        return digest(self.content())[:16]

    def content(self) -> Json:
        """What differs from the empty harness, so that a new field changes no hash.

        A bank's hash stands for the bank.
        """
        content = self.model_dump(mode="json", exclude_defaults=True, exclude={"bank"})
        for name, hook in self.hooks.items():
            content["hooks"][name] = {"kind": hook.kind} | content["hooks"][name]
        return content | ({"bank": self.bank.hash} if self.bank else {})

    def files(self) -> dict[str, str]:
        """The text of each file of its folder."""
        return harness_folder.render(self.content(), self.format_version, self.bank)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a harness folder, or its `harness.yaml`."""
        try:
            harness = cls.model_validate(harness_folder.read(place := Path(path)))
        except ValidationError as error:
            raise BadInput(f"fix the harness {path}: {describe(error)}") from error
        return harness.with_train_words(TrainWords.load(place.parent if place.is_file() else place))

    def save(self, path: str | PathLike[str]) -> None:
        harness_folder.write(Path(path), self.files())
        self.save_train_words(Path(path))

    def save_train_words(self, folder: Path) -> None:
        """Those of a harness that was there before would flag the wrong requests."""
        if self.train_words:
            self.train_words.save(folder)
        else:
            (folder / TrainWords.file_name).unlink(missing_ok=True)

    def diff(self, before: "Harness") -> str:
        return harness_folder.diff(before._for_diff(), self._for_diff())

    def _for_diff(self) -> dict[str, str]:
        content = self.content() | ({"bank": str(self.bank)} if self.bank else {})
        return harness_folder.render(content, self.format_version)

    def check_bank(self) -> None:
        """Raise BadInput if a fitted part has nothing to learn from. Only a search adds a bank."""
        if self.bank_examples:
            raise BadInput(
                "the harness has `bank_examples`, which only a search reads; run `search "
                f"--harness` on it, or move them to {harness_folder.STEPS}"
            )
        if self.needs_bank and not (self.bank and self.bank.steps):
            part = next(part for part in FITTED_PARTS if getattr(self, part))
            raise BadInput(
                f"the harness has `{part}` but no solved steps to fit it on; put its "
                f"{harness_folder.STEPS} beside {harness_folder.INDEX}, run `search --harness` "
                f"on it to make one, or remove `{part}`"
            )

    def check_tools(self, known: Mapping[str, ToolSpec]) -> None:
        """Raise BadInput unless each tool that it names, and argument that it guards, exists."""
        if taken := self.code.tools.keys() & {*known, *RESERVED_TOOLS, code.CALL_TOOL}:
            raise BadInput(f"rename the generated tool {min(taken)!r}: a tool has that name")
        if taken := self.subagents.keys() & {*known, *RESERVED_TOOLS, *self.code.tools}:
            raise BadInput(f"rename the sub-agent {min(taken)!r}: a tool has that name")
        for where, names in self.tool_names():
            own = [] if where in self.code.files else list(self.code.tools)
            if where not in self.code.files and not where.startswith("subagents"):
                own += [*self.subagents, *RESERVED_TOOLS]
            if unknown := set(names) - {*known, *own}:
                raise BadInput(
                    f"the harness's {where} names {min(unknown)!r}, which is not a tool of the "
                    f"task; choose from: {', '.join(sorted({*known, *own})) or '(it has none)'}"
                )
        for name, hook in self.hooks.items():
            if isinstance(hook, CheckArgument) and (
                spec := {**known, **self.code.specs}.get(hook.tool)
            ):
                fields = spec.parameters.get("properties", {})
                if fields and hook.argument not in fields:  # the guard would never fire
                    raise BadInput(
                        f"the harness's hooks.{name} checks {hook.argument!r}, which {hook.tool} "
                        f"does not take; choose from: {', '.join(fields)}"
                    )

    def tool_names(self) -> Iterator[tuple[str, Collection[str]]]:
        yield "tools.allow", self.tools.allow or ()
        yield "tools.descriptions", self.tools.descriptions
        yield "examples", [call.name for example in self.examples for call in example.calls]
        for file, source in self.code.files.items():
            yield file, code.called_tools(source)
        for stage in self.tools.stages:
            yield "tools.stages", stage.tools + stage.until
        for name, subagent in self.subagents.items():
            yield f"subagents.{name}", subagent.tools
        for name, hook in self.hooks.items():
            for field in TOOL_FIELDS:
                value = getattr(hook, field, ())
                yield f"hooks.{name}", [value] if isinstance(value, str) else value


_NO_PARTS = "nearest_examples", "bank", "bank_examples", "train_words"
PARTS = tuple(part for part in Harness.model_fields if part not in _NO_PARTS)
"""What a task can lock."""
_AREAS = {part: {part} for part in PARTS} | {
    "prompt": {"prompt", "rules", "plan"},
    "examples": {"examples", "similar"},
    "similar": {"examples", "similar"},
    "tools": {"tools", "code"},
    "hooks": {"hooks", "code"},
    "code": {"code", "tools", "hooks"},
}


def parts_outside(only: Collection[str]) -> set[str]:
    """What to lock, so that a search changes only these."""
    if not only or not set(only) <= _AREAS.keys():
        raise BadInput(f"--only cannot be {','.join(only)!r}; choose from {', '.join(_AREAS)}")
    return set(PARTS).difference(*(_AREAS[name] for name in only))
