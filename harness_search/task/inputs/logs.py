"""Logs of an agent that does the workflow well, as worked examples for the proposers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from harness_search.common.errors import BadInput
from harness_search.harness.schema import Example
from harness_search.task.case import Case
from harness_search.task.inputs.cases import LOGGED_ANSWER, as_case, load_cases
from harness_search.task.inputs.messages import messages_in
from harness_search.task.inputs.record import Record
from harness_search.task.inputs.sources import read_source
from harness_search.task.splits import identity
from harness_search.task.task import Task


def load_teacher_traces(task: Task, train_cases: Sequence[Case]) -> dict[str, Example]:
    """A trace for each train case that has one, from `task.teacher` or else the cases' own logs.

    Proposers read the result, so a log that may belong to any other case is left out.
    """
    train = {case.id: case for case in train_cases if case.split == "train"}
    pairs = ((case, case) for case in train.values()) if task.teacher is None else _matched(task)
    traces: dict[str, Example] = {}
    for case, log in pairs:
        if (
            case.id in train
            and LOGGED_ANSWER in log.data
            and isinstance(log.data.get("calls"), list)
        ):
            answer = log.data[LOGGED_ANSWER]
            trace = Example(input=case.input, calls=log.data["calls"], answer=answer, case=case.id)
            traces[case.id] = min(trace, traces.get(case.id, trace), key=_preference)
    return {key: trace for key, trace in traces.items() if trace.calls or trace.answer}


def _preference(trace: Example) -> tuple[bool, int, str]:
    """Among logs of one case: finished, then short, and never by their order in the file."""
    return trace.answer is None, len(trace.calls), trace.model_dump_json()


def _matched(task: Task) -> Iterator[tuple[Case, Case]]:
    """Each train case with each of its logs."""
    by_id = {case.id: case for case in load_cases(task)}
    by_input: defaultdict[str, list[Case]] = defaultdict(list)
    for case in by_id.values():
        by_input[identity(case, stateful=False)].append(case)
    source = read_source(task, "teacher")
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
        problems = {identity(owner, stateful=task.setup is not None) for owner in owners}
        if len(problems) == 1 and all(owner.split == "train" for owner in owners):
            yield from ((owner, log) for owner in owners)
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
