"""JSON schemas from users and models."""

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from harness_search.core.data import Json
from harness_search.core.errors import one_line


def check_schema(schema: Json | None) -> Json | None:
    try:
        Draft202012Validator.check_schema(schema or {})
    except SchemaError as error:
        raise ValueError(f"not a JSON schema: {error.message}") from error
    return schema


def violation(schema: Json, value: object) -> str | None:
    """How the value breaks the schema, if it does."""
    # An empty registry, as the default one would fetch a remote `$ref`.
    validator = Draft202012Validator(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except Unresolvable as unresolved:
        return f"the schema refers to {unresolved.ref}, which is not in it"
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return one_line(f"{where}: {error.message}" if where else error.message, 600)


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
