"""What `check` says about a task's tools. Only those declared harmless are called."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from harness_search.common.data import as_text
from harness_search.common.errors import BadInput, Outage, one_line
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.harness.schema import Example
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.rehearsal.guesses import guess_arguments
from harness_search.search.proposers.rehearsal.play import expected_script
from harness_search.task.case import Case
from harness_search.task.inputs.record import listed
from harness_search.task.labels import labels_of
from harness_search.task.score import Call
from harness_search.task.session import Session, Ungraded
from harness_search.task.task import HOW_TO_DECLARE, Task
from harness_search.tools.functions import FunctionTool
from harness_search.tools.toolset import Toolset, ToolSpec

TRIED_CASES = 3
WRITE_CASES = 12
TIME_LIMIT_S = 5.0
"""For the writes, and again for the trial calls."""
MOST_NAMES = 20
_EXCEPTION = re.compile(r"[A-Za-z_]\w*(Error|Exception)\b")
_TYPE_KEYWORDS = {"type", "$ref", "enum", "const", "anyOf", "oneOf", "allOf"}


def what_runs(specs: Sequence[ToolSpec]) -> Iterator[str]:
    kinds = {
        None: "warning: these tools are undeclared, so they really run whenever a model calls "
        f"them: {{}}; {HOW_TO_DECLARE}",
        False: "These tools really run, also with guessed arguments, as they are declared "
        "harmless: {}.",
        True: "These tools are recorded, and do not run: {}.",
    }
    for side_effects, text in kinds.items():
        names = [spec.name for spec in specs if spec.side_effects is side_effects]
        if side_effects is not None and len(names) > MOST_NAMES:
            names[MOST_NAMES:] = [f"and {len(names) - MOST_NAMES} more"]
        if names:
            yield text.format(", ".join(names))


def schema_warnings(specs: Sequence[ToolSpec]) -> Iterator[str]:
    if silent := [spec.name for spec in specs if not spec.description.strip()]:
        yield f"these tools have no description; add a docstring: {listed(silent)}"
    untyped = [
        f"{spec.name}.{name}"
        for spec in specs
        for name, schema in spec.parameters.get("properties", {}).items()
        if not (isinstance(schema, dict) and schema.keys() & _TYPE_KEYWORDS)
    ]
    if untyped:
        yield f"these parameters have no type; add an annotation: {listed(untyped)}"


def unseen_writes(task: Task, cases: Sequence[Case], teacher: Mapping[str, Example]) -> list[str]:
    """The tools, harmless ones aside, whose calls were shown to make no difference to a grade."""
    train = {case.id: case for case in cases if case.split == "train"}
    writes = Writes(
        task,
        train,
        teacher,
        labels_of(cases),
        rehearse=False,
        sample=WRITE_CASES,
        time_limit_s=TIME_LIMIT_S,
    )
    with suppress(BadInput, Outage):  # the other checks report these
        return [name for name in writes.names if writes.visibility(name) == "blind"]
    return []


def failing_tools(task: Task, cases: Sequence[Case]) -> Iterator[str]:
    """The harmless functions, and harmless tools of servers, that fail on every trial call."""
    deadline = time.monotonic() + TIME_LIMIT_S
    for toolset in task.toolsets:
        if toolset.errors_are_text:
            verb, remedy = "failed", "unless the arguments are at fault, fix its server"
        elif isinstance(toolset, FunctionTool):
            verb, remedy = "raised", "fix it, or raise hs.ToolError if the arguments are at fault"
        else:
            continue
        for spec in (spec for spec in toolset.specs() if spec.is_harmless):
            error = None
            for case in cases[:TRIED_CASES]:
                error = time.monotonic() < deadline and _failure(task, case, toolset, spec)
                if not error:
                    break
            if error:
                cause = one_line(redact(error, secrets_in_environment()), 200)
                yield f"the tool {spec.name} {verb} on every trial call ({cause}); {remedy}"


def _failure(task: Task, case: Case, toolset: Toolset, spec: ToolSpec) -> str | None:
    listed_calls = [given for name, given in expected_script(task, case) if name == spec.name]
    guesses = [*filter(None, listed_calls), *guess_arguments(spec, case, ())]
    if not guesses:
        return None
    try:
        with Session(task, case) as session:
            call = session.call(spec.name, guesses[0])
    except Outage as outage:
        return str(outage)
    except (Ungraded, BadInput):  # the other checks report these
        return None
    if call.is_invalid or _blames_arguments(call):
        return None
    # A ToolError's message comes without the exception's name.
    return call.error if toolset.errors_are_text or _EXCEPTION.match(call.error or "") else None


def _blames_arguments(call: Call) -> bool:
    """As a KeyError for a guessed id does."""
    values = (re.escape(as_text(value)) for value in call.arguments.values())
    return any(re.search(rf"(?i)(?<!\w){value}(?!\w)", call.error or "") for value in values)
