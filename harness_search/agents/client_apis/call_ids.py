"""Gemini wants a call's signature back. Only the chat format has a field for it, so in other APIs
it goes to the client in the call's id."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode

from harness_search.agents.client_apis.reading import given
from harness_search.common.data import Json
from harness_search.common.errors import BadInput

_FIELDS = ("extra_content", "provider_specific_fields")
_MARK = "__signed__"


def signed_id(call_id: str, call: Json) -> str:
    if not (fields := {name: call[name] for name in _FIELDS if call.get(name)}):
        return call_id
    return call_id + _MARK + urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")


def plain_id(call_id: str) -> str:
    return call_id.partition(_MARK)[0]


def with_signature(call: Json) -> Json:
    """The call as the model wrote it, from the one that a client sent back."""
    call_id, mark, encoded = call["id"].partition(_MARK)
    if not mark:
        return call
    try:
        fields = dict(json.loads(urlsafe_b64decode(encoded + "==")))
    except (ValueError, TypeError, RecursionError):
        raise BadInput("a call's id has been changed; send it back as it came") from None
    return call | {"id": call_id} | given(fields, _FIELDS)
