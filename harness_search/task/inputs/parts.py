"""The `parts` of messages in OpenTelemetry's GenAI conventions, which Langfuse also stores."""

from typing import Any


def as_chat(messages: Any) -> Any:
    """Messages with their `parts` in forms that providers use. Any other value stays as it is."""
    if not isinstance(messages, list):
        return messages
    return [
        {**one, "parts": chat_parts(one["parts"])}
        if isinstance(one, dict) and "parts" in one
        else one
        for one in messages
    ]


def chat_parts(parts: Any) -> Any:
    return list(map(_part, parts)) if isinstance(parts, list) else parts


def _part(part: Any) -> Any:
    match part:
        case {"type": "text", "content": text}:
            return {"type": "text", "text": text}
        case {"type": "tool_call_response"}:
            return {**part, "type": "tool_result"}
        case {"type": "uri", "modality": "image", "uri": url}:
            return {"type": "image_url", "image_url": url}
        case {"type": "blob", "modality": "image", "mime_type": kind, "content": data}:
            return {"type": "image_url", "image_url": f"data:{kind};base64,{data}"}
    return part
