"""Logs of an agent that does the workflow well, as worked examples for the proposers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from harness_search.common.errors import BadInput
from harness_search.harness.schema import Example
from harness_search.task.case import Case
from harness_search.task.inputs.cases import LOGGED_ANSWER, as_case, cases_with_records, load_cases
from harness_search.task.inputs.conversation import read_conversation
from harness_search.task.inputs.messages import first_turn, messages_in
from harness_search.task.inputs.record import Record
from harness_search.task.inputs.sources import read_source
from harness_search.task.inputs.step_task import whole_conversations
from harness_search.task.inputs.transcripts import turn_starts
from harness_search.task.splits import identity
from harness_search.task.task import Task


def load_teacher_traces(
    task: Task, train_cases: Sequence[Case], *, later_turns: bool = True
) -> dict[str, Example]:
    """A trace for each train case that has one, from `task.teacher` or else the cases' own logs.

    Proposers read the result, so a log that may belong to any other case is left out.
    """
    train = {case.id: case for case in train_cases if case.split == "train"}
    traces: dict[str, tuple[Example, Record]] = {}
    for case, log, record in _own_logs(task, train) if task.teacher is None else _matched(task):
        if case.id in train and _is_log(log):
            answer = log.data[LOGGED_ANSWER]
            trace = Example(input=case.input, calls=log.data["calls"], answer=answer, case=case.id)
            rivals = [(trace, record), traces.get(case.id, (trace, record))]
            traces[case.id] = min(rivals, key=lambda rival: _preference(rival[0]))
    return {
        key: _with_later_turns(trace, record) if later_turns else trace
        for key, (trace, record) in traces.items()
        if trace.calls or trace.answer
    }


def as_solution(trace: Example, task: Task) -> Example:
    """What a rollout of the trace's case is to do: its first turn, or with a user all its calls."""
    if not trace.history:
        return trace
    history = list(trace.history)
    turns = [first_turn(history[start:], "") for start in turn_starts(history)]
    if task.user is None:
        return turns[0].model_copy(update={"case": trace.case})
    calls = tuple(call for turn in (*turns, trace) for call in turn.calls)
    return Example(input=turns[0].input, calls=calls, answer=trace.answer, case=trace.case)


def _with_later_turns(first: Example, record: Record) -> Example:
    """The last turn that has a reply, with all before it as its history."""
    with suppress(BadInput):  # a fault in a later turn leaves the first one of use
        messages, _ = read_conversation(messages_in(record.value) or [], {}, record.where)
        messages = [message for message in messages if message["role"] != "system"]
        while messages and messages[-1]["role"] == "user":
            messages.pop()
        if len(starts := turn_starts(messages)) > 1:
            history = tuple(messages[starts[0] : starts[-1]])
            turns = [first_turn(messages[start:], record.where) for start in starts]
            return turns[-1].model_copy(update={"history": history, "case": first.case})
    return first


def _is_log(case: Case) -> bool:
    return LOGGED_ANSWER in case.data and isinstance(case.data.get("calls"), list)


def _own_logs(task: Task, train: Mapping[str, Case]) -> Iterator[tuple[Case, Case, Record]]:
    if logged := [case for case in train.values() if _is_log(case)]:
        records = {case.id: record for case, record in cases_with_records(task)}
        yield from ((case, case, records.get(case.id, Record("", case))) for case in logged)


def _preference(trace: Example) -> tuple[bool, int, str]:
    """Among logs of one case: finished, then short, and never by their order in the file."""
    return trace.answer is None, len(trace.calls), trace.model_dump_json()


def _matched(task: Task) -> Iterator[tuple[Case, Case, Record]]:
    """Each train case with each of its logs."""
    by_id = {case.id: case for case in load_cases(task)}
    by_input: defaultdict[str, list[Case]] = defaultdict(list)
    for case in by_id.values():
        by_input[identity(case, stateful=False)].append(case)
    source = whole_conversations(read_source(task, "teacher"))
    any_known = False
    for record in source.records:
        log = _as_log(record, source.columns)
        owners = by_input.get(identity(log, stateful=False), [])
        named = by_id.get(log.id)
        # Logs may be numbered apart from the cases: an id gives way to another case's very input.
        if named and (not owners or any(owner is named for owner in owners)):
            owners = [named]
        any_known |= bool(owners)
        # With a `setup`, one input can be several problems, and the log solves only one of them.
        problems = {identity(owner, stateful=task.uses_case_data) for owner in owners}
        if len(problems) == 1 and all(owner.split == "train" for owner in owners):
            yield from ((owner, log, record) for owner in owners)
    if not any_known:
        raise BadInput(
            f"{source.name}: no log is of any case; give each log its case's `id`, "
            "or make its first user message the case's input"
        )


def _as_log(record: Record, columns: Mapping[str, str]) -> Case:
    messages = messages_in(record.value)
    if messages is None:
        raise BadInput(
            f"{record.where}: this is no log; write a list of messages with `role` and "
            "`content`, or an object with such `messages`"
        )
    fields = record.value if isinstance(record.value, Mapping) else {}
    log = {"id": fields.get(columns.get("id", "id")), "messages": messages}
    return as_case(replace(record, value=log), {})
