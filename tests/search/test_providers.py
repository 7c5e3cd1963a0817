"""The meta-agent's requests, through litellm's own routes, against each provider's written rules.

The loopback server speaks each provider's wire format. No provider is called.
"""

import json
import re

import pytest
import shop
from jsonschema import Draft202012Validator
from scripted import Raw, Server

import harness_search as hs
from harness_search.models.client import ModelClient
from harness_search.models.ledger import Ledger
from harness_search.runs.journal import Journal
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.meta import MetaAgent

OPERATIONS = [{"op": "set_hook", "name": "h", "hook": {"kind": "no_repeat"}}]
EDIT = {"summary": "s", "failure_class": "planning", "prediction": "p", "operations": OPERATIONS}
STEPS = [
    ("read", {"name": "answers"}),
    ("read", {"name": "tool find_order"}),
    ("submit_edit", EDIT),
]
NAME = re.compile(r"[A-Za-z_][\w-]{0,63}")


@pytest.fixture
def requests_to(monkeypatch):
    def propose(name, reply, **settings):
        class Provider(Server):
            def respond(self, request):
                self.requests.append(request)
                step = len(self.requests) - 1
                return Raw(200, reply(step, *STEPS[step]))

        with Provider() as server, Journal(None) as journal:
            monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
            url = None if name.startswith("openai/") else server.url
            model = hs.Model(name, base_url=url, settings=settings)
            for provider in ("ANTHROPIC", "GEMINI"):
                monkeypatch.setenv(f"{provider}_API_KEY", "made-up-key")
            train = {"a": hs.Case("a", "Where is order A1?", "lost")}
            brief = Brief(shop.task, hs.Harness(), train, [], None, [], 1, list, None)
            offer = MetaAgent(ModelClient(Ledger(journal, 50)), model, "meta").propose(brief)
        assert list(offer.edit.apply(hs.Harness()).hooks) == ["h"] and offer.usage.cost_usd > 0
        assert len(server.requests) == len(STEPS)
        return server.requests

    return propose


def nodes(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from nodes(part)


def check_json_schemas(schemas):
    """The rules that Anthropic and OpenAI share."""
    for name, schema in schemas.items():
        Draft202012Validator.check_schema(schema)
        assert NAME.fullmatch(name) and schema["type"] == "object"
        assert not {"oneOf", "anyOf", "allOf", "enum", "not"} & schema.keys()
        for node in nodes(schema):
            assert node.get("type") != "array" or "items" in node
            assert "$ref" not in node or node["$ref"].removeprefix("#/$defs/") in schema["$defs"]
    submit = Draft202012Validator(schemas["submit_edit"])
    assert submit.is_valid(EDIT)


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(part) for key, part in value.items() if key != "cache_control"}
    return [unmarked(part) for part in value] if isinstance(value, list) else value


def claude_blocks(step, name, arguments):
    return [
        {"type": "thinking", "thinking": f"thought {step}", "signature": f"signature-{step}"},
        {"type": "tool_use", "id": f"toolu_{step}", "name": name, "input": arguments},
    ]


