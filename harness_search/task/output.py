"""An answer in the form of a pydantic model: its schema, its reading and its default grader."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, PydanticUserError, Secret, SecretStr, ValidationError

from harness_search.common.data import Json, as_text, plain
from harness_search.common.errors import BadInput, describe
from harness_search.task.case import Case, named
from harness_search.task.fields import ABSENT, score_fields
from harness_search.task.score import Outcome, Score
from harness_search.tools.functions import UntitledSchema


def schema_of(output: object) -> Json:
    if not (isinstance(output, type) and issubclass(output, BaseModel) and output.model_fields):
        raise BadInput("a task's output is a pydantic model with fields, as in output=Invoice")
    try:
        return output.model_json_schema(schema_generator=UntitledSchema)
    except PydanticUserError as error:
        raise BadInput(
            f"{output.__name__} has no JSON schema ({describe(error)}); "
            "give its fields types that JSON can hold"
        ) from error


def read_output(output: type[BaseModel], answer: str) -> BaseModel:
    """Raises ValidationError. A model whose root is text gets its answer without quotes."""
    if output.__pydantic_root_model__:
        with suppress(ValidationError):
            return output.model_validate_json(answer, by_name=True)
        return output.model_validate_strings(answer)
    return output.model_validate_json(answer, by_name=True)


def same_output(case: Case, outcome: Outcome) -> Score:
    """One check for each value. Both sides are read by the model, which fills in defaults."""
    output, expected = type(outcome.output), case.expected
    if not isinstance(expected, output):
        try:
            expected = read_output(output, as_text(expected))
        except ValidationError as error:
            raise BadInput(
                f"case {named(case)}: `expected` is no valid {output.__name__} "
                f"({describe(error)}); correct it, or give the task a grader of its own"
            ) from error
    wanted, given = _values(dict(expected)), plain(_values(dict(outcome.output)))
    return score_fields({name: (value, given.get(name, ABSENT)) for name, value in wanted.items()})


def _values(value: Any) -> Any:
    """Not `model_dump`, where a model's serializers may hide or round what it holds."""
    if isinstance(value, BaseModel):
        return _values(dict(value)["root"] if value.__pydantic_root_model__ else dict(value))
    if isinstance(value, Mapping):
        return {key: _values(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_values(part) for part in value]
    return value.get_secret_value() if isinstance(value, Secret | SecretStr) else value
