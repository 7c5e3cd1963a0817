"""Errors that a user can act on. Each message is one line: the cause, then the remedy."""

from pydantic import ValidationError


class HarnessSearchError(Exception):
    """Ends a command without a traceback. It is never scored as a wrong answer."""

    spent_usd: float | None = 0.0
    run_dir: str | None = None
    """Set when the error ended a run, which that folder resumes."""


class BadInput(HarnessSearchError):
    """A file, flag, task, harness or model name is wrong."""


class Outage(HarnessSearchError):
    """A model or service cannot be reached, or refuses the key."""


class BudgetExhausted(HarnessSearchError):
    """The next call or rollout could pass a hard limit, and was not made."""


class OutOfRollouts(BudgetExhausted):
    """The limit is on rollouts, not dollars."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. It has the same `spent_usd` and `run_dir` as an error."""

    spent_usd: float | None = 0.0
    run_dir: str | None = None

    def __str__(self) -> str:
        return "interrupted"


class ToolError(Exception):
    """Raise this in a tool to show the model the message alone, without the exception's name."""


class InvalidArguments(ToolError):
    """A call's arguments were refused, so the tool did not run."""


_PLAINER = {
    "tuple_type": "should be a list",
    "string_type": "should be text; put it in quotes",
    "extra_forbidden": "there is no such key here; check its spelling",
}


def one_line(text: object, limit: int = 300) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= limit else f"{line[:limit]}..."


def describe(error: BaseException) -> str:
    """One line about any exception; for a failed validation, the fields at fault."""
    if isinstance(error, ValidationError):
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'value'}: "
            f"{_PLAINER.get(fault['type'], fault['msg'])}"
            for fault in error.errors()[:3]
        )
        return one_line("; ".join(faults), 600)
    if isinstance(error, HarnessSearchError | ToolError):
        return one_line(error, 2000)
    return one_line(f"{type(error).__name__}: {error}")
