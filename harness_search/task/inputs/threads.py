"""Joins logs into conversations. Where each request is logged, one is the start of the next."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_search.common.data import Json, digest
from harness_search.task.case import Split
from harness_search.task.exact import folded
from harness_search.task.inputs.conversation import calls_of, text_in
from harness_search.task.inputs.record import Record
from harness_search.task.splits import Ties


@dataclass(frozen=True, slots=True)
class LoggedReply:
    at: int
    request: str | None
    """The text of the user's last message, if there is one."""
    before: str
    """A hash of all the messages before it."""
    exchange: str
    """A hash of it and of what it answers, whatever came earlier."""


@dataclass(eq=False)
class Log:
    messages: list[Json]
    tools: str | None
    """The hash of the tools that it lists, if it has such a list."""
    record: Record
    id: str = ""
    split: Split | None = None
    group: str | None = None
    data: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_request = self.record.requests > 0
        prompts = (text_in(m) for m in self.messages if m["role"] == "system")
        self.system_prompt = "\n\n".join(prompts)
        self.replies: dict[str, LoggedReply] = {}
        """The assistant's messages, each by a hash of what was said up to and with it."""
        # An agent may write a new system prompt for each request, as with the time of day.
        key = digest(self.split, self.group, self.is_request or self.system_prompt)
        before, start, request = "", 0, None
        for at, message in enumerate(self.messages):
            if message["role"] == "user":
                request = text_in(message)
            elif message["role"] == "assistant":
                since = self.messages[start:at]
                said = [m["content"] for m in since if m["role"] in ("user", "tool")]
                exchange = digest(said, _move(message))
                key, before, start = digest(key, exchange), digest(before, since), at
                self.replies[key] = LoggedReply(at, request, before, exchange)
        self.end = key

    @property
    def recorded(self) -> list[str]:
        return list(self.replies)[-self.record.requests :] if self.is_request else []

    @property
    def cut_off(self) -> str | None:
        """The `exchange` of its last reply, if that ended at a token limit."""
        return self.replies[self.end].exchange if self.record.cut_off and self.replies else None

    @property
    def has_calls(self) -> bool:
        return any("tool_calls" in message for message in self.messages)


def _move(reply: Json) -> object:
    """What stays the same when a client sends a reply back in its next request."""
    try:
        return calls_of(reply) or text_in(reply).strip()
    except ValueError:
        return [call["function"] for call in reply["tool_calls"]]


@dataclass
class Thread:
    """One conversation."""

    log: Log
    """The longest of its logs."""
    group: str
    steps: list[tuple[Log, LoggedReply]]
    """Each reply, with the log that shows best what the model was sent."""


def without_cut_off(logs: Sequence[Log], threads: list[Thread], dropped: Counter[str]) -> None:
    """Such a reply is no step, but stays in the history of later ones."""
    cut = {log.cut_off for log in logs}
    for thread in threads:
        whole = [(log, reply) for log, reply in thread.steps if reply.exchange not in cut]
        dropped["replies that were cut off at a token limit"] += len(thread.steps) - len(whole)
        thread.steps = whole


def join_logs(logs: Sequence[Log]) -> list[Thread]:
    """In an order that does not depend on that of the logs."""
    ordered = sorted(
        (log for log in logs if log.replies),
        key=lambda log: (log.end, log.replies[log.end].before, log.id),
    )
    continued = {key for log in ordered for key in log.replies if key != log.end}
    longest = [log for log in ordered if log.end not in continued]
    sharing = Counter(key for log in longest for key in log.replies)
    recorded = _Recorded(ordered)
    groups, ties = _groups(longest)
    owners: dict[str, str] = {}
    threads = []
    for log in longest:
        steps, own = [], set(log.recorded)
        # In a mere sample of the requests, it says nothing how often one of them was logged.
        is_complete = all(recorded.exchanges[r.exchange] for r in [*log.replies.values()][-2:])
        for key, reply in log.replies.items():
            source = log if key in own or not log.is_request else recorded.log_of(key, reply)
            # Logged once, it happened once: here the conversation forks, or its start was trimmed.
            if is_complete and recorded.exchanges[reply.exchange] == 1:
                if reply.exchange in owners:
                    ties.join(owners[reply.exchange], groups[log])
                owners[reply.exchange] = groups[log]
            if source is None and (sharing[key] > 1 or recorded.exchanges[reply.exchange]):
                continue  # the agent's own text, such as an example, or another log's step
            if len(recorded.logs.get(key, ())) == 1 and not recorded.take(key):
                continue
            steps.append((source or log, (source or log).replies[key]))
        threads.append((log, steps))
    return [Thread(log, ties.root(groups[log]), steps) for log, steps in threads]


class _Recorded:
    """The replies that were logged as such, and not only sent back with a later request."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self.logs: defaultdict[str, list[Log]] = defaultdict(list)
        self.exchanges: Counter[str] = Counter()
        self._exact: dict[tuple[str, str], Log] = {}
        self._taken: set[str] = set()
        for log in logs:
            for key in log.recorded:
                self.logs[key].append(log)
                self.exchanges[log.replies[key].exchange] += 1
                self._exact[key, log.replies[key].before] = log

    def log_of(self, key: str, reply: LoggedReply) -> Log | None:
        return self._exact.get((key, reply.before)) or next(iter(self.logs.get(key, ())), None)

    def take(self, key: str) -> bool:
        """True the first time."""
        is_new = key not in self._taken
        self._taken.add(key)
        return is_new


def _groups(logs: Sequence[Log]) -> tuple[dict[Log, str], Ties]:
    """Each log's group. Groups that hold the same conversations are tied."""
    groups: dict[Log, str] = {}
    contents: defaultdict[str, set[str]] = defaultdict(set)
    for log in logs:
        content = _content_group(log)
        groups[log] = log.group or content
        contents[groups[log]].add(content)
    ties = Ties()
    first: dict[frozenset[str], str] = {}
    for group, held in contents.items():
        ties.join(group, first.setdefault(frozenset(held), group))
    return groups, ties


def _content_group(log: Log) -> str:
    """Conversations are duplicates if the user said the same throughout, to the same first call."""
    said = [folded(text_in(m)) for m in log.messages if m["role"] == "user"]
    first = next((_move(m) for m in log.messages if "tool_calls" in m), None)
    return digest(said, first)[:12]
