"""Calls a task's `setup`, in any of its forms."""

import copy
import inspect
from collections.abc import Callable
from contextlib import (
    AsyncContextDecorator,
    ContextDecorator,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from pathlib import Path
from typing import Any

from harness_search.common.errors import BadInput
from harness_search.common.event_loop import portal, resolve
from harness_search.task.case import Case
from harness_search.tools import signature


def set_up(setup: Callable[..., Any], case: Case, workspace: Path, opened: ExitStack) -> Any:
    """The rollout's state. Closing `opened` runs what follows the setup's `yield`."""
    # A copy, so that state built on `case.data` cannot leak into the case's next rollout.
    made = resolve(_call(setup, {"case": copy.deepcopy(case), "workspace": workspace}))
    if inspect.isasyncgen(made):
        made = asynccontextmanager(lambda generator: generator)(made)
    elif inspect.isgenerator(made) and any(
        map(inspect.isgeneratorfunction, signature.layers(setup))
    ):
        made = contextmanager(lambda generator: generator)(made)
    # Only what contextlib's decorators make: a connection or a file is itself the state.
    manager: Any = made
    if isinstance(made, AsyncContextDecorator):
        return opened.enter_context(portal().wrap_async_context_manager(manager))
    return opened.enter_context(manager) if isinstance(made, ContextDecorator) else made


def _call(setup: Callable[..., Any], offered: dict[str, Any]) -> Any:
    """A parameter gets what its name says or, if it needs a value, what its position says."""
    parameters = signature.open_parameters(setup)
    declared = inspect.signature(setup).parameters
    if not parameters and any(one.kind is one.VAR_POSITIONAL for one in declared.values()):
        return setup(offered["case"])
    names = {parameter.name for parameter in parameters}
    spare = [value for name, value in offered.items() if name not in names]
    args, keywords = [], {}
    for parameter in parameters:
        is_required = parameter.default is parameter.empty
        if parameter.name in offered or (is_required and spare):
            value = offered[parameter.name] if parameter.name in offered else spare.pop(0)
            if is_required and declared[parameter.name].kind in signature.POSITIONAL:
                args.append(value)
            else:
                keywords[parameter.name] = value
        elif is_required:
            raise BadInput("a task's setup takes (case) or (case, workspace)")
    return setup(*args, **keywords)
