"""An edit is a list of typed operations.

Every operation applies to any harness, so a strategy can combine edits or leave one out.
"""

from collections.abc import Collection, Iterable
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from harness_search.common.data import Data, Json
from harness_search.harness.fitted_settings import Arguments, Router, Similar
from harness_search.harness.hooks import Hook, Tagged
from harness_search.harness.schema import (
    Code,
    Condenser,
    Decoding,
    Example,
    Harness,
    Name,
    Skill,
    Stage,
    Subagent,
    Text,
)

FailureClass = Literal["tool_use", "instruction_following", "knowledge", "long_context", "planning"]
type Candidate = tuple[int, ...]
"""A harness: the numbers of the edits that are applied, in this order, to the starting one."""


class _Operation(Tagged):
    part: ClassVar[str]

    @property
    def parts(self) -> set[str]:
        """A lock on any of these forbids it."""
        return {self.part}

    def changed(self, old: Any) -> Any:
        """The new value of the harness's part."""
        raise NotImplementedError

    def apply(self, harness: Harness) -> Harness:
        return harness.model_copy(update={self.part: self.changed(getattr(harness, self.part))})


def _with(entries: Json, name: str, value: object) -> Json:
    """Sorted, so that harnesses with one hash also send one request."""
    return {k: v for k, v in sorted((entries | {name: value}).items()) if v is not None}


class SetPrompt(_Operation):
    """Replace the system prompt; null restores the task's instructions."""

    part = "prompt"
    op: Literal["set_prompt"] = "set_prompt"
    text: Text | None

    def changed(self, old: Any) -> Any:
        return self.text


class ChangeRules(_Operation):
    """Add or remove short rules, which are listed after the system prompt."""

    part = "rules"
    op: Literal["change_rules"] = "change_rules"
    add: tuple[Text, ...] = ()
    remove: tuple[str, ...] = ()

    def changed(self, old: Any) -> Any:
        return tuple(rule for rule in dict.fromkeys(old + self.add) if rule not in self.remove)


class SetPlan(_Operation):
    """Replace the numbered plan."""

    part = "plan"
    op: Literal["set_plan"] = "set_plan"
    steps: tuple[Text, ...]

    def changed(self, old: Any) -> Any:
        return self.steps


class SetExamples(_Operation):
    """Replace the worked examples, or with `keep` add to them."""

    part = "examples"
    op: Literal["set_examples"] = "set_examples"
    examples: tuple[Example, ...]
    keep: bool = False
    nearest: int | None = Field(default=None, ge=1)
    """Show only this many: those whose input is most like the request."""

    def changed(self, old: Any) -> Any:
        kept = old if self.keep else ()
        return kept + tuple(example for example in self.examples if example not in kept)

    def apply(self, harness: Harness) -> Harness:
        nearest = self.nearest or (harness.nearest_examples if self.keep else None)
        return super().apply(harness).model_copy(update={"nearest_examples": nearest})


class SetSkill(_Operation):
    """Add or replace a skill; null removes it."""

    part = "skills"
    op: Literal["set_skill"] = "set_skill"
    name: Name
    skill: Skill | None

    def changed(self, old: Any) -> Any:
        return _with(old, self.name, self.skill)


class FilterTools(_Operation):
    """Offer only these tools, the task's or generated; null offers all."""

    part = "tools"
    op: Literal["filter_tools"] = "filter_tools"
    allow: tuple[str, ...] | None

    def changed(self, old: Any) -> Any:
        return old.model_copy(update={"allow": self.allow})


class StageTools(_Operation):
    """Offer different tools at different steps."""

    part = "tools"
    op: Literal["stage_tools"] = "stage_tools"
    stages: tuple[Stage, ...]

    def changed(self, old: Any) -> Any:
        return old.model_copy(update={"stages": self.stages})


class DescribeTool(_Operation):
    """Rewrite a tool's description; null restores it."""

    part = "tools"
    op: Literal["describe_tool"] = "describe_tool"
    tool: str
    description: str | None

    def changed(self, old: Any) -> Any:
        descriptions = _with(old.descriptions, self.tool, self.description)
        return old.model_copy(update={"descriptions": descriptions})


class SetHook(_Operation):
    """Add or replace a hook; null removes it."""

    part = "hooks"
    op: Literal["set_hook"] = "set_hook"
    name: Name
    hook: Hook | None

    def changed(self, old: Any) -> Any:
        return _with(old, self.name, self.hook)


class SetCondenser(_Operation):
    """Set how a long history is shortened; null keeps it whole."""

    part = "condenser"
    op: Literal["set_condenser"] = "set_condenser"
    condenser: Condenser | None

    def changed(self, old: Any) -> Any:
        return self.condenser


class SetSubagent(_Operation):
    """Add or replace a sub-agent; null removes it."""

    part = "subagents"
    op: Literal["set_subagent"] = "set_subagent"
    name: Name
    subagent: Subagent | None

    def changed(self, old: Any) -> Any:
        return _with(old, self.name, self.subagent)


