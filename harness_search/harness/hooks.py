"""The hooks that a harness can hold. `harness/step/hooks.py` enforces them."""

from functools import lru_cache
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic_core import SchemaError, SchemaValidator, core_schema

from harness_search.common.data import Data, Json


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> SchemaValidator:
    # pydantic's engine runs in linear time, so a model-written pattern cannot hang a run.
    return SchemaValidator(core_schema.str_schema(pattern=f"(?s)^(?:{pattern})$"))


def matches(pattern: str, text: str) -> bool:
    return _matcher(pattern).isinstance_python(text)


def _compiles(pattern: str) -> str:
    try:
        _matcher(pattern)
    except SchemaError as error:
        raise ValueError(f"bad regular expression ({str(error).splitlines()[-1]})") from error
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


def _require_tag(schema: Json) -> None:
    tags = [name for name, field in schema["properties"].items() if "const" in field]
    schema["required"] = tags + schema.get("required", [])


class Tagged(Data):
    """A member of a union. Its tag has a default for our code, but a model has to write it."""

    model_config = ConfigDict(json_schema_extra=_require_tag)


class NoRepeat(Tagged):
    """Refuse a call that was already made with the same arguments."""

    kind: Literal["no_repeat"] = "no_repeat"
    times: int = Field(default=1, ge=1)
    """How often the same call may run."""
    tools: tuple[str, ...] = ()
    """The tools to watch; empty for all."""


class CallOrder(Tagged):
    """Refuse `tool` until each of `after` has succeeded."""

    kind: Literal["call_order"] = "call_order"
    tool: str
    after: tuple[str, ...] = Field(min_length=1)


class CheckArgument(Tagged):
    """Refuse a call whose argument fails a test."""

    kind: Literal["check_argument"] = "check_argument"
    tool: str
    argument: str
    pattern: Pattern | None = None
    """A regular expression that the whole value must match."""
    grounded: bool = False
    """The value must occur in the request or in an earlier result."""
    message: str = ""


class TrimResult(Tagged):
    """Show only the start and the end of a long result."""

    kind: Literal["trim_result"] = "trim_result"
    max_chars: int = Field(ge=20)
    tools: tuple[str, ...] = ()
    """The tools to watch; empty for all."""


class Reminder(Tagged):
    """Add a text to tool results."""

    kind: Literal["reminder"] = "reminder"
    text: str = Field(min_length=1)
    tools: tuple[str, ...] = ()
    """The tools to watch; empty for all."""
    every: int = Field(default=1, ge=1)
    """Add it to every n-th of their results."""


class StopCheck(Tagged):
    """Refuse to end the rollout until the work is done."""

    kind: Literal["stop_check"] = "stop_check"
    called_all: tuple[str, ...] = ()
    """Each of these must have succeeded."""
    called_any: tuple[str, ...] = ()
    """One of these must have succeeded."""
    pattern: Pattern | None = None
    """A regular expression that the whole answer must match."""
    message: str = ""


class StopAfter(Tagged):
    """End the rollout once one of `tools` succeeds. Its result is the answer."""

    kind: Literal["stop_after"] = "stop_after"
    tools: tuple[str, ...] = Field(min_length=1)


class Confirm(Tagged):
    """Refuse `tools` until the assistant has asked, and the user's latest message agrees."""

    kind: Literal["confirm"] = "confirm"
    tools: tuple[str, ...] = Field(min_length=1)
    pattern: Pattern | None = None
    """A regular expression for the whole of a message that agrees; by default, an English yes."""
    message: str = ""


type Hook = Annotated[
    NoRepeat | CallOrder | CheckArgument | TrimResult | Reminder | StopCheck | StopAfter | Confirm,
    Field(discriminator="kind"),
]
