"""Where rollouts run: in this process, or on a Ray cluster."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial

from harness_search.agents.rollout import Rollout, run_rollout
from harness_search.common.errors import BadInput
from harness_search.common.extras import require_extra
from harness_search.task.task import Task

EXECUTORS = ("local", "ray")

type Executor = Callable[..., Rollout]
"""`run_rollout` for one task. Many threads call it at once."""


def executor_named(name: str) -> Callable[[Task, int], AbstractContextManager[Executor]]:
    """What opens it, given the task and the number of rollouts at once."""
    if name not in EXECUTORS:
        raise BadInput(f"there is no executor {name!r}: choose from {', '.join(EXECUTORS)}")
    if name == "local":
        return lambda task, _: nullcontext(partial(run_rollout, task))
    for module in ("ray", "cloudpickle"):
        require_extra("ray", module, "--executor ray")
    # Under `uv run`, Ray would upload the working folder and start workers in a new environment.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    from harness_search.runs.ray.cluster import RayExecutor

    return lambda task, workers: closing(RayExecutor(task, workers))
