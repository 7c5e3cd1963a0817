"""Replies as servers really send them."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import raw_call

from harness_search.common.json_schema import violation
from harness_search.common.limits import check_value
from harness_search.models.exchange import Request, tool_call
from harness_search.models.failures import ServerError
from harness_search.models.wire import text_tools
from harness_search.models.wire.completion import read_completion
from harness_search.models.wire.reply_fixes import repair
from harness_search.models.wire.server_hints import SERVER_HINTS, Repair


def schema(required, **properties):
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": required}


TEXT = {"type": "string"}
SCHEMAS = {
    "get_price": schema(["sku"], sku=TEXT),
    "send": schema(["to", "text"], to=TEXT, text=TEXT),
    "order": schema([], qty={"type": "integer"}, rush={"type": "boolean"}, row={"type": "object"}),
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "", "parameters": parameters}}
    for name, parameters in SCHEMAS.items()
]
OPENING = [{"role": "system", "content": "Help."}, {"role": "user", "content": "A7?"}]
REQUEST = Request(OPENING, TOOLS, {"max_tokens": 100})
USAGE = {"prompt_tokens": 9, "completion_tokens": 5}
A7, B2 = ("get_price", {"sku": "A7"}), ("get_price", {"sku": "B2"})
JSON_A7 = '{"name": "get_price", "arguments": {"sku": "A7"}}'
JSON_B2 = JSON_A7.replace("A7", "B2")
HERMES = f"<tool_call>\n{JSON_A7}\n</tool_call>"
ORDER = ("order", {"qty": 2, "rush": True, "row": {"a": ["x,y:z"]}})


def read(usage=USAGE, finish_reason="stop", **message):
    body = {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}
    return repair(read_completion(body, REQUEST), REQUEST)


def read_call(name, arguments):
    return read(tool_calls=[tool_call("c1", name, arguments)])


def calls_of(reply):
    functions = (call["function"] for call in reply.tool_calls)
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (HERMES, [A7]),
        (f"{HERMES}\n<tool_call>{JSON_B2}", [A7, B2]),
        (f"I will look it up.\n\n{HERMES}", [A7]),
        (
            "<tool_call>\n<function=order>\n<parameter=qty>\n2\n</parameter>\n<parameter=rush>\n"
            'True\n</parameter>\n<parameter=row>\n{"a": ["x,y:z"]}\n</parameter>\n</function>',
            [ORDER],
        ),
        (
            "<function=get_price><parameter=sku>007</parameter></function>",
            [("get_price", {"sku": "007"})],
        ),
        ('<|tool_call>call:order{qty:2,rush:true,row:{a:[<|"|>x,y:z<|"|>]}}<tool_call|>', [ORDER]),
        ('<|tool_call>call:get_price{sku: "A7"}<tool_call|>', [A7]),
        ("<start_function_call>call:get_price{sku:<escape>A7<escape>}<end_function_call>", [A7]),
        ("```tool_code\nprint(get_price(sku='A7'))\n```", [A7]),
        (f"[TOOL_CALLS] [{JSON_A7}, {JSON_B2}]", [A7, B2]),
        (
            'Let me see.[TOOL_CALLS]get_price[ARGS]{"sku": "A7"}[TOOL_CALLS]get_price{"sku": "B2"}',
            [A7, B2],
        ),
        ('<|python_tag|>{"name": "get_price", "parameters": {"sku": "A7"}}<|eom_id|>', [A7]),
        (f"{JSON_A7}; {JSON_B2}", [A7, B2]),
        ('<function=get_price>{"sku": "A7"}</function>', [A7]),
        ('[get_price(sku="A7"), get_price("B2")]', [A7, B2]),
    ],
)
def test_each_familys_calls_are_recovered_from_the_text(text, calls):
    reply = read(content=text)
    assert (calls_of(reply), reply.repairs) == (calls, ("call in text",))
    assert reply.text in ("", "I will look it up.", "Let me see.")
    ids = {call["id"] for call in reply.tool_calls}
    assert len(ids) == len(calls) and all(len(one) == 9 and one.isalnum() for one in ids)


@pytest.mark.parametrize(
    "text",
    [
        HERMES.replace("get_price", "teleport"),
        HERMES.replace('"A7"', "7"),
        HERMES.replace("sku", "code"),
        HERMES + HERMES.replace("get_price", "teleport"),
        f"For example:\n{HERMES}",
        f"You can write {HERMES}",
        f"`{HERMES}`",
        f'He wrote "{HERMES}"',
        f"```\n{HERMES}\n```",
        f"Here it is.\n```xml\n{HERMES}\n```",
        f"```json\n{JSON_A7}\n```",
        f"{HERMES} is how a call looks.",
        f"The answer:\n{JSON_A7}",
        "<function=get_price>\n<parameter=sku>\nA7",
        "get_price(sku=open('x').read())",
        "get_price('A7', 'B2')",
        "order(**{})",
        '{"name": "get_price"}',
    ],
)
def test_unknown_names_misfits_and_quoted_examples_stay_text(text):
    reply = read(content=text)
    assert (reply.text, reply.tool_calls, reply.repairs) == (text, [], ())


def test_a_call_in_the_reasoning_counts_only_if_the_model_stopped_there():
    thought = f"I need the price.\n{HERMES}"
    for field in ("reasoning", "reasoning_content"):
        reply = read(**{field: thought})
        assert (calls_of(reply), reply.repairs) == ([A7], ("call in reasoning",))
    assert not read(reasoning=thought, content="It is 5.").tool_calls
    assert not read(reasoning=f"{thought}\nNo, wait.").tool_calls
    assert not read(reasoning=thought, finish_reason="length").tool_calls


@pytest.mark.parametrize(
    "text",
    [
        "<think>6?</think>\n\n5",
        "6?\n</think>\n5",
        "[THINK]6?[/THINK]5",
        "<|channel>thought\n6?<channel|>5",
    ],
)
def test_thinking_is_not_part_of_the_answer(text):
    reply = read(content=text)
    assert (reply.text, reply.message["reasoning_content"]) == ("5", "6?")
    assert reply.repairs == ("thinking in text",) and not reply.cut_off


def test_thinking_that_never_ends_is_cut_off_and_a_mention_of_the_tag_is_not_thinking():
    reply = read(content="<think>so maybe")
    assert reply.cut_off and not reply.text
    for text in ("Close it with `</think>`.", "Use <think> and\n</think>"):
        assert read(content=text).text == text


@pytest.mark.parametrize(
    ("name", "arguments", "calls", "counted"),
    [
        ("get_price", r'{"sku": \n"A\n7"\n}', [("get_price", {"sku": "A\n7"})], "stray escapes"),
        ("get_price", json.dumps('{"sku": "A7"}'), [A7], "stray escapes"),
        ("get_price", '{"sku":"A7"}{"sku":"B2"}', [A7, B2], "merged calls"),
        ("get_priceorder", '{"sku":"A7"}{}', [A7, ("order", {})], "merged calls"),
    ],
)
def test_arguments_are_repaired_where_there_is_one_reading(name, arguments, calls, counted):
    reply = read_call(name, arguments)
    assert (calls_of(reply), reply.repairs) == (calls, (counted,))


@pytest.mark.parametrize(
    "arguments",
    [
        '{"sku":"A',
        '{"sku":"A7"}{"to":"x"}',
        '{"sku": NaN}',
        r'{"sku": "\ud83d"}',
        '{"sku":' + "[" * 60 + "]" * 60 + "}",
        "[" * 100_000,
    ],
    ids=lambda text: text[:20],
)
def test_other_faulty_arguments_never_become_an_object(arguments):
    (call,) = read_call("get_price", arguments).tool_calls
    with pytest.raises((ValueError, RecursionError)):
        json.loads(call["function"]["arguments"])


def test_missing_or_repeated_ids_are_replaced():
    (call,) = raw_call("order", "{}")["tool_calls"]
    for given_id in ({}, {"id": "same"}):
        reply = read(tool_calls=[call | given_id] * 2)
        assert len({call["id"] for call in reply.tool_calls}) == 2
        assert reply.repairs == ("call ids",)


def test_a_flood_of_calls_is_a_runaway():
    for reply in (read(content=HERMES * 129), read(tool_calls=[tool_call("", "order", "")] * 129)):
        assert (reply.cut_off, reply.tool_calls, reply.repairs) == (True, [], ("runaway reply",))


@pytest.mark.parametrize("usage", [None, {}, USAGE | {"prompt_tokens": -5}, {"prompt_tokens": 9}])
def test_unusable_usage_is_estimated(usage):
    reply = read(usage, content="5")
    assert reply.is_estimated and reply.repairs == ("missing usage",)
    assert reply.usage.input_tokens > 50


def test_tokens_that_are_counted_apart_are_added():
    assert read(USAGE | {"total_tokens": 60}).usage.output_tokens == 51
    assert read(USAGE | {"prompt_tokens_details": {"cached_tokens": 90}}).usage.input_tokens == 99


def test_every_repair_has_a_remedy():
    assert set(SERVER_HINTS) == set(Repair)


@pytest.mark.parametrize(
    "unit",
    ["<tool_call>", " ", "[", '"\\', "<parameter=sku>", '{<|"|>', "get_price(", "{ ", "a", "\n"],
)
def test_long_hostile_text_is_read_quickly(unit):
    started = time.process_time()
    for lead in ("", "<function=get_price>", "<|tool_call>call:get_price{", "get_price("):
        assert not read(content=lead + unit * 50_000 + "x").tool_calls
    read_call("get_price", "{" + unit * 50_000)
    assert time.process_time() - started < 2


PIECES = [
    *"{}[](),:;=\"'\\\n`",
    *("<tool_call>", "</tool_call>", "<function=", "</function>", "<parameter=sku>", ">"),
    *("</parameter>", "[TOOL_CALLS]", "[ARGS]", "<|tool_call>", "call:", '<|"|>', "<think>"),
    *("</think>", "get_price", "get_price(", "order", "sku", '"A7"', "1e999", "\ud83d", "\0"),
    *(JSON_A7, HERMES, '{"sku": "A7"}', "**", "b''"),
]
noise = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner | st.text(), max_size=3) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@settings(max_examples=400)
@given(noise)
def test_fuzzed_text_gives_only_calls_that_fit(text):
    for name, arguments in calls_of(read(content=text)):
        assert violation(SCHEMAS[name], arguments) is None
    assert read_call("get_price", text).tool_calls
    for name, arguments in calls_of(text_tools.decode(read_text(f"send({text}"), REQUEST)):
        assert name == "send" and isinstance(arguments, dict)


def read_text(text):
    return read_completion({"choices": [{"message": {"content": text}}], "usage": USAGE}, REQUEST)


@given(st.data())
def test_a_completion_of_any_shape_is_read_or_refused(data):
    def any_or(usual):
        return data.draw(values) if data.draw(st.integers(0, 5)) == 5 else usual

    function = any_or({"name": any_or("order"), "arguments": any_or("{}")})
    calls = any_or([any_or({"id": any_or("c"), "function": function})])
    message = any_or({"content": any_or("5"), "reasoning": any_or("6"), "tool_calls": calls})
    usage = any_or({"prompt_tokens": any_or(9), "completion_tokens": any_or(5)})
    body = {"choices": any_or([any_or({"message": message})]), "usage": usage}
    try:
        reply = repair(read_completion(body, REQUEST), REQUEST)
    except ServerError:
        return
    check_value(reply.message, "the reply")
    assert reply.usage.input_tokens > 0 <= reply.usage.output_tokens
    for call in reply.tool_calls:
        assert all(isinstance(part, str) for part in (call["id"], *call["function"].values()))


calls = st.one_of(
    st.tuples(st.just("get_price"), st.fixed_dictionaries({"sku": st.text()})),
    st.tuples(st.just("send"), st.fixed_dictionaries({"to": st.text(), "text": st.text()})),
    st.tuples(
        st.just("order"),
        st.fixed_dictionaries(
            {}, optional={"qty": st.integers(), "row": st.dictionaries(st.text(), values)}
        ),
    ),
)


@given(calls)
def test_a_call_survives_being_written_as_text_and_read_back(call):
    name, arguments = call
    as_json = json.dumps({"name": name, "arguments": arguments})
    for text in (f"<tool_call>{as_json}</tool_call>", f"[TOOL_CALLS]{as_json}"):
        assert calls_of(read(content=text)) == [call]
    made = {"role": "assistant", "tool_calls": [tool_call("c", name, json.dumps(arguments))]}
    written = text_tools.encode(Request([*OPENING, made], TOOLS)).messages[-1]["content"]
    assert calls_of(text_tools.decode(read_text(written), REQUEST)) == [call]
