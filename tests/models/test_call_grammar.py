from harness_search.models.exchange import Request, tool_call
from harness_search.models.text_tools import encode

SCHEMA = {"properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [{"function": {"name": "track", "description": "", "parameters": SCHEMA}}]
OPENING = [{"role": "system", "content": "Help."}, {"role": "user", "content": "A1?"}]


def grammar(*turns):
    return encode(Request([*OPENING, *turns], TOOLS)).settings["extra_body"]["grammar"]


def test_an_argument_is_named_unless_there_is_an_example_to_copy():
    called = {"role": "assistant", "tool_calls": [tool_call("1", "track", '{"order_id": "A1"}')]}
    assert '"track(" "order_id=" value0' in grammar()
    result = {"role": "tool", "content": "Here."}
    assert "order_id=" in grammar(called, result)
    assert "order_id=" not in grammar(called, result, {"role": "user", "content": "A2?"})
