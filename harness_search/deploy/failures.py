"""What a client is told of a failure. The cause goes to the log, as it may name addresses."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness_search.common.data import Json
from harness_search.common.errors import BudgetExhausted, Outage, describe
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.deploy.supervisors import ClientGone, TooCostly

NO_RETRY = {"X-Should-Retry": "false"}
"""OpenAI's and Anthropic's clients repeat a failed request unless they are told not to."""
_FAILURES = (
    (ClientGone, 409, "the case was stopped when its client left, and may have acted before that"),
    (TooCostly, 429, "the case has cost all that the server's --max-request-usd allows"),
    (BudgetExhausted, 429, "the server's budget is spent"),
    (Outage, 502, "a model or service is down, or refuses this server's key"),
    (Exception, 500, "the case could not be run"),
)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)
    details: Json = field(default_factory=dict)
    """The `code` and `param` of OpenAI's errors, on which some frameworks act."""


def failure_of(request_id: str, error: Exception) -> Failure:
    report(request_id, error)
    _, status, text = next(one for one in _FAILURES if isinstance(error, one[0]))
    return Failure(status, f"{text}; see {request_id} in the server's log", NO_RETRY)


@contextmanager
def never_failing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report(what, error)


def report(what: str, error: Exception) -> None:
    _log.error("%s failed: %s", what, redact(describe(error), secrets_in_environment()))
