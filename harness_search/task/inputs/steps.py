"""Logs as a task: each assistant message is a case."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput
from harness_search.task.case import Case
from harness_search.task.inputs.conversation import calls_of, text_in
from harness_search.task.inputs.logged_tools import TOOL_LIST, LoggedTools, inferred_tools
from harness_search.task.inputs.prefix import Prefix
from harness_search.task.inputs.threads import Log, Thread, join_logs, without_cut_off
from harness_search.task.inputs.varying_prompts import shared_prompt
from harness_search.task.splits import assign_splits


@dataclass(frozen=True)
class LoggedSteps:
    cases: list[Case]
    tools: LoggedTools
    conversations: int
    inferred: tuple[str, ...]
    """The tools that no log defines."""
    dropped: Mapping[str, int]
    """How many logs or messages were left out, by the reason."""


def as_steps(
    name: str, logs: Sequence[Log], lists: Mapping[str, list[Json]], dropped: Counter[str]
) -> LoggedSteps:
    """`lists` has the tools that logs list, by their hash."""
    threads = join_logs(without_side_requests(logs, lists, dropped))
    without_cut_off(logs, threads, dropped)
    copies: Counter[str] = Counter()
    dropped["logs with no reply"] += sum(not log.replies for log in logs)
    drafts = [draft for thread in threads for draft in _cases(thread, copies, dropped)]
    if not drafts:
        raise BadInput(f"{name}: no log has a reply to a request; add logs with both")
    uses = Counter(log.tools for _, log in drafts if log.tools)
    defined: dict[str, Json] = {}
    for key in sorted(uses, key=lambda key: (-uses[key], key)):
        for tool in lists[key]:
            defined.setdefault(_name(tool), tool)
    calls = (call for case, _ in drafts for call in case.data["calls"])
    inferred = inferred_tools(call for call in calls if call["name"] not in defined)
    every = defined | {_name(tool): tool for tool in inferred}
    return LoggedSteps(
        assign_splits(sorted((case for case, _ in drafts), key=lambda case: digest(case.id))),
        LoggedTools(
            list(every.values()),
            _own_lists(drafts, lists, every),
            shared_prompt(log.system_prompt for _, log in drafts),
        ),
        len({thread.group for thread in threads if thread.log.is_request})
        + sum(not thread.log.is_request for thread in threads),
        tuple(map(_name, inferred)),
        dict(+dropped),
    )


def without_side_requests(
    logs: Sequence[Log], lists: Mapping[str, list[Json]], dropped: Counter[str]
) -> Sequence[Log]:
    """An application also asks its model for titles and summaries, with no tools on offer."""
    with_tools = [log for log in logs if lists.get(log.tools or "")]
    if not with_tools:
        return logs
    prompts = {log.system_prompt for log in with_tools}
    continued = {key for log in with_tools for key in log.replies}

    def is_side(log: Log) -> bool:
        if lists.get(log.tools or "") or log.end in continued:
            return False
        if log.is_request and log.system_prompt not in prompts - {""}:
            return "tool_calls" not in log.messages[-1]
        return not log.has_calls and log.system_prompt not in prompts

    kept = [log for log in logs if not is_side(log)]
    dropped["side requests with no tools, such as for a title"] += len(logs) - len(kept)
    return kept


def _cases(
    thread: Thread, copies: Counter[str], dropped: Counter[str]
) -> Iterator[tuple[Case, Log]]:
    name = thread.log.id or thread.log.end[:12]
    copies[name] += 1
    name = name if copies[name] == 1 else f"{name}~{copies[name]}"
    for number, (log, step) in enumerate(thread.steps, 1):
        reply, before = log.messages[step.at], Prefix(log.messages, step.at, step.before)
        try:
            calls = calls_of(reply)
        except ValueError:
            dropped["replies with a call whose arguments are not a JSON object"] += 1
            continue
        if step.request is None:
            dropped["replies before the user's first message"] += 1
        elif not calls and not text_in(reply).strip():
            dropped["empty replies"] += 1
        else:
            case = Case(
                id=f"{name}-{number}",
                input=step.request,
                expected=None if calls else text_in(reply),
                data=thread.log.data | {"calls": calls},
                split=log.split,
                group=thread.group,
                messages=before,
                step_kind="call" if calls else "text",
            )
            yield case, log


def _own_lists(
    drafts: Sequence[tuple[Case, Log]], lists: Mapping[str, list[Json]], every: Mapping[str, Json]
) -> dict[str, list[Json]]:
    """Marks the steps that were offered other tools than the task's, and returns those."""
    whole = digest(list(every.values()))
    own: dict[str, list[Json]] = {}
    for case, log in drafts:
        if log.tools is None or log.tools == whole:
            continue
        called = {call["name"] for call in case.data["calls"]}
        missing = sorted(called - set(map(_name, lists[log.tools])))
        key = " ".join([log.tools, *missing])
        own.setdefault(key, [*lists[log.tools], *(every[name] for name in missing)])
        assert isinstance(case.data, dict)
        case.data[TOOL_LIST] = key
    return own


def _name(tool: Json) -> str:
    return str(tool["function"]["name"])
