"""Joins logs into conversations. Where each request is logged, one is the start of the next."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness_search.common.data import Json, digest
from harness_search.task.case import Split
from harness_search.task.exact import folded
from harness_search.task.inputs.conversation import calls_of, text_in
from harness_search.task.inputs.record import Record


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
        self.replies: dict[str, int] = {}
        """Where each assistant message is, by a hash of the conversation up to and with it."""
        self.hashes: dict[int, str] = {}
        """By the same places, a hash of exactly what came before."""
        self.requests: dict[int, str] = {}
        """By the same places, the text of the user's last message, if there is one."""
        # An agent may write a new system prompt for each request, as with the time of day.
        key = digest(self.split, self.group, self.is_request or self.system_prompt)
        exact, start, request = "", 0, None
        for at, message in enumerate(self.messages):
            if message["role"] == "user":
                request = text_in(message)
            elif message["role"] == "assistant":
                if request is not None:
                    self.requests[at] = request
                since = self.messages[start:at]
                said = [m["content"] for m in since if m["role"] in ("user", "tool")]
                key, exact, start = digest(key, said, _move(message)), digest(exact, since), at
                self.replies[key], self.hashes[at] = at, exact
        self.end = key

    @property
    def recorded(self) -> list[str]:
        """The replies that were logged as such, and not just sent back with a later request."""
        return list(self.replies)[-self.record.requests :] if self.is_request else []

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
    steps: list[tuple[Log, int]]
    """Each reply: the log that shows best what the model was sent, and its place in that log."""


def join_logs(logs: Sequence[Log]) -> Iterator[Thread]:
    """In an order that does not depend on that of the logs."""
    logs = [log for log in logs if log.replies]
    continued = {key for log in logs for key in log.replies if key != log.end}
    ordered = sorted(logs, key=lambda log: (log.end, [*log.hashes.values()][-1:], log.id))
    recorders: defaultdict[str, list[Log]] = defaultdict(list)
    by_start: dict[tuple[str, str], Log] = {}
    for log in ordered:
        for key in log.recorded:
            recorders[key].append(log)
            by_start[key, log.hashes[log.replies[key]]] = log
    longest = [log for log in ordered if log.end not in continued]
    sharing = Counter(key for log in longest for key in log.replies)
    owners: dict[str, str] = {}
    for log in longest:
        group, steps, own_replies = log.group or _content_group(log), [], set(log.recorded)
        for key, at in log.replies.items():
            recorded = recorders.get(key, [])
            if log.is_request and key != log.end and sharing[key] > 1:
                if not recorded:  # the agent's own text, such as an example or a greeting
                    continue
                if len(recorded) == 1 and key in owners:  # the conversation forks after it
                    group = owners[key]
                    continue
            own = log
            if recorded and key not in own_replies:
                own = by_start.get((key, log.hashes[at]), recorded[0])
            steps.append((own, own.replies[key]))
        owners.update(dict.fromkeys(log.replies, group))
        yield Thread(log, group, steps)


def _content_group(log: Log) -> str:
    """Conversations are duplicates if the user said the same throughout, to the same first call."""
    said = [folded(text_in(m)) for m in log.messages if m["role"] == "user"]
    first = next((_move(m) for m in log.messages if "tool_calls" in m), None)
    return digest(said, first)[:12]
