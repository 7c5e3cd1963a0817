"""Keeps a measurement from reaching a tool with side effects through some other function."""

from collections.abc import Callable
from contextvars import ContextVar

from harness_search.common.errors import BadInput

_refused: ContextVar[list[str] | None] = ContextVar("refused_writes", default=None)


def indirect_write(caller: str, write: str) -> BadInput:
    return BadInput(
        f"{caller} calls {write}, which has side effects, so a measurement would really run it; "
        "make such calls only in a tool that has @hs.tool(side_effects=True) itself"
    )


def without_writes[T](caller: str, job: Callable[[], T]) -> T:
    """Raises BadInput if the job calls a tool with side effects, even if it catches the refusal."""
    refused: list[str] = []
    token = _refused.set(refused)
    try:
        return job()
    finally:
        _refused.reset(token)
        if refused:
            raise indirect_write(caller, refused[0])


def before_write(name: str) -> None:
    if (refused := _refused.get()) is not None:
        refused.append(name)
        raise indirect_write("a tool", name)


def allow_writes() -> None:
    """For the rest of the current `without_writes`."""
    _refused.set(None)
