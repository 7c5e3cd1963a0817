"""The local grammar, as llguidance itself reads it."""

import json

import pytest
from grammars import accepts
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_search.common.json_schema import violation
from harness_search.models.exchange import Reply, Request, tool_call
from harness_search.models.usage import Usage
from harness_search.models.wire.text_tools import decode, encode

OPENING = [{"role": "system", "content": "Help."}, {"role": "user", "content": "A1?"}]
TEXT, COUNT = {"type": "string"}, {"type": "integer", "minimum": 1}


def closed(required, **properties):
    return {"type": "object", "properties": properties, "required": required} | {
        "additionalProperties": False
    }


def request_for(schema, *turns, name="track"):
    tool = {"function": {"name": name, "description": "", "parameters": schema}}
    return Request([*OPENING, *turns], [tool])


def grammar_of(request):
    return encode(request).settings["extra_body"]["grammar"]


def called(arguments, name="track"):
    call = {"role": "assistant", "tool_calls": [tool_call("1", name, json.dumps(arguments))]}
    return [call, {"role": "tool", "content": "Here."}]


def check_round_trip(schema, arguments, *, is_example, name="track"):
    assert violation(schema, arguments) is None
    request = request_for(schema, *called(arguments, name), *OPENING[1:][:is_example], name=name)
    written = encode(request).messages[2]["content"]
    assert accepts(grammar_of(request), written), written
    (call,) = decode(Reply({"content": written}, Usage()), request).tool_calls
    assert call["function"]["name"] == name
    assert json.loads(call["function"]["arguments"]) == arguments


def test_an_argument_is_named_unless_there_is_an_example_to_copy():
    schema, turns = closed(["order_id"], order_id=TEXT), called({"order_id": "A1"})
    for history, is_named in (([], True), (turns, True), ([*turns, OPENING[1]], False)):
        grammar = grammar_of(request_for(schema, *history))
        assert accepts(grammar, 'track(order_id="A1")') == is_named
        assert accepts(grammar, 'track("A1")') != is_named


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        'note="x"',
        ', sku="A"',
        'sku="A", sku="A"',
        'sku="A", colour="red"',
        "sku=7",
        'sku= "A"',
        'sku="A"\n',
        'sku="A", qty=0',
        'sku="A", size="XL"',
        'sku="A", day="next Friday"',
        'sku="A", code="abc"',
        'sku="A", rows=[]',
        'sku="A", rows=[{}]',
        'sku="A", rows=[{"n": 1, "m": "two"}]',
        'sku="A", rows=[{"n": 1}, {"n": 1}, {"n": 1}]',
    ],
)
def test_a_call_that_breaks_the_schema_cannot_be_written(arguments):
    row = {"type": "object", "properties": {"n": COUNT, "m": COUNT}, "required": ["n"]}
    schema = closed(
        ["sku"],
        note=TEXT,
        sku=TEXT,
        qty=COUNT,
        size={"enum": ["S", "L"]},
        day=TEXT | {"format": "date"},
        code=TEXT | {"pattern": r"^[A-Z]\d{2}$"},
        rows={"type": "array", "items": row, "minItems": 1, "maxItems": 2},
    )
    grammar = grammar_of(request_for(schema))
    assert accepts(grammar, 'track(rows=[{"m": 2, "n": 1, "x": null}], code="A17", sku="A")')
    assert not accepts(grammar, f"track({arguments})")


def test_an_undeclared_field_comes_first_only_if_an_earlier_call_has_used_it():
    schema = closed(["row"], row={"type": "object", "properties": {"n": COUNT}, "required": ["n"]})
    written, turns = 'track(row={"x": 1, "n": 1})', called({"row": {"n": 1, "x": 2}})
    assert not accepts(grammar_of(request_for(schema)), written)
    assert accepts(grammar_of(request_for(schema, *turns)), written)


