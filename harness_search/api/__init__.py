"""optimize, evaluate and solve: they wire the other parts together."""

from harness_search.api.live import solve
from harness_search.api.measure import check_model, evaluate
from harness_search.api.search import optimize
from harness_search.api.wiring import Location

__all__ = ["Location", "check_model", "evaluate", "optimize", "solve"]
