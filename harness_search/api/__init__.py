"""optimize, evaluate and solve: they wire the other parts together."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness_search.api.evaluation import check_model as check_model
    from harness_search.api.evaluation import evaluate as evaluate
    from harness_search.api.live import solve as solve
    from harness_search.api.measurement import Location as Location
    from harness_search.api.search import optimize as optimize

# Names load on first use, so that an evaluation does not wait for the strategies and proposers.
_MODULES = {
    "Location": "measurement",
    "check_model": "evaluation",
    "evaluate": "evaluation",
    "optimize": "search",
    "solve": "live",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
