"""Reads what a tool returned, so that a model can be shown all of it."""

import inspect
import json
from collections.abc import AsyncIterator
from itertools import islice
from typing import Any

from harness_search.common.data import plain
from harness_search.common.errors import HarnessSearchError, ToolError, describe
from harness_search.common.event_loop import resolve
from harness_search.common.json_form import MAX_ITEMS, JsonForm
from harness_search.tools.outages import check_response, is_outage


def read_result(returned: Any) -> Any:
    """The value or, where it can be read only once, its data. Call it on the tool's thread."""
    value = resolve(returned)
    if type(value) is str:
        return value
    check_response(value)
    if isinstance(value, AsyncIterator):
        value = iter(resolve(_collect(value)))
    elif inspect.isgenerator(value):
        value = iter(list(islice(value, MAX_ITEMS + 1)))  # only now does the tool's body run
    try:
        data = JsonForm(strict=True).of(value)
        is_repeatable = json.dumps(data) == json.dumps(plain(value))  # a cursor is not
    except Exception as error:
        if isinstance(error, HarnessSearchError | ToolError) or is_outage(error):
            raise
        raise ToolError(
            f"The tool ran, but its result cannot be shown ({describe(error)}). "
            "It should return text or JSON data."
        ) from error
    return value if is_repeatable else data


async def _collect(items: AsyncIterator[Any]) -> list[Any]:
    found = []
    async for item in items:
        found.append(item)
        if len(found) > MAX_ITEMS:
            break
    return found
