"""Decides whether a task's cases are logged steps, and reads them."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput
from harness_search.common.limits import check_value
from harness_search.task.case import Case
from harness_search.task.inputs.cells import as_builtin, is_blank
from harness_search.task.inputs.conversation import read_conversation, read_tools
from harness_search.task.inputs.fields import fields_of, label, split_of
from harness_search.task.inputs.logged_tools import LoggedTools, logged_tools
from harness_search.task.inputs.messages import SYSTEM_COLUMNS, has_calls, messages_in
from harness_search.task.inputs.sources import RecordSource, read_source
from harness_search.task.inputs.steps import (
    LoggedSteps,
    as_steps,
    without_side_requests,
)
from harness_search.task.inputs.threads import Log, join_logs
from harness_search.task.inputs.varying_prompts import shared_prompt
from harness_search.task.logged_step import LoggedStep
from harness_search.task.task import Task

_read: WeakKeyDictionary[LoggedTools, tuple[object, LoggedSteps]] = WeakKeyDictionary()
"""What `as_step_task` read, and from which source, so that large logs are read once."""


def as_step_task(task: Task) -> tuple[Task, str | None]:
    """A task of logs with calls, and nothing of its own to run or grade, replays their steps.

    Also returns the system prompt that the logs give a task with no instructions.
    """
    if task.tools or task.grade or task.setup or task.has_program or task.user or task.output:
        return task, None
    try:
        source = read_source(task, "cases")
    except BadInput:  # `load_cases` reports it, and serving needs no cases
        return task, None
    logs = [messages_in(record.value) for record in source.records]
    if all(logs) and any(map(has_calls, logs)) and not _has_expected(source):
        steps = _steps(source)
        _read[steps.tools] = task.cases, steps
        return replace(task, tools=[steps.tools], grade=LoggedStep()), steps.tools.system_prompt
    if all(record.requests for record in source.records) and source.system is None:
        logs_read = _logs(whole_conversations(source))[0]
        return task, shared_prompt(log.system_prompt for log in logs_read)
    if all(logs) and source.system is None:
        with suppress(BadInput):  # `load_cases` reports it
            prompts = [log.system_prompt for log in _logs(source)[0]]
            if len({" ".join(prompt.split()) for prompt in prompts}) > 1:
                return task, shared_prompt(prompts)
    return task, None


def logged_steps(task: Task) -> LoggedSteps | None:
    """None unless the task came from `as_step_task`, and still has logs as its cases."""
    if (tools := logged_tools(task.tools)) is None:
        return None
    given, steps = _read.get(tools, (None, None))
    if given is task.cases or (
        steps and isinstance(task.cases, list) and task.cases == steps.cases
    ):
        return steps
    source = read_source(task, "cases")
    return None if isinstance(source.records[0].value, Case) else _steps(source)


def whole_conversations(source: RecordSource) -> RecordSource:
    """Where each request is logged, only the last of each conversation."""
    if not all(record.requests for record in source.records):
        return source
    logs, lists, dropped = _logs(source)
    threads = join_logs(without_side_requests(logs, lists, dropped))
    cut = {log.cut_off for log in logs}
    whole = [t.log for t in threads if cut.isdisjoint(r.exchange for r in t.log.replies.values())]
    if threads and not whole:
        raise BadInput(f"{source.name}: every log has a reply that was cut off; add whole ones")
    dropped["logs with a reply that was cut off at a token limit"] += len(threads) - len(whole)
    return replace(source, records=[log.record for log in whole], dropped=+dropped)


def _has_expected(source: RecordSource) -> bool:
    """The user has said what each answer is to be, and the steps would pass that over."""
    rows = (fields_of(record, source.columns)[0] for record in source.records)
    return all(not is_blank(fields.get("expected")) for fields in rows)


def _steps(source: RecordSource) -> LoggedSteps:
    return as_steps(source.name, *_logs(source))


def _logs(source: RecordSource) -> tuple[list[Log], dict[str, list[Json]], Counter[str]]:
    """The logs, their lists of tools by hash, and what was left out."""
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
            record,
            label(fields.get("id"), "id", where),
            split_of(fields.get("split"), where) or record.split,
            label(fields.get("group"), "group", where) or None,
            {name: value for name, value in data.items() if name not in used},
        )
        logs.append(log)
    return logs, lists, dropped
