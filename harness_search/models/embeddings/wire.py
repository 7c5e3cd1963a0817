"""One call to an embedding model, at a provider or on an OpenAI-compatible server."""

import base64
import json
import time
from collections.abc import Sequence

import numpy as np

from harness_search.common.data import Json
from harness_search.models.embeddings import Vectors
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import Reply
from harness_search.models.failures import ServerError, read_failure
from harness_search.models.model import Model
from harness_search.models.usage import Usage
from harness_search.models.wire import compatible, hosted
from harness_search.models.wire.connections import fetch

SHORTEST_CUT_CHARS = 64
_TOO_LONG = r"too (long|large)|must have less than \d+ tokens"


def send(endpoint: Endpoint, texts: Sequence[str]) -> Reply:
    """One attempt. Raises CallFailed."""
    started = time.monotonic()
    try:
        vectors, tokens = _exchange(endpoint, [text or " " for text in texts])
    except ServerError as error:
        raise read_failure(error, endpoint.model, endpoint.secrets) from None
    cost = tokens * endpoint.price.input if endpoint.price else None
    usage = Usage(1, tokens, cost_usd=cost, seconds=time.monotonic() - started)
    return Reply({"vectors": base64.b64encode(vectors.tobytes()).decode()}, usage)


def most_tokens(texts: Sequence[str]) -> int:
    """One for each byte, and a few that mark a text's ends."""
    return sum(len(text.encode()) + 4 for text in texts)


def _exchange(endpoint: Endpoint, texts: list[str]) -> tuple[Vectors, int]:
    """With the tokens that are billed. A text that is too long is cut, and no other with it."""
    post = _compatible if endpoint.route.is_compatible else _hosted
    try:
        body = post(endpoint.model, endpoint.route.arguments, texts)
    except ServerError as error:
        is_too_long = error.is_overflow or (error.is_refusal and error.says(_TOO_LONG))
        if not is_too_long or max(map(len, texts)) <= SHORTEST_CUT_CHARS:
            raise
        shorter = texts if len(texts) > 1 else [texts[0][: len(texts[0]) // 2]]
        vectors, tokens = zip(*(_exchange(endpoint, [text]) for text in shorter), strict=True)
        return np.vstack(vectors), sum(tokens)
    counted = body["usage"].get("prompt_tokens") if isinstance(body.get("usage"), dict) else None
    is_counted = isinstance(counted, int) and counted > 0
    return _read(body, len(texts)), counted if counted and is_counted else most_tokens(texts)


def _compatible(model: Model, route: Json, texts: list[str]) -> Json:
    settings = model.settings
    body = {"model": route["model"], "input": texts, "encoding_format": "float"}
    body |= compatible.body_fields(settings) | settings.get("extra_body", {})
    url = compatible.address(
        route["api_base"].rstrip("/").removesuffix("/embeddings"), "/embeddings"
    )
    headers = compatible.headers_for(settings, route["api_key"])
    data = fetch(url, headers, json.dumps(body).encode(), model.timeout_s)
    try:
        return compatible.parse_reply(data.decode(errors="replace"))
    except compatible.TooLarge:
        raise ServerError("its reply is broken") from None


def _hosted(model: Model, route: Json, texts: list[str]) -> Json:
    arguments = {"max_retries": 0, "timeout": model.timeout_s} | route | model.settings
    arguments["model"] = route["model"].replace("ollama_chat/", "ollama/", 1)
    try:
        response = hosted.load_litellm().embedding(input=texts, **hosted.with_keys(arguments))
    except Exception as error:
        raise hosted.server_error(error) from error
    return dict(response.model_dump(warnings=False))


def _read(body: Json, count: int) -> Vectors:
    try:
        rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
        vectors = np.array([row["embedding"] for row in rows], np.float32)
    except (ValueError, TypeError, LookupError, AttributeError):
        vectors = np.zeros(0, np.float32)
    if vectors.ndim == 2 and len(vectors) == count:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if np.isfinite(lengths).all() and lengths.all():
            return np.asarray(vectors / lengths)
    raise ServerError("its reply does not hold a vector for each text")
