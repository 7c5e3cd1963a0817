"""An MCP server's tool names and results, as a model is shown them."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from mcp import types

from harness_search.common.data import Json, as_text, digest
from harness_search.common.errors import ToolError
from harness_search.common.tool_names import NAME_PATTERN, RESERVED_TOOLS


def model_names(names: Sequence[str]) -> dict[str, str]:
    """For each of a server's tools, a name that providers accept: `orders_get` for `orders.get`."""
    simple = {name: re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names}
    uses = Counter(simple.values())

    def renamed(name: str, new: str) -> str:
        is_free = new not in RESERVED_TOOLS and (new == name or uses[new] == 1)
        return (
            new if is_free and re.fullmatch(NAME_PATTERN, new) else f"{new[:57]}_{digest(name)[:6]}"
        )

    return {name: renamed(name, new) for name, new in simple.items()}


def result_text(result: types.CallToolResult) -> str:
    """Raises ToolError if the server says that the call failed."""
    blocks = list(map(_text, result.content))
    data = result.structuredContent
    if data is not None and not (any(blocks) and _is_stated(data, blocks)):
        blocks = [*filter(None, blocks), as_text(data)]
    text = "\n".join(blocks)
    if result.isError:
        raise ToolError(text or "The call failed.")
    return text


def _is_stated(data: Json, blocks: list[str]) -> bool:
    """Whether the text repeats the data, as the protocol advises."""
    # FastMCP wraps what is not an object, and gives each item of a list its own block.
    value = data["result"] if data.keys() == {"result"} else data
    if any(_states(block, data) or _states(block, value) for block in blocks):
        return True
    return (
        isinstance(value, list) and len(value) == len(blocks) and all(map(_states, blocks, value))
    )


def _states(text: str, value: object) -> bool:
    try:
        return text == value or bool(json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _text(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"[{block.type} left out]"
