"""How much of the work a harness leaves to its model."""

from collections.abc import Sequence
from typing import Literal

from harness_search.harness.bank import Move
from harness_search.harness.trajectory import Trajectory

type ModelWork = Literal["decision", "text", "none"]
"""The most that the model did in a rollout. "text": it wrote where a router had chosen to speak."""


def model_work(trajectory: Trajectory) -> ModelWork:
    asked = [route for route in trajectory.routes if route.asked_model]
    has_unrouted_step = not trajectory.routes or trajectory.usage.calls > len(asked)
    if has_unrouted_step or any(list(route.options) != [str(Move())] for route in asked):
        return "decision"
    return "text" if asked else "none"


def model_share(work: Sequence[ModelWork], *, is_text_graded: bool) -> float:
    """Of these rollouts, those whose score depends on the model."""
    return (work.count("decision") + work.count("text") * is_text_graded) / len(work)
