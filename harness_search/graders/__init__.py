"""Ready graders. Each is frozen, and its repr changes only when its grading does."""

from harness_search.graders.calls import ToolCalls as tool_calls
from harness_search.graders.combined import Combined as combine
from harness_search.graders.confirmation import Confirmed as confirmed
from harness_search.graders.fields import JsonFields as json_fields
from harness_search.graders.model_judge import Judge as judge
from harness_search.graders.program import command
from harness_search.graders.quantity import Numeric as numeric
from harness_search.task.exact import exact

__all__ = [
    "combine",
    "command",
    "confirmed",
    "exact",
    "json_fields",
    "judge",
    "numeric",
    "tool_calls",
]
