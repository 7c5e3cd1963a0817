"""A task's cases, validated and split."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput, one_line
from harness_search.common.limits import check_value
from harness_search.task.case import Case
from harness_search.task.exact import exact, folded
from harness_search.task.inputs.cells import is_blank
from harness_search.task.inputs.conversation import read_conversation, text_in
from harness_search.task.inputs.fields import field_text, fields_of, label, split_of
from harness_search.task.inputs.messages import first_turn, messages_in, system_prompt
from harness_search.task.inputs.record import Columns, Record, no_column
from harness_search.task.inputs.sources import RecordSource, read_source
from harness_search.task.inputs.step_task import logged_steps, whole_conversations
from harness_search.task.inputs.transcripts import (
    awaits_expected,
    check_expected,
    has_reply,
    log_under_input,
    may_hold_answer,
)
from harness_search.task.inputs.varying_prompts import shared_prompt
from harness_search.task.splits import assign_splits
from harness_search.task.task import Task

LOGGED_ANSWER = "logged_answer"
"""The key in `case.data` that a case has if it came from a log."""


def load_cases(task: Task) -> list[Case]:
    """The cases, in an order that depends on their ids alone: any prefix is a fair sample."""
    if steps := logged_steps(task):
        return list(steps.cases)
    return [case for case, _ in cases_with_records(task)]


def cases_with_records(task: Task) -> list[tuple[Case, Record]]:
    """For a task whose records are a case each."""
    source = whole_conversations(read_source(task, "cases"))
    read = [_read(record, source.columns) for record in source.records]
    drafts = _with_system_prompts(task, source, read)
    if any(LOGGED_ANSWER in case.data for case in drafts):
        _check_logs(source, drafts)
    cases: dict[str, Case] = {}
    records: dict[str, Record] = {}
    for record, case in zip(source.records, _with_ids(drafts), strict=True):
        if case.id in cases:
            raise BadInput(
                f"{record.where}: the id {one_line(case.id, 60)!r} is also that of "
                f"{records[case.id].where.removeprefix(f'{source.name}, ')}; "
                "make ids unique, or drop them"
            )
        if task.grade in (None, exact) and is_blank(case.expected):
            raise BadInput(
                f"{record.where}: there is no `expected` to compare the answer with; "
                "add it, have `--teacher MODEL` answer it, or give the task a grader of its own"
            )
        cases[case.id], records[case.id] = case, record
    ordered = [cases[key] for key in sorted(cases, key=digest)]
    split = assign_splits(ordered, stateful=task.uses_case_data)
    return [(case, records[case.id]) for case in split]


def _with_system_prompts(
    task: Task, source: RecordSource, read: list[tuple[Case, str | None]]
) -> list[Case]:
    """One prompt for all logs is the task's instructions. Prompts that differ are part of cases."""
    if source.system == "input":
        return [
            replace(case, input=f"{prompt}\n\n{case.input}") if prompt else case
            for case, prompt in read
        ]
    places: dict[str, str] = {}
    for record, (_, prompt) in zip(source.records, read, strict=True):
        if prompt is not None:
            places.setdefault(" ".join(prompt.split()), record.where)
    if len(places) > 1 and source.system != "drop":
        shared = shared_prompt(prompt for _, prompt in read if prompt is not None)
        is_plain = not (task.has_program or task.user or task.agent == "openhands")
        if is_plain and shared.split() == task.instructions.split():
            return [case if prompt is None else _prompted(case, prompt) for case, prompt in read]
        first, second, *_ = places.values()
        raise BadInput(
            f"{second}: its system prompt differs from that of "
            f"{first.removeprefix(f'{source.name}, ')}, and the model would see neither; add "
            "?system=input to the path to put each before its request, or ?system=drop if the "
            "difference does not matter (in a list, edit the messages)"
        )
    return [case for case, _ in read]


def _prompted(case: Case, prompt: str) -> Case:
    """Logs of one request share a split, whatever the date was."""
    system = [{"role": "system", "content": prompt}] * bool(prompt)
    group = case.group or digest(folded(case.input))[:12]
    return replace(case, messages=(*system, {"role": "user", "content": case.input}), group=group)


def has_logged_prompt(case: Case) -> bool:
    """Its model is to get the log's own prompt, as through the proxy."""
    return bool(case.messages) and LOGGED_ANSWER in case.data


