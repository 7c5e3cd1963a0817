"""Tools with a name, a JSON schema or a stub of their own."""

from functools import partial

import pytest
from scripted import call, finish, in_turn, last

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")

SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "limit": {"type": "integer", "default": 5}},
    "required": ["id"],
}
DEFINITION = {"name": "find", "description": "Find it.", "parameters": SCHEMA}


def echo(**arguments):
    """Find it."""
    return arguments


def told(server, tool, made, **task):
    """What the model is told of its call in a measurement."""
    task = hs.Task("Help.", [{"input": "Go.", "expected": "done"}], [tool], **task)
    hs.evaluate(task, model=server.model("small", in_turn(made, finish())), split="all")
    return last(server.requests[-1])


@pytest.mark.parametrize(
    "given",
    [
        {"name": "find", "schema": SCHEMA},
        {"schema": DEFINITION},
        {"schema": {"type": "function", "function": DEFINITION}},
        {"schema": {"name": "find", "input_schema": SCHEMA}},
        {"name": "find", "schema": DEFINITION | {"name": "other"}},
    ],
)
def test_a_schema_is_offered_as_it_is(server, given):
    tool = partial(hs.tool(echo, **given))
    assert told(server, tool, call("find", id="A7")) == '{"limit": 5, "id": "A7"}'
    assert server.requests[0]["tools"][0]["function"] == DEFINITION


@pytest.mark.parametrize("arguments", [{}, {"id": 7}, {"id": "A7", "other": 1}])
@pytest.mark.parametrize("side_effects", [False, True])
def test_arguments_are_checked_by_the_schema(server, arguments, side_effects):
    tool = hs.tool(echo, schema=DEFINITION, side_effects=side_effects)
    assert "Invalid arguments" in told(server, tool, call("find", **arguments))


def test_an_open_schema_lets_no_model_change_a_bound_argument(server):
    schema = SCHEMA | {"additionalProperties": True}
    tool = hs.tool(partial(echo, tenant="mine"), name="find", schema=schema)
    assert "no parameter 'tenant'" in told(server, tool, call("find", id="A7", tenant="yours"))
    assert '"other": 1' in told(server, tool, call("find", id="A7", other=1))


@pytest.mark.parametrize(
    ("stub", "shown"),
    [
        ({"id": 1}, '{"id": 1}'),
        (lambda amount, state: f"{amount} of {state}", "5 of 9"),
        (echo, '{"order": "A7", "amount": 5}'),
    ],
)
def test_a_stub_stands_in_for_a_write_only_in_a_measurement(server, stub, shown):
    made = []

    class Shop:
        @hs.tool(name="refund", stub=stub)
        def pay_back(self, order: str, amount: int = 5):
            made.append(order)

    tool, refund = Shop().pay_back, call("refund", order="A7")
    assert told(server, tool, refund, setup=lambda case: 9) == shown and not made
    task = hs.Task("Help.", [], [tool], setup=lambda case: 9)
    hs.solve(task, None, "Go.", model=server.model("small", in_turn(refund, finish())))
    assert made == ["A7"]


def test_a_stub_cannot_make_the_write(server):
    made = []
    write = hs.tool(lambda: made.append(1), name="write", side_effects=True)
    with pytest.raises(hs.BadInput, match="has side effects"):
        told(server, hs.tool(write, stub=write), call("write"))
    assert not made


@pytest.mark.parametrize(
    ("function", "given", "message"),
    [
        (echo, {"schema": {"type": "thing"}}, "not a JSON schema"),
        (echo, {"schema": {"id": "string"}}, "write a tool's schema as"),
        (echo, {"schema": "{}"}, "is a dict"),
        (lambda id: 0, {"schema": DEFINITION}, "has 'limit'"),
        (lambda id, limit, db: 0, {"schema": DEFINITION}, "needs 'db'"),
        (partial(echo, id="A7"), {"schema": DEFINITION}, "has 'id'"),
        (echo, {"stub": lambda order: 0}, "stub of echo takes 'order'"),
        (echo, {"stub": "ok", "side_effects": False}, "really runs"),
        (echo, {"name": "two words"}, "rename the tool"),
        (echo, {"shema": SCHEMA}, "has no shema="),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(server, function, given, message):
    with pytest.raises(hs.BadInput, match=message):
        told(server, hs.tool(function, **given), finish())
    assert not server.requests


def test_a_stub_of_none_cannot_leave_a_write_running():
    with pytest.raises(hs.BadInput, match="side_effects"):
        hs.tool(lambda: None, stub=None)


@pytest.mark.parametrize(
    "schema",
    [
        {"name": "find", "type": "object", "properties": {"id": {"type": "string"}}},
        {"name": "find", "args_schema": {"properties": {"id": {"type": "string"}}}},
        {"name": 3, "parameters": {}},
        {"function": "find"},
    ],
)
def test_a_definition_of_an_unknown_form_is_refused(schema):
    with pytest.raises(hs.BadInput, match=r"schema|name"):
        hs.tool(lambda **arguments: None, schema=schema)
