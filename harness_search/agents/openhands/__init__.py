"""The OpenHands agent. Its modules import the SDK, which is optional and slow to load."""

from functools import cache
from importlib import import_module

from harness_search.common.environment import variables_set
from harness_search.common.extras import require_extra
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.trajectory import Trajectory
from harness_search.models.wire.hosted import load_litellm
from harness_search.task.session import Session

_IMPORT_SETTINGS = {
    "OPENHANDS_SUPPRESS_BANNER": "1",
    "LOG_AUTO_CONFIG": "false",  # or it takes over the root logger
    "DEBUG_LLM": "false",  # or it waits for input
    # Tracing starts at import if one of these has a value, and sends each conversation away.
    "LMNR_PROJECT_API_KEY": "",
    "OTEL_ENDPOINT": "",
    "OTEL_EXPORTER_OTLP_ENDPOINT": "",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "",
}


def run(model: HarnessedModel, session: Session) -> Trajectory:
    load_sdk()
    from harness_search.agents.openhands.task_agent import TaskAgent

    return TaskAgent(model, session).run()


@cache
def load_sdk() -> None:
    """Import the SDK without its banner, its logging and its tracing."""
    load_litellm()
    with variables_set(_IMPORT_SETTINGS):
        import_sdk()


def import_sdk() -> None:
    """Import the SDK as a user's own program would."""
    require_extra("openhands", "openhands.sdk", "the OpenHands agent")
    import_module("openhands.sdk")
