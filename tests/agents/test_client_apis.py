"""The three APIs, as the real `openai` and `anthropic` clients see them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import harness_search as hs
from harness_search.agents.client_apis.apis import APIS
from harness_search.agents.client_apis.protocol import ClientReply
from harness_search.models.exchange import tool_call
from harness_search.models.usage import Usage

CHAT, RESPONSES, MESSAGES = APIS
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
FUNCTION = {"name": "find", "description": "Find an order.", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}
CALLS = [tool_call("call.1:a", "find", '{"id": "é1"}'), tool_call("c2", "find", '{"id": "2"}')]
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where?"}]
REPLY = {"role": "assistant", "content": "Looking.", "tool_calls": CALLS}
USAGE = Usage(input_tokens=30, cached_tokens=10, output_tokens=5)
PICTURE = "data:image/png;base64,AAAA"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api = next(api for api in APIS if self.path.startswith(api.path))
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            request = self.server.request = api.read(body)
        except hs.BadInput as error:
            return self.send(400, json.dumps(api.error(400, str(error))))
        if not request.stream:
            return self.send(200, json.dumps(api.write(request, self.server.reply)))
        if self.server.chunks is None:
            events = [*api.write_events(request, self.server.reply)]
        else:
            events = [*api.relay_events(request, self.server.chunks)]
        if self.server.failure:
            events[-1] = api.error_event(502, self.server.failure)
        return self.send(200, "".join(events), "text/event-stream")

    def send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def running():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        strict = {"api_key": "none", "_strict_response_validation": True}
        server.openai = openai.OpenAI(base_url=f"{url}/v1", **strict)
        server.anthropic = anthropic.Anthropic(base_url=url, **strict)
        yield server
        server.shutdown()


@pytest.fixture
def site(running):
    running.reply, running.chunks, running.failure = ClientReply("r1", REPLY, USAGE), None, None
    return running


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": None}]}


def piece(index, arguments, call_id=None):
    head = tool_call(call_id, "find", arguments) if call_id else {}
    return delta(tool_calls=[{"index": index, "function": {"arguments": arguments}} | head])


INTERLEAVED = [
    *(delta(role="assistant", content="Look"), delta(content="ing.")),
    *(piece(0, '{"id"', "call.1:a"), piece(1, '{"id": ', "c2")),
    *(piece(0, ': "é1"}'), piece(1, '"2"}')),
    {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
    {
        "choices": [],
        "usage": {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}
        | {"prompt_tokens_details": {"cached_tokens": 10}},
    },
]


def chat_round(site, stream):
    """Ask, answer the calls of the reply, and give the tokens that the client saw."""
    chat, asked = site.openai.chat.completions, {"model": "m", "tools": [TOOL], "max_tokens": 9}
    if stream:
        with chat.stream(messages=ASKED, stream_options={"include_usage": True}, **asked) as events:
            reply = events.get_final_completion()
    else:
        reply = chat.create(messages=ASKED, **asked)
    said = reply.choices[0].message
    calls = [tool_call(c.id, c.function.name, c.function.arguments) for c in said.tool_calls]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
    said = {"role": said.role, "content": said.content, "tool_calls": calls}
    chat.create(messages=[*ASKED, said, *results], **asked)
    usage = reply.usage
    return usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens


def responses_round(site, stream):
    responses = site.openai.responses
    asked = {"model": "m", "instructions": "Be brief.", "max_output_tokens": 9}
    asked["tools"] = [{"type": "function", **FUNCTION}]
    if stream:
        with responses.stream(input="Where?", **asked) as events:
            reply = events.get_final_response()
    else:
        reply = responses.create(input="Where?", **asked)
    results = [
        {"type": "function_call_output", "call_id": item.call_id, "output": "ok"}
        for item in reply.output[1:]
    ]
    said = [item.model_dump(warnings=False) for item in reply.output]
    responses.create(input=[ASKED[1], *said, *results], **asked)
    usage = reply.usage
    return usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens


def ask_claude(site, stream, messages=ASKED[1:], **more):
    tool = {"name": "find", "description": "Find an order.", "input_schema": SCHEMA}
    asked = {"model": "m", "system": "Be brief.", "max_tokens": 9, "tools": [tool]} | more
    if not stream:
        return site.anthropic.messages.create(messages=messages, **asked)
    with site.anthropic.messages.stream(messages=messages, **asked) as events:
        return events.get_final_message()


def messages_round(site, stream):
    reply = ask_claude(site, stream)
    assert reply.stop_reason == "tool_use"
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": "ok"}
        for block in reply.content[1:]
    ]
    turns = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    ask_claude(site, False, [ASKED[1], *turns])
    cached = reply.usage.cache_read_input_tokens
    return reply.usage.input_tokens + cached, cached, reply.usage.output_tokens


ROUNDS = pytest.mark.parametrize("one_round", [chat_round, responses_round, messages_round])


@ROUNDS
@pytest.mark.parametrize("way", ["whole", "streamed", "relayed"])
def test_parallel_calls_come_back_as_they_were_sent(site, one_round, way):
    site.chunks = INTERLEAVED if way == "relayed" else None
    assert one_round(site, stream=way != "whole") == (30, 10, 5)
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in CALLS]
    assert site.request.messages == [*ASKED, REPLY, *results]
    assert (site.request.tools, site.request.settings) == ([TOOL], {"max_tokens": 9})


@ROUNDS
def test_a_failure_within_a_stream_is_raised_by_the_client(site, one_round):
    site.failure = "the model went away"
    with pytest.raises((openai.APIError, anthropic.APIError), match="the model went away"):
        one_round(site, stream=True)


@pytest.mark.parametrize("api", APIS)
def test_a_piece_is_relayed_before_the_next_is_awaited(api):
    sent = []

    def chunks():
        for chunk, mark in [(delta(content="Hel"), "Hel"), (piece(0, '{"zip', "c1"), "zip")]:
            yield chunk
            assert mark in "".join(sent)

    body = {"input": "Hi"} if api is RESPONSES else {"messages": ASKED[1:]}
    for event in api.relay_events(api.read(body), chunks()):
        sent.append(event)


def test_calls_that_share_an_index_or_have_no_arguments_stay_apart(site):
    site.chunks = [piece(0, "", "a"), piece(0, '{"id": "2"}', "b")]
    blocks = ask_claude(site, stream=True).content
    assert [(block.id, block.input) for block in blocks] == [("a", {}), ("b", {"id": "2"})]


def test_anthropics_tool_runner_goes_on_without_a_stored_thread(site):
    @anthropic.beta_tool
    def find(id: str) -> str:
        """Find an order."""
        return f"{id} is packed"

    asked = {"model": "m", "max_tokens": 9, "messages": ASKED[1:], "max_iterations": 2}
    site.anthropic.beta.messages.tool_runner(tools=[find], **asked).until_done()
    said = [message["content"] for message in site.request.messages]
    assert said == ["Where?", "Looking.", "é1 is packed", "2 is packed"]


class Order(BaseModel):
    id: str


def test_structured_output_is_asked_for_and_parsed(site):
    site.reply = ClientReply("r1", {"content": '{"id": "7"}'})
    chat, asked = site.openai.chat.completions, {"model": "m", "messages": ASKED[1:]}
    for parse in (
        lambda: chat.parse(response_format=Order, **asked).choices[0].message.parsed,
        lambda: site.openai.responses.parse(model="m", input="?", text_format=Order).output_parsed,
        lambda: (
            site.anthropic.messages.parse(max_tokens=9, output_format=Order, **asked).parsed_output
        ),
    ):
        assert parse() == Order(id="7")
        assert site.request.settings["response_format"]["json_schema"]["schema"]["required"] == [
            "id"
        ]


def test_a_reply_that_was_cut_off_says_so(site):
    site.reply = ClientReply("r1", {"tool_calls": [tool_call("c", "find", '{"i')]}, cut_off=True)
    chat = site.openai.chat.completions.create(model="m", messages=ASKED)
    assert chat.choices[0].finish_reason == "length"
    response = site.openai.responses.create(model="m", input="?")
    assert response.incomplete_details.reason == "max_output_tokens"
    message = ask_claude(site, stream=False)
    assert (message.stop_reason, message.content[0].input) == (
        "max_tokens",
        {"INVALID_JSON": '{"i'},
    )


def test_images_are_passed_on(site):
    image = {"type": "image_url", "image_url": {"url": PICTURE}}
    part = {"type": "input_image", "image_url": PICTURE}
    site.openai.responses.create(model="m", input=[{"role": "user", "content": [part]}])
    assert site.request.messages[-1]["content"] == [image]
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    ask_claude(site, False, [{"role": "user", "content": [{"type": "image", "source": source}]}])
    assert site.request.messages[-1]["content"] == [image]


def test_a_failed_tool_is_shown_as_failed_before_the_users_words(site):
    result = {"type": "tool_result", "tool_use_id": "c", "content": "no order", "is_error": True}
    ask_claude(
        site, False, [{"role": "user", "content": [result, {"type": "text", "text": "So?"}]}]
    )
    assert site.request.messages[1:] == [
        {"role": "tool", "tool_call_id": "c", "content": "Error: no order"},
        {"role": "user", "content": "So?"},
    ]


def test_a_forced_tool_is_passed_on(site):
    forced = {"tool_choice": {"type": "function", "function": {"name": "find"}}}
    choice = {"type": "tool", "name": "find", "disable_parallel_tool_use": True}
    ask_claude(site, False, tool_choice=choice)
    assert site.request.settings == forced | {"max_tokens": 9, "parallel_tool_calls": False}
    tool = {"type": "function", "name": "find"}
    site.openai.responses.create(model="m", input="?", tools=[tool | FUNCTION], tool_choice=tool)
    assert site.request.settings == forced


@pytest.mark.parametrize("stream", [False, True])
def test_claudes_signed_thinking_comes_back_whole(site, stream):
    thoughts = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "redacted_thinking", "data": "d"},
    ]
    site.reply = ClientReply("r1", REPLY | {"thinking_blocks": thoughts})
    said = {"role": "assistant", "content": ask_claude(site, stream).content}
    ask_claude(site, False, [ASKED[1], said])
    assert site.request.messages[-1] == site.reply.message


def thought(text, **more):
    return {"type": "thinking", "thinking": text, **more}


SUMMARY = [{"type": "summary_text", "text": "Hm."}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "e"}
THOUGHTS = [thought("Hm.", signature="s"), {"type": "redacted_thinking", "data": "d"}]
THOUGHT_PIECES = [thought("H"), thought("m."), *THOUGHTS]


@pytest.mark.parametrize("way", ["whole", "streamed", "relayed"])
@pytest.mark.parametrize(
    ("reasoning", "chunks"),
    [
        ({"reasoning_items": [REASONING]}, [*INTERLEAVED, delta(reasoning_items=[REASONING])]),
        (
            {"thinking_blocks": THOUGHTS},
            [*(delta(thinking_blocks=[one]) for one in THOUGHT_PIECES), *INTERLEAVED],
        ),
    ],
)
def test_reasoning_comes_back_from_a_responses_client(site, way, reasoning, chunks):
    site.reply = ClientReply("r1", REPLY | reasoning)
    site.chunks = chunks if way == "relayed" else None
    responses, items = site.openai.responses, [ASKED[1]]
    for _ in range(2):
        if way == "whole":
            reply = responses.create(model="m", input=items)
        else:
            with responses.stream(model="m", input=items) as events:
                reply = events.get_final_response()
        first = next(item for item in reply.output if item.type == "reasoning")
        assert (first.summary[0].text, reply.output_text) == ("Hm.", "Looking.")
        items += [*(item.model_dump(warnings=False) for item in reply.output), ASKED[1]]
    responses.create(model="m", input=items)
    assert site.request.messages == [ASKED[1], *[site.reply.message, ASKED[1]] * 2]


def test_reasoning_without_a_reply_or_its_content_is_left_out():
    stored = REASONING | {"encrypted_content": None}
    said = {"role": "assistant", "content": "Here."}
    request = RESPONSES.read({"input": [ASKED[1], REASONING, ASKED[1], stored, said]})
    assert request.messages == [ASKED[1], ASKED[1], said]


def conversation(marker):
    def text(words):
        return {"type": "text", "text": words}

    use = {"type": "tool_use", "id": "c", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [text("no")], "is_error": True}
    return {
        "system": [text("Be brief.") | marker, text("It is noon.")],
        "tools": [{"name": "find", "input_schema": SCHEMA} | marker],
        "messages": [
            ASKED[1],
            {"role": "assistant", "content": [text("Looking."), use | marker]},
            {"role": "user", "content": [result]},
        ],
        "thinking": {"type": "enabled", "budget_tokens": 10_000},
    } | marker


def test_only_claude_gets_cache_markers_and_the_thinking_budget():
    marker = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    request = MESSAGES.read(conversation(marker))
    other = request.for_model("openai/small")
    assert other == MESSAGES.read(conversation({})).for_model("openai/small")
    assert other.messages[0]["content"] == "Be brief.\nIt is noon."
    assert other.messages[-1]["content"] == "Error: no"
    assert other.settings == {"reasoning_effort": "high"}

    claude = request.for_model("bedrock/anthropic.claude-sonnet-4-5")
    system, _, said, result = claude.messages
    for block in (system["content"][0], claude.tools[0], said["tool_calls"][0], result):
        assert block["cache_control"] == marker["cache_control"]
    assert system["content"][1] == {"type": "text", "text": "It is noon."}
    assert claude.settings == {"thinking": {"type": "enabled", "budget_tokens": 10_000}}


@pytest.mark.parametrize(
    ("api", "fields", "name"),
    [
        (CHAT, {"n": 2}, "`n`"),
        (CHAT, {"api_base": "http://127.0.0.1:1"}, "api_base"),
        (CHAT, {"tools": [{"type": "custom"}]}, "custom"),
        (CHAT, {"messages": [{"role": "tool"}]}, r"messages\[0\]: `tool_call_id`"),
        (RESPONSES, {"previous_response_id": "r1"}, "previous_response_id"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "web_search"),
        (RESPONSES, {"input": [{"id": "msg_1"}]}, "item_reference"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305"}]}, "web_search_20250305"),
        (MESSAGES, {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
    ],
)
def test_what_would_be_lost_is_refused_by_name(site, api, fields, name):
    create = {
        CHAT: lambda **more: site.openai.chat.completions.create(messages=ASKED, **more),
        RESPONSES: lambda **more: site.openai.responses.create(input="?", **more),
        MESSAGES: lambda **more: ask_claude(site, False, **more),
    }[api]
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match=name):
        create(model="m", extra_body=fields)


KEYS = (
    "type role content text source name id input output call_id function format schema tool_calls"
)
WORDS = "user assistant tool text image function function_call tool_use tool_result json_schema"
VALUES = st.recursive(
    st.sampled_from([None, True, 1, *WORDS.split()]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)
FIELDS = "messages input tools tool_choice system text output_config thinking stream_options"
FIELDS += " cache_control"


@settings(max_examples=150)
@given(st.sampled_from(FIELDS.split()), VALUES)
def test_a_malformed_request_is_read_or_refused_in_one_line(field, value):
    for api in APIS:
        body = {"input": "Hi"} if api is RESPONSES else {"messages": ASKED[1:]}
        for wrong in (value, [value], [{"role": "user", "content": [value]}]):
            try:
                assert all(
                    "role" in message for message in api.read(body | {field: wrong}).messages
                )
            except hs.BadInput as error:
                assert "\n" not in str(error)