def _check_logs(source: RecordSource, cases: list[Case]) -> None:
    for record, case in zip(source.records, cases, strict=True):
        if has_reply(case.input):  # beside logs, it is likely to be one
            raise may_hold_answer(record.where)
    first_turns = {digest(case.input, case.expected, case.data) for case in cases}
    if len(first_turns) == 1 and len({digest(messages_in(r.value)) for r in source.records}) > 2:
        raise BadInput(
            f"{source.name}: every log has the same first turn, and only that turn is used; "
            "remove the examples or the greeting that the logs start with"
        )


def as_case(record: Record, columns: Mapping[str, str]) -> Case:
    """The record as a case, whose id is empty if the record has none."""
    return _read(record, columns)[0]


def _read(record: Record, columns: Mapping[str, str]) -> tuple[Case, str | None]:
    """The case and, if it is a log, its system prompt."""
    where = record.where
    if isinstance(given := record.value, Case) and given.step_kind:
        return given, None
    fields, data = fields_of(record, columns)
    check_value([*fields.values(), *data.values()], where)
    if is_blank(fields.get("input")):
        messages = messages_in(data)
    else:
        messages = log_under_input(
            fields["input"], fields.get("expected"), data.get("calls"), where
        )
    history: list[Json] = []
    if isinstance(given, Case) and given.messages:
        history, messages = _history(list(given.messages), {}, where), None
    elif messages and awaits_expected(messages, fields.get("expected")):
        history, messages = _history(messages, data, where), None
        data = _without_log(data)
    if history and (not isinstance(given, Case) or is_blank(fields["input"])):
        fields["input"] = next(text_in(m) for m in reversed(history) if m["role"] == "user")
    if messages:
        fields, data = _from_log(messages, fields, data, where)
    if "input" not in fields:
        if logs := [key for key, value in data.items() if messages_in(value)]:
            raise BadInput(f"{where}: to read `{logs[0]}` as a log, add ?messages={logs[0]}")
        raise no_column(where, "input", [*fields, *data])
    if is_blank(fields["input"]):
        raise BadInput(f"{where}: `input` is empty; fill it in, or delete the row")
    expected = fields.get("expected")
    if is_blank(expected) and (isinstance(data, Columns) or not isinstance(expected, str)):
        expected = None
    case = Case(
        id=label(fields.get("id"), "id", where),
        input=field_text(fields["input"], "input", where),
        expected=field_text(expected, "expected", where) if isinstance(expected, str) else expected,
        data=data,
        split=split_of(fields.get("split"), where) or record.split,
        group=label(fields.get("group"), "group", where) or None,
        messages=tuple(history),
    )
    return case, system_prompt(messages, data) if messages else None


def _history(messages: list[Any], columns: Json, where: str) -> list[Json]:
    check_value(messages, where)
    history, cut = read_conversation(messages, columns, where)
    if cut or not any(message["role"] == "user" for message in history):
        raise BadInput(f"{where}: {cut or 'no message is from the user'}; fix or drop this case")
    return history


def _without_log(data: Json) -> Json:
    kind = Columns if isinstance(data, Columns) else dict
    return kind((key, value) for key, value in data.items() if key not in ("messages", "tools"))


def _from_log(messages: list[Any], fields: Json, data: Json, where: str) -> tuple[Json, Json]:
    check_value(messages, where)
    turn = first_turn(messages, where)
    calls = [call.model_dump() for call in turn.calls]
    check_value(calls, where)  # their arguments were text until now
    data = _without_log(data)
    if calls or turn.answer or is_blank(data.get("calls")):  # else it is only a request
        data |= {"calls": calls, LOGGED_ANSWER: turn.answer}
    if is_blank(fields.get("expected")):
        return fields | {"input": turn.input, "expected": turn.answer}, data
    check_expected(messages, fields["expected"], turn.answer, where)
    return fields | {"input": turn.input}, data


def _with_ids(cases: list[Case]) -> Iterator[Case]:
    """An id comes from the input, so that correcting an answer or adding a column keeps it."""
    inputs = Counter(case.input for case in cases if not case.id)
    copies: Counter[str] = Counter()
    for case in cases:
        if case.id:
            yield case
            continue
        rest = (case.expected, case.data, case.split, case.group) if inputs[case.input] > 1 else ()
        name = digest(case.input, *rest, *case.messages)[:12]
        copies[name] += 1
        yield replace(case, id=name if copies[name] == 1 else f"{name}-{copies[name]}")
