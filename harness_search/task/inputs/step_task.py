"""Decides whether a task's cases are logged steps, and reads them."""

from collections import Counter
from dataclasses import replace
from weakref import WeakKeyDictionary

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput
from harness_search.common.limits import check_value
from harness_search.task.inputs.cells import as_builtin, is_blank
from harness_search.task.inputs.conversation import read_conversation, read_tools
from harness_search.task.inputs.fields import fields_of, label, split_of
from harness_search.task.inputs.logged_tools import LoggedTools, logged_tools
from harness_search.task.inputs.messages import SYSTEM_COLUMNS, has_calls, messages_in
from harness_search.task.inputs.sources import RecordSource, read_source
from harness_search.task.inputs.steps import LoggedSteps, as_steps
from harness_search.task.inputs.threads import Log
from harness_search.task.logged_step import LoggedStep
from harness_search.task.task import Task

_read: WeakKeyDictionary[LoggedTools, tuple[object, LoggedSteps]] = WeakKeyDictionary()
"""What `as_step_task` read, and from which source, so that large logs are read once."""


def as_step_task(task: Task) -> Task:
    """A task of logs with calls, and nothing of its own to run or grade, replays their steps."""
    has_own = task.tools or task.grade or task.setup or task.has_program
    if has_own or getattr(task, "user", None) or getattr(task, "output", None):
        return task
    try:
        source = read_source(task, "cases")
    except BadInput:  # `load_cases` reports it, and serving needs no cases
        return task
    logs = [messages_in(record.value) for record in source.records]
    if not all(logs) or not any(map(has_calls, logs)):
        return task
    steps = _steps(source)
    _read[steps.tools] = task.cases, steps
    return replace(task, tools=[steps.tools], grade=LoggedStep())


def logged_steps(task: Task) -> LoggedSteps | None:
    """None unless the task came from `as_step_task`."""
    if (tools := logged_tools(task.tools)) is None:
        return None
    given, steps = _read.get(tools, (None, None))
    return steps if given is task.cases else _steps(read_source(task, "cases"))


def _steps(source: RecordSource) -> LoggedSteps:
    logs, dropped = [], Counter(source.dropped)
    lists: dict[str, list[Json]] = {}
    for record in source.records:
        where = record.where
        fields, data = fields_of(record, source.columns)
        check_value([*fields.values(), *data.values()], where)
        messages, cut = read_conversation(messages_in(record.value) or [], data, where)
        if cut:
            dropped[f"ends of logs, from where {cut}"] += 1
        key = None
        if not is_blank(listed := as_builtin(data.get("tools", data.get("functions")), 1)):
            tools = read_tools(listed, where)
            lists.setdefault(key := digest(tools), tools)
        used = ("messages", "tools", "functions", *SYSTEM_COLUMNS)
        log = Log(
            messages,
            key,
            record.is_request,
            label(fields.get("id"), "id", where),
            split_of(fields.get("split"), where) or record.split,
            label(fields.get("group"), "group", where) or None,
            {name: value for name, value in data.items() if name not in used},
        )
        logs.append(log)
    return as_steps(source.name, logs, lists, dropped)