class SetDecoding(_Operation):
    """Change the decoding settings that are given, and leave the others."""

    part = "decoding"
    op: Literal["set_decoding"] = "set_decoding"
    decoding: Decoding = Decoding()
    reset: tuple[str, ...] = ()
    """Settings to put back to their defaults."""

    def changed(self, old: Any) -> Any:
        kept = old.model_dump(exclude=set(self.reset))
        return Decoding(**kept | self.decoding.model_dump(exclude_defaults=True))


class SetSimilar(_Operation):
    """At each step, show the solved train steps that are nearest in meaning; null shows none."""

    part = "similar"
    op: Literal["set_similar"] = "set_similar"
    similar: Similar | None

    @property
    def parts(self) -> set[str]:
        return {self.part, "examples"}

    def changed(self, old: Any) -> Any:
        return self.similar


class SetRouter(_Operation):
    """Have a classifier, fitted on the solved train cases, choose labels and tools."""

    part = "router"
    op: Literal["set_router"] = "set_router"
    router: Router | None

    def changed(self, old: Any) -> Any:
        return self.router


class SetArguments(_Operation):
    """Hold the arguments of calls to the conversation, as the solved train cases do."""

    part = "arguments"
    op: Literal["set_arguments"] = "set_arguments"
    arguments: Arguments | None

    def changed(self, old: Any) -> Any:
        return self.arguments


class ChangeBank(_Operation):
    """Add examples of your own to the bank, or remove them by their input."""

    part = "bank_examples"
    op: Literal["change_bank"] = "change_bank"
    add: tuple[Example, ...] = ()
    remove: tuple[str, ...] = ()

    @property
    def parts(self) -> set[str]:
        return {"examples"}

    def changed(self, old: Any) -> Any:
        kept = tuple(example for example in old if example.input not in self.remove)
        return kept + tuple(example for example in self.add if example not in kept)


class _SetCode(_Operation):
    part = "code"
    kind: ClassVar[str]
    name: Name
    source: Text | None
    """The whole Python file."""

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if self.source:
            Code.model_validate({self.kind: {self.name: self.source}})
        return self

    @property
    def parts(self) -> set[str]:
        return {self.part, self.kind}

    def changed(self, old: Any) -> Any:
        sources = _with(getattr(old, self.kind), self.name, self.source)
        return old.model_copy(update={self.kind: sources})


class SetToolCode(_SetCode):
    """Add or replace a generated tool, and let it through the filter; null removes it."""

    kind = "tools"
    op: Literal["set_tool_code"] = "set_tool_code"

    def apply(self, harness: Harness) -> Harness:
        edited, allow = super().apply(harness), harness.tools.allow
        if allow is None or (self.source and self.name in harness.code.tools):
            return edited
        others = tuple(name for name in allow if name != self.name)
        return FilterTools(allow=(*others, self.name) if self.source else others).apply(edited)


class SetHookCode(_SetCode):
    """Add or replace a generated hook; null removes it."""

    kind = "hooks"
    op: Literal["set_hook_code"] = "set_hook_code"


type Operation = Annotated[
    SetPrompt
    | ChangeRules
    | SetPlan
    | SetExamples
    | SetSkill
    | FilterTools
    | StageTools
    | DescribeTool
    | SetHook
    | SetCondenser
    | SetSubagent
    | SetDecoding
    | SetSimilar
    | SetRouter
    | SetArguments
    | ChangeBank
    | SetToolCode
    | SetHookCode,
    Field(discriminator="op"),
]


class Edit(Data):
    summary: Text
    """The change, in a few words."""
    failure_class: FailureClass
    prediction: Text
    """Which failures should go away, and why."""
    operations: tuple[Operation, ...] = Field(min_length=1)

    @property
    def parts(self) -> set[str]:
        return {part for operation in self.operations for part in operation.parts}

    @property
    def example_cases(self) -> set[str]:
        """The train cases that its examples come from."""
        shown = [op.examples for op in self.operations if isinstance(op, SetExamples)]
        shown += [op.add for op in self.operations if isinstance(op, ChangeBank)]
        return {example.case for examples in shown for example in examples if example.case}

    def without(self, parts: Collection[str]) -> "Edit | None":
        kept = tuple(op for op in self.operations if op.parts.isdisjoint(parts))
        return self.model_copy(update={"operations": kept}) if kept else None

    def apply(self, harness: Harness) -> Harness:
        return apply_operations(harness, self.operations)


def apply_operations(harness: Harness, operations: Iterable[Operation]) -> Harness:
    return reduce(lambda edited, operation: operation.apply(edited), operations, harness)


def apply_all(harness: Harness, edits: Iterable[Edit]) -> Harness:
    return reduce(lambda edited, edit: edit.apply(edited), edits, harness)
