"""Mends a server's wire format. It goes by what the server sent, and counts each repair."""

from dataclasses import replace

from harness_search.core.data import digest
from harness_search.models.exchange import Reply, Request


def repair(reply: Reply, request: Request) -> Reply:
    return _distinct_call_ids(reply, request)


def _distinct_call_ids(reply: Reply, request: Request) -> Reply:
    calls = reply.tool_calls
    ids = [call.get("id") for call in calls]
    if all(ids) and len(set(ids)) == len(ids):
        return reply
    renamed = [
        call | {"id": digest(len(request.messages), index)[:9]} for index, call in enumerate(calls)
    ]
    message = reply.message | {"tool_calls": renamed}
    return replace(reply, message=message, repairs=(*reply.repairs, "call ids"))