@pytest.mark.parametrize(
    ("name", "settings", "limit"),
    [
        ("claude-opus-5-5", {}, 128_000),
        ("claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 20_000}}, 64_000),
    ],
)
def test_anthropic(requests_to, name, settings, limit):
    def reply(*step):
        message = {"id": "m", "type": "message", "role": "assistant", "model": name}
        usage = {"input_tokens": 9000, "output_tokens": 50}
        return message | {
            "content": claude_blocks(*step),
            "stop_reason": "tool_use",
            "usage": usage,
        }

    requests = requests_to(f"anthropic/{name}", reply, **settings)
    final = requests[-1]
    check_json_schemas({tool["name"]: tool["input_schema"] for tool in final["tools"]})
    for step in (0, 1):  # reasoning comes back unchanged and first; each call gets its result
        assert final["messages"][1 + 2 * step]["content"] == claude_blocks(step, *STEPS[step])
        assert final["messages"][2 + 2 * step]["content"][0]["tool_use_id"] == f"toolu_{step}"
    for request in requests:
        budget = request.get("thinking", {}).get("budget_tokens", 0)
        assert max(budget, 16_000) < request["max_tokens"] <= limit
        assert "temperature" not in request
        assert request.get("tool_choice", {"type": "auto"})["type"] == "auto"
        marked = [node for node in nodes(request) if "cache_control" in node]
        assert len(marked) <= 4 and request["system"][-1] in marked
        assert request["messages"][-1]["content"][-1] in marked
        # A signature binds everything before it, so the conversation may only grow.
        assert (request["system"], request["tools"]) == (final["system"], final["tools"])
        history = unmarked(request["messages"])
        assert history == unmarked(final["messages"])[: len(history)]


def test_openai_chat_completions(requests_to):
    def reply(step, name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = [{"id": f"call_{step}", "type": "function", "function": function}]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
        return {
            **{"id": "r", "object": "chat.completion", "created": 0, "model": "gpt-5"},
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": 9000, "completion_tokens": 50, "total_tokens": 9050},
        }

    final = requests_to("openai/gpt-5", reply)[-1]
    functions = [tool["function"] for tool in final["tools"]]
    check_json_schemas({function["name"]: function["parameters"] for function in functions})
    assert not any(function.get("strict") for function in functions)
    assert 16_000 < final["max_completion_tokens"] <= 128_000
    assert not {"max_tokens", "temperature", "top_p"} & final.keys()
    assert [m.get("tool_call_id") for m in final["messages"][3::2]] == ["call_0", "call_1"]
    allowed = {"role", "content", "tool_calls", "tool_call_id"}
    assert all(message.keys() <= allowed for message in final["messages"])


def test_openai_responses(requests_to):
    def reply(step, name, arguments):
        thought = {"type": "reasoning", "id": f"rs_{step}", "summary": []}
        call = {"type": "function_call", "id": f"fc_{step}", "call_id": f"call_{step}"}
        return {
            **{"id": "resp", "object": "response", "created_at": 0, "model": "gpt-5.5"},
            "status": "completed",
            "output": [
                thought | {"encrypted_content": f"secret-{step}"},
                call | {"name": name, "arguments": json.dumps(arguments), "status": "completed"},
            ],
            "usage": {"input_tokens": 9000, "output_tokens": 50, "total_tokens": 9050},
        }

    final = requests_to("openai/gpt-5.5", reply, reasoning_effort="medium")[-1]
    check_json_schemas({tool["name"]: tool["parameters"] for tool in final["tools"]})
    assert not any(tool.get("strict") for tool in final["tools"])
    assert 16_000 < final["max_output_tokens"] <= 128_000 and "temperature" not in final
    turns = final["input"][-6:]
    assert [item["type"] for item in turns] == [
        *["reasoning", "function_call", "function_call_output"] * 2
    ]
    assert [item["encrypted_content"] for item in turns[::3]] == ["secret-0", "secret-1"]


GEMINI_FIELDS = {
    *("type", "format", "title", "description", "nullable", "enum", "default", "example"),
    *("items", "minItems", "maxItems", "properties", "required", "propertyOrdering", "anyOf"),
    *("minProperties", "maxProperties", "minLength", "maxLength", "pattern", "minimum", "maximum"),
}


def gemini_schemas(schema):
    yield schema
    parts = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for part in parts + ([schema["items"]] if "items" in schema else []):
        yield from gemini_schemas(part)


def test_gemini(requests_to):
    def reply(step, name, arguments):
        part = {"functionCall": {"name": name, "args": arguments}}
        content = {"role": "model", "parts": [part | {"thoughtSignature": f"c2lnbmVk{step}AAA"}]}
        usage = {"promptTokenCount": 9000, "candidatesTokenCount": 50, "totalTokenCount": 9050}
        return {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }

    final = requests_to("gemini/gemini-3.1-pro-preview", reply)[-1]
    declared = {
        one["name"]: one["parameters"] for one in final["tools"][0]["function_declarations"]
    }
    for name, parameters in declared.items():
        assert NAME.fullmatch(name) and parameters["type"] == "object"
        for schema in gemini_schemas(parameters):
            assert schema.keys() <= GEMINI_FIELDS
            assert "anyOf" in schema or isinstance(schema["type"], str)
            assert schema.get("type") != "array" or "items" in schema
            assert set(schema.get("required", ())) <= schema.get("properties", {}).keys()
            assert all(isinstance(choice, str) for choice in schema.get("enum", ()))
    forms = declared["submit_edit"]["properties"]["operations"]["anyOf"]
    assert {form["type"] for form in forms} == {"array", "string"}  # it may refuse a free object
    assert [content["role"] for content in final["contents"]] == ["user", "model"] * 2 + ["user"]
    signed = [content["parts"][0]["thoughtSignature"] for content in final["contents"][1::2]]
    assert signed == ["c2lnbmVk0AAA", "c2lnbmVk1AAA"]
    config = final["generationConfig"]
    assert 16_000 < config["max_output_tokens"] <= 65_536
