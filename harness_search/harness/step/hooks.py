"""Enforces a harness's hooks and stages on one agent."""

from collections import Counter
from collections.abc import Iterable, Sequence

from harness_search.common.data import Json, as_text, digest
from harness_search.harness import hooks as kinds
from harness_search.harness.agreement import agrees, asks_agreement
from harness_search.harness.schema import Harness, Stage
from harness_search.harness.step.conversation import Conversation


def trim(text: str, max_chars: int) -> str:
    """The start and the end of the text, and a marker for what is left out."""
    if len(text) <= max_chars:
        return text
    tail = max_chars // 4
    left_out = len(text) - max_chars
    return f"{text[: max_chars - tail]}\n[{left_out:,} characters left out]\n{text[-tail:]}"


class Hooks:
    def __init__(self, harness: Harness) -> None:
        self._hooks = [hook for _, hook in sorted(harness.hooks.items())]
        self._stages = list(harness.tools.stages)
        self._waiting_skills = [s for _, s in sorted(harness.skills.items()) if s.keywords]
        self._seen: list[str] = []
        self._made: Counter[str] = Counter()
        self._counts_repeats = any(isinstance(hook, kinds.NoRepeat) for hook in self._hooks)
        self._results: Counter[int] = Counter()
        self._succeeded: set[str] = set()

    @property
    def stage(self) -> Stage | None:
        return self._stages[0] if self._stages else None

    def set_aside(self) -> None:
        """From now on only calls are watched: there is no stage, and no say in when to stop."""
        ending = kinds.StopCheck | kinds.StopAfter
        self._hooks, self._stages = [one for one in self._hooks if not isinstance(one, ending)], []

    def bears_on(self, earlier: Sequence[tuple[str, Json]], call: tuple[str, Json]) -> bool:
        """Whether the results of the earlier calls could stop this one from running."""
        until = self.stage.until if self.stage else ()
        if any(name in until or self.stops_after(name) for name, _ in earlier):
            return True
        return self._counts_repeats and call in earlier

    def read_prompt(self, text: str) -> None:
        """Note a client's system message, which may be where it gives the user's id."""
        self._seen.append(text)

    def read_request(self, text: str) -> list[str]:
        """Note a message of the user's, and return the skills to add to it."""
        self._seen.append(text)
        self._made.clear()  # the user may ask for the same again
        return self._triggered_skills(text)

    def must_wait(self, name: str, conversation: Conversation) -> bool:
        """For the user's agreement, or for another call."""
        for hook in self._hooks:
            match hook:
                case kinds.Confirm() if name in hook.tools and not _has_agreed(hook, conversation):
                    return True
                case kinds.CallOrder() if hook.tool == name and self._missing(hook.after):
                    return True
        return False

    def unconfirmed(self, name: str, conversation: Conversation) -> str | None:
        """Why the call has to wait for the user."""
        for hook in self._hooks:
            if not isinstance(hook, kinds.Confirm) or name not in hook.tools:
                continue
            if not _has_agreed(hook, conversation):
                conversation.needs_agreement = True
                return hook.message or (
                    f"{name} was not called. Tell the user what it will do, and ask whether to go "
                    "ahead. Call it once they answer with a plain yes."
                )
        return None

    def refusal(self, name: str, arguments: Json) -> str | None:
        """Why the call may not run."""
        for hook in self._hooks:
            match hook:
                case kinds.NoRepeat() if _watches(hook.tools, name):
                    if self._made[digest(name, arguments)] >= hook.times:
                        return "You already made this call. Use its result and take the next step."
                case kinds.CallOrder() if hook.tool == name:
                    if missing := self._missing(hook.after):
                        return f"Call {missing} before {name}."
                case kinds.CheckArgument() if hook.tool == name and hook.argument in arguments:
                    if problem := self._bad_argument(hook, as_text(arguments[hook.argument])):
                        return hook.message or problem
        return None

    def observe(self, name: str, arguments: Json, result: str, *, ok: bool) -> str:
        """Note a call that ran, and return its result as the model is to see it."""
        if self._counts_repeats:
            self._made[digest(name, arguments)] += 1
        if ok:  # an error may echo a made-up argument, which must not ground it
            self._seen.append(result)
            self.note_success(name)
        shown, added = result, []
        for position, hook in enumerate(self._hooks):
            match hook:
                case kinds.TrimResult() if _watches(hook.tools, name):
                    shown = trim(shown, hook.max_chars)
                case kinds.Reminder() if _watches(hook.tools, name):
                    self._results[position] += 1
                    if self._results[position] % hook.every == 0:
                        added.append(hook.text)
        return "\n\n".join([shown, *added, *self._triggered_skills(result)])

    def note_success(self, name: str) -> None:
        self._succeeded.add(name)
        if self.stage and name in self.stage.until:
            del self._stages[0]

    def _triggered_skills(self, text: str) -> list[str]:
        """The skills whose keyword is in the text. Each is given once."""
        fired = [skill for skill in self._waiting_skills if skill.fires_on(text)]
        self._waiting_skills = [skill for skill in self._waiting_skills if skill not in fired]
        return [skill.text for skill in fired]

    def stops_after(self, name: str) -> bool:
        return any(isinstance(hook, kinds.StopAfter) and name in hook.tools for hook in self._hooks)

    def objection(self, answer: str) -> str | None:
        """Why the rollout may not end with this answer."""
        for hook in self._hooks:
            if not isinstance(hook, kinds.StopCheck):
                continue
            if missing := self._missing(hook.called_all):
                return hook.message or f"You are not done: call {missing} first."
            if hook.called_any and self._succeeded.isdisjoint(hook.called_any):
                return hook.message or f"You are not done: call {' or '.join(hook.called_any)}."
            if hook.pattern and not kinds.matches(hook.pattern, answer):
                return hook.message or f"Your answer must match {hook.pattern}"
        return None

    def _missing(self, names: Iterable[str]) -> str:
        return " and ".join(name for name in names if name not in self._succeeded)

    def _bad_argument(self, hook: kinds.CheckArgument, value: str) -> str | None:
        if hook.pattern and not kinds.matches(hook.pattern, value):
            return f"{hook.argument} must match {hook.pattern}"
        if hook.grounded and not (value and any(value in text for text in self._seen)):
            return f"Copy {hook.argument} exactly from the request or from a result."
        return None


def _has_agreed(hook: kinds.Confirm, conversation: Conversation) -> bool:
    reply = conversation.reply.strip()
    said_yes = kinds.matches(hook.pattern, reply) if hook.pattern else agrees(reply)
    return said_yes and asks_agreement(conversation.question)


def _watches(tools: tuple[str, ...], name: str) -> bool:
    return not tools or name in tools
