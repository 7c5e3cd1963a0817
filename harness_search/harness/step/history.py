"""The messages that the model is sent, and the condenser that shortens them."""

from collections.abc import Callable, Sequence

from harness_search.common.data import Json, as_text
from harness_search.harness.schema import Condenser
from harness_search.harness.step.current_model import Ask
from harness_search.harness.step.hooks import trim
from harness_search.harness.step.messages import parse_arguments, text_of, with_text
from harness_search.models.content import content_of
from harness_search.models.exchange import REASONING_FIELDS, Reply, Request, tool_call

SUMMARY_PROMPT = (
    "Below is the work so far on a task. Summarise it for whoever goes on with the task: what "
    "was done, the facts and ids that were found, and what is left to do."
)
SUMMARY_INPUT_CHARS = 16_000
CUT_OFF_CHARS = 500
_SIGNED = set(REASONING_FIELDS) - {"reasoning_content", "reasoning"}


class History:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._request: Json = {"role": "user"}
        self._request_at = 0
        self._steps: list[int] = []
        """Where each of the model's replies to the request begins."""

    @property
    def steps(self) -> int:
        return len(self._steps)

    @property
    def has_notes(self) -> bool:
        """Whether the model has been corrected since the request."""
        return any(one["role"] == "user" for one in self.messages[self._request_at + 1 :])

    def add_request(self, message: Json) -> None:
        """A user's turn. Neither it nor anything before it is condensed."""
        self._request, self._request_at, self._steps = message, len(self.messages), []
        self.messages.append(message)

    def with_request(self, text: str) -> list[Json]:
        """The messages, with the request as the user wrote it: without skills or a summary."""
        before, after = self.messages[: self._request_at], self.messages[self._request_at + 1 :]
        return [*before, {"role": "user", "content": text}, *after]

    def add_reply(self, reply: Reply, calls: Sequence[Json]) -> None:
        """The model's own message, with its reasoning, and those of its calls that get a result."""
        message = {key: value for key, value in reply.message.items() if key != "tool_calls"}
        if calls:
            message["tool_calls"] = list(map(_with_valid_json, calls))
        else:
            text = trim(reply.text, CUT_OFF_CHARS) if reply.cut_off else reply.text
            message |= {"role": "assistant", "content": text or "(empty)"}
        self.add_step(message)

    def add_step(self, message: Json) -> None:
        self._steps.append(len(self.messages))
        self.messages.append(message)

    def add_result(self, call_id: str, text: str, media: Sequence[Json] = ()) -> None:
        content = content_of(text, media)
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": content})

    def add_note(self, text: str) -> None:
        self.messages.append({"role": "user", "content": text})

    def condense(self, settings: Condenser, keep_steps: int, ask: Ask) -> str:
        """Put a summary in place of all but the last steps and system messages, and return it."""
        end = self._steps[-keep_steps] if keep_steps else len(self.messages)
        summary = _summary(settings, self.messages[self._request_at : end], ask)
        # It is joined to the request, so that roles alternate.
        prompts = [one for one in self.messages[self._request_at : end] if one["role"] == "system"]
        kept = [with_text(self._request, [summary]), *prompts]
        self.messages[self._request_at : end] = kept
        removed = end - self._request_at - len(kept)
        self._steps = [at - removed for at in self._steps if at >= end]
        self.drop_signed_reasoning()
        return summary

    @property
    def has_signatures(self) -> bool:
        """Whether it holds reasoning that the provider wants back, and that an agent never sees."""
        replies = [self.messages[at] for at in self._steps]
        calls = [call for reply in replies for call in reply.get("tool_calls", ())]
        return any(not _SIGNED.isdisjoint(one) for one in replies + calls)

    def drop_signed_reasoning(self) -> None:
        """Claude refuses its earlier reasoning once anything before it has changed."""
        self._rewrite_replies(_without_signed_reasoning)

    def drop_reasoning(self) -> None:
        """One model's reasoning and signatures mean nothing to another, or are refused."""
        self._rewrite_replies(_without_reasoning)

    def _rewrite_replies(self, rewrite: Callable[[Json], Json]) -> None:
        self.messages = [rewrite(m) if m["role"] == "assistant" else m for m in self.messages]


def _summary(settings: Condenser, messages: Sequence[Json], ask: Ask) -> str:
    if settings.kind == "summary":
        work = trim("\n".join(map(_line, messages)), SUMMARY_INPUT_CHARS)
        asked = [{"role": "system", "content": SUMMARY_PROMPT}, {"role": "user", "content": work}]
        if text := ask(Request(asked)).text:
            return f"Summary of your earlier steps:\n{text}"
    return "Your earlier steps are left out."


def _line(message: Json) -> str:
    functions = (call["function"] for call in message.get("tool_calls", ()))
    calls = " ".join(f"{function['name']}({function['arguments']})" for function in functions)
    return f"{message['role']}: {text_of(message)}{calls}"


def _with_valid_json(call: Json) -> Json:
    """Some servers fail every later request if the history holds broken arguments."""
    function = call["function"]
    arguments = as_text(parse_arguments(function["arguments"]) or {})
    return call | {"function": function | {"arguments": arguments}}


def _without_signed_reasoning(message: Json) -> Json:
    details = message.get("reasoning_details") or ()  # Claude's, by way of OpenRouter
    if message.get("thinking_blocks") or any("anthropic" in str(d.get("format")) for d in details):
        return _without_reasoning(message)
    return message


def _without_reasoning(message: Json) -> Json:
    kept: Json = {key: message[key] for key in ("role", "content") if key in message}
    if calls := message.get("tool_calls"):
        kept["tool_calls"] = [
            tool_call(call["id"], call["function"]["name"], call["function"]["arguments"])
            for call in calls
        ]
    return kept
