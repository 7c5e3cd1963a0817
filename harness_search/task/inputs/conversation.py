"""One whole log, rewritten as OpenAI's chat messages and tools."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput
from harness_search.common.tool_names import FINISH
from harness_search.task.inputs.calls import call_id, first_of, parse_call, written_call
from harness_search.task.inputs.dialects import as_openai, is_item, is_unspoken
from harness_search.task.inputs.messages import column_prompt, content_text, result_text

_LISTED = TypeAdapter(list[Json])


class NotText(ValueError):
    """A content part, such as a sound or a file, that a step cannot show to a model."""


def read_conversation(
    messages: list[Any], columns: Mapping[str, Any], where: str
) -> tuple[list[Json], str | None]:
    """The messages and, if they had to be cut short, why."""
    reader = _Reader()
    if prompt := column_prompt(columns):
        reader.messages.append({"role": "system", "content": prompt})
    for number, message in enumerate(messages, 1):
        try:
            for part in as_openai(message, keep_notes=True):
                reader.add(part, joins=is_item(message))
        except NotText as error:
            return reader.messages, str(error)
        except ValueError as error:
            raise BadInput(f"{where}, message {number}: {error}; fix or drop this log") from error
    return reader.messages, None


def calls_of(message: Json) -> list[Json]:
    """The `name` and `arguments` of each call. Raises ValueError if the arguments are broken."""
    parsed = map(parse_call, message.get("tool_calls", ()))
    return [{"name": name, "arguments": arguments} for name, arguments in parsed]


def text_in(message: Json) -> str:
    content = message["content"] or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


class _Reader:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._waiting: list[Json] = []
        """The calls that have no result yet."""

    def add(self, message: Json, *, joins: bool) -> None:
        """`joins`: it is one of the items into which the Responses API cuts a reply."""
        role, content = message["role"], message["content"]
        if role == "assistant":
            self._reply(message, joins)
        elif role == "tool":
            self._result(message)
        else:
            self.messages.append({"role": role, "content": _content(content)})

    def _reply(self, message: Json, joins: bool) -> None:
        if not isinstance(message["tool_calls"], list | tuple):
            raise ValueError("`tool_calls` is not a list")
        last = self.messages[-1] if self.messages else {}
        if last.get("role") != "assistant" or not (joins or self._waiting or not last["content"]):
            last, self._waiting = {"role": "assistant", "content": None}, []
            text = _text(message["content"])
            self.messages.append(last)
        else:
            text = "\n".join(filter(None, [last["content"], _text(message["content"])]))
        last["content"] = text or None
        for entry in message["tool_calls"]:
            name, arguments = written_call(entry)
            if name == FINISH:  # how OpenHands gives its answer
                last["content"] = as_text(parse_call(entry)[1].get("message", text))
                continue
            calls = last.setdefault("tool_calls", [])
            made_up = f"call_{len(self.messages)}_{len(calls)}"
            function = {"name": name, "arguments": arguments}
            call = {"id": str(call_id(entry) or made_up), "type": "function", "function": function}
            calls.append(call)
            self._waiting.append(call)

    def _result(self, message: Json) -> None:
        """A result that answers no call is left out, as providers refuse it."""
        if isinstance(parts := message["content"], list) and any(map(_image, parts)):
            raise NotText("a tool's result holds an image")
        answered, name = str(message["tool_call_id"]), message["name"]
        by_id = (call for call in self._waiting if call["id"] == answered)
        by_name = (call for call in self._waiting if name in (None, call["function"]["name"]))
        if call := next(by_id, None) or next(by_name, None):
            self._waiting.remove(call)
            content = result_text(message["content"])
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


def _text(content: object) -> str:
    try:
        return content if isinstance(content, str) else content_text(content)
    except ValueError as error:
        raise NotText(error) from error


def _content(content: object) -> str | list[Json]:
    """Text, or parts if there is an image among them."""
    parts = content if isinstance(content, list | tuple) else [content]
    images = list(map(_image, parts))
    if not any(images):
        return _text(content)
    return [
        image or {"type": "text", "text": _text([part])}
        for part, image in zip(parts, images, strict=True)
        if not is_unspoken(part)
    ]


def _image(part: object) -> Json | None:
    match part:
        case {"type": "image_url", "image_url": {"url": str()} as image}:
            return {"type": "image_url", "image_url": image}
        case {"type": "image_url" | "input_image", "image_url": str(url)} | {
            "type": "image",
            "source": {"url": str(url)},
        }:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    return None


def read_tools(tools: Any, where: str) -> list[Json]:
    """The functions among a log's `tools`. A provider's own, such as web search, are left out."""
    try:
        listed = _LISTED.validate_python(json.loads(tools) if isinstance(tools, str) else tools)
        functions = _LISTED.validate_python([one for tool in listed for one in _functions(tool)])
        return [
            _tool(function)
            for function in functions
            if function.get("name") not in (None, FINISH)
            and (function.get("type") in (None, "function") or "input_schema" in function)
        ]
    except ValueError as error:
        raise BadInput(
            f"{where}: `tools` is no list of objects with a `name` and a JSON schema; fix it, or "
            "remove it to have them inferred"
        ) from error


def _functions(tool: Json) -> list[Any]:
    declared = first_of(tool, ("functionDeclarations", "function_declarations"))
    if isinstance(declared, list):
        return declared
    return [first_of(tool, ("function", "toolSpec")) or tool]


def _tool(function: Json) -> Json:
    keys = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
    schema = first_of(function, keys) or {"type": "object", "properties": {}}
    name, description = function["name"], as_text(function.get("description") or "")
    if not (isinstance(name, str) and isinstance(schema, dict)):
        raise ValueError("no name, or no schema")
    parameters = schema.get("json", schema)  # Bedrock's wrapper
    described = {"name": name, "description": description, "parameters": parameters}
    strict = {"strict": True} if function.get("strict") is True else {}
    return {"type": "function", "function": described | strict}