NODE = closed([], name=TEXT, next={"$ref": "#/definitions/node"})
WIDE = {f"p{n}": n + 1 for n in range(70)}


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        ({}, {}),
        ({"properties": {"a": TEXT}}, {"b": 1, "a": "x"}),
        ({"additionalProperties": COUNT}, {"any name": 1, "b": 2}),
        ({"anyOf": [closed(["a"], a=TEXT)], "additionalProperties": True}, {"a": "x"}),
        (NODE | {"definitions": {"node": NODE}}, {"next": {"next": {}, "name": "b"}}),
        (closed([], more={"$ref": "#"}), {"more": {"more": {}}}),
        (closed(list(WIDE), **dict.fromkeys(WIDE, COUNT)), dict(reversed(WIDE.items()))),
    ],
)
def test_open_recursive_and_wide_schemas_can_be_called(schema, arguments):
    for is_example in (False, True):
        check_round_trip(schema, arguments, is_example=is_example, name="orders.get")


texts = st.text(max_size=6) | st.sampled_from(['a", b="c', "x)", "\x7f\x00\\", "é😀"])
names = st.sampled_from(["a", "ab", "b", "pattern", "first name", "x=y", "größe"]) | texts
floats = st.floats(allow_nan=False, allow_infinity=False)
scalars = st.none() | st.booleans() | st.integers() | floats | texts
anything = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=4
)
PATTERNS = {
    r"^[A-Z]\d{2,3}$": "A17",
    r"^(ab|c)+-?[a-z0-9_.-]*$": "abc-x.y",
    r"^\w+$": "José",
    r"^(?!x).*$": "y\\",
    r"^a|b$": "ax",
    r"\bx": "a x",
}
FORMATS = {"date": "2024-02-29", "date-time": "2024-02-29T10:00:00", "phone": "1"}
# Each gives a schema, and a value that fits it.
leaves = st.one_of(
    st.tuples(st.sampled_from([True, {}]), anything),
    st.tuples(st.just({"type": "integer"}), st.integers() | st.just(2.0)),
    st.tuples(st.just({"type": "number"}), floats),
    st.tuples(st.just({"type": "number", "minimum": 0, "maximum": 1}), st.floats(0, 1)),
    st.tuples(st.just({"type": "number", "exclusiveMinimum": -0.5}), st.floats(-0.49, 1e30)),
    st.integers(-999, 999).map(lambda n: ({"type": "integer", "minimum": n, "maximum": 999}, n)),
    st.tuples(st.just({"type": ["boolean", "null"]}), st.none() | st.booleans()),
    texts.map(lambda text: (TEXT | {"minLength": len(text), "maxLength": len(text)}, text)),
    st.tuples(st.just(TEXT), texts),
    st.lists(anything, min_size=1, max_size=3).map(lambda values: ({"enum": values}, values[0])),
    st.sampled_from([(TEXT | {"pattern": key}, text) for key, text in PATTERNS.items()]),
    st.sampled_from([(TEXT | {"format": key}, text) for key, text in FORMATS.items()]),
)


@st.composite
def objects(draw, pairs):
    fields = draw(st.dictionaries(names, pairs, max_size=4))
    used = draw(st.permutations([name for name in fields if draw(st.booleans())]))
    is_open = draw(st.booleans())
    declared = {n: pair[0] for n, pair in fields.items() if not is_open or draw(st.booleans())}
    schema = {
        "type": "object",
        "properties": declared,
        "required": [name for name in used if draw(st.booleans())],
    }
    schema |= {} if is_open and draw(st.booleans()) else {"additionalProperties": is_open}
    return schema, {name: fields[name][1] for name in used}


@st.composite
def collections(draw, pairs):
    schemas, values = map(list, zip(*draw(st.lists(pairs, min_size=1, max_size=3)), strict=True))
    size = {"type": "array", "minItems": len(values), "maxItems": len(values)}
    options = [
        ({"anyOf": schemas}, values[-1]),
        ({"allOf": schemas[:1]}, values[0]),
        ({"type": "array", "items": {"anyOf": schemas}}, values[1:]),
        (size | {"items": {"anyOf": schemas}}, values),
        (size | {"prefixItems": schemas}, values),
    ]
    return draw(st.sampled_from(options))


pairs = st.recursive(leaves, lambda inner: objects(inner) | collections(inner), max_leaves=4)


@settings(max_examples=150)
@given(objects(pairs), st.booleans())
def test_every_call_that_fits_its_schema_fits_the_grammar_and_is_read_back(call, is_example):
    check_round_trip(*call, is_example=is_example)
