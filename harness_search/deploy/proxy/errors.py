"""The status and the message for a request that the proxy could not answer."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, HarnessSearchError, Outage, describe, one_line
from harness_search.deploy.failures import NO_RETRY, Failure, failure_of
from harness_search.harness.trajectory import HANDED_OVER, Trajectory
from harness_search.models.failures import ServerError, read_failure, retry_after_s
from harness_search.models.model import Model

_TOO_LONG = {"code": "context_length_exceeded"}


class NoAnswer(HarnessSearchError):
    def __init__(self, turn: Trajectory) -> None:
        notes = [event.text for event in turn.events[-1:] if event.kind == "note"]
        notes = [] if turn.ending == HANDED_OVER else notes  # the failure has its reason
        super().__init__(one_line(": ".join([str(turn.failure), *notes]), 1000))
        self.is_handed_over = turn.ending == HANDED_OVER
        self.is_overflow = turn.ending == "context_overflow"


def failure_for(
    request_id: str, error: Exception, model: Model, secrets: Sequence[str | None]
) -> Failure:
    """`model` is the one that was called last."""
    if isinstance(error, NoAnswer):
        if error.is_overflow:
            message = f"{error}: the prompt is too long for its context window"
            return Failure(400, message, details=_TOO_LONG)
        return Failure(
            422, str(error), details={"code": HANDED_OVER} if error.is_handed_over else {}
        )
    if isinstance(error, BadInput):
        return Failure(400, describe(error))
    if isinstance(error, ServerError):
        return _of_server(request_id, error, model, secrets, was_retried=False)
    cause = error.__cause__ and error.__cause__.__context__
    if isinstance(error, Outage) and isinstance(cause, ServerError):
        return _of_server(request_id, cause, model, secrets, was_retried=True)
    return failure_of(request_id, error)


def _of_server(
    request_id: str,
    error: ServerError,
    model: Model,
    secrets: Sequence[str | None],
    *,
    was_retried: bool,
) -> Failure:
    """A refusal of the request keeps its status and words. One of our key or address does not."""
    failed = read_failure(error, model, secrets)
    is_final = was_retried or failed.kind == "final"
    headers = dict(NO_RETRY) if is_final else {}
    if wait_s := retry_after_s(error):
        headers["Retry-After"] = str(math.ceil(wait_s))
    if error.status in (400, 409, 413, 422, 429) or error.is_overflow or error.is_moderation:
        status = error.status if error.status in (409, 413, 422, 429) else 400
        details = (_TOO_LONG if error.is_overflow else {}) | _details(error)
        message = f"the model refused the request: {error.summary(secrets)}"
        return Failure(status or 400, message, headers, details)
    failure = failure_of(request_id, Outage(str(failed)))
    return Failure(504 if failed.kind == "timeout" else 502, failure.message, headers)


def _details(error: ServerError) -> Json:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        said = json.loads(error.text)["error"]
        return {name: said[name] for name in ("code", "param") if isinstance(said.get(name), str)}
    return {}
