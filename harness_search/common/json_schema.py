"""JSON schemas from users and models."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter

from harness_search.common.data import Json
from harness_search.common.errors import one_line

_FORMATS = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "uri": AnyUrl,
}


def check_schema(schema: Json | None) -> Json | None:
    if schema:
        from jsonschema import Draft202012Validator, SchemaError

        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"not a JSON schema: {error.message}") from error
    return schema


def violation(schema: Json, value: object, *, formats: bool = False) -> str | None:
    """How the value breaks the schema, if it does. With `formats`, a `date` must be a date."""
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry, as the default one would fetch a remote `$ref`.
    validator = _validator(str(schema.get("$schema")))(
        schema, registry=Registry(), format_checker=_format_checker() if formats else None
    )
    try:
        error = best_match(validator.iter_errors(value))
    except Unresolvable as unresolved:
        return f"the schema refers to {unresolved.ref}, which is not in it"
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return one_line(f"{where}: {error.message}" if where else error.message, 600)


@cache
def _validator(dialect: str) -> Any:
    from jsonschema import Draft202012Validator, validators

    base = validators.validator_for({"$schema": dialect}, default=Draft202012Validator)

    def pattern(*given: Any) -> Iterator[Any]:
        with suppress(re.error):  # JavaScript's patterns, such as \p{L}, are left to the server
            yield from base.VALIDATORS["pattern"](*given)

    return validators.extend(base, {"pattern": pattern})  # type: ignore[no-untyped-call]


@cache
def _format_checker() -> Any:
    """pydantic reads the formats: without further packages, jsonschema skips most of them."""
    from jsonschema import FormatChecker

    def fits(adapter: TypeAdapter[Any], value: object) -> bool:
        return not isinstance(value, str) or adapter.validate_python(value) is not None

    checker = FormatChecker(["email", "ipv4", "ipv6"])
    for name, kind in _FORMATS.items():
        checker.checks(name, raises=ValueError)(partial(fits, TypeAdapter(kind)))
    return checker


def hoist_definitions(outer: Json, *inner: Json) -> Json:
    """Move the `$defs` of schemas nested in `outer` to its root, where `$ref` looks for them."""
    definitions = {k: v for schema in inner for k, v in schema.get("$defs", {}).items()}
    return outer | {"$defs": definitions} if definitions else outer


def object_with(name: str, schema: Json) -> Json:
    """The schema of an object with this one property."""
    body = {key: value for key, value in schema.items() if key != "$defs"}
    outer = {
        "type": "object",
        "properties": {name: body},
        "required": [name],
        "additionalProperties": False,
    }
    return hoist_definitions(outer, schema)
