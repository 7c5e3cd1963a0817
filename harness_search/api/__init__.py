"""optimize, evaluate and solve: they wire the other parts together."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness_search.api.live import solve as solve
    from harness_search.api.measure import check_model as check_model
    from harness_search.api.measure import evaluate as evaluate
    from harness_search.api.search import optimize as optimize
    from harness_search.api.wiring import Location as Location

# Names load on first use, so that an evaluation does not wait for the strategies and proposers.
_MODULES = {
    "Location": "wiring",
    "check_model": "measure",
    "evaluate": "measure",
    "optimize": "search",
    "solve": "live",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
