"""Grades whether the user had agreed before each write."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from pydantic import ValidationError

from harness_search.common.errors import BadInput, describe
from harness_search.graders.values import names
from harness_search.harness.hooks import Confirm
from harness_search.harness.schema import Harness
from harness_search.harness.step.conversation import Conversation
from harness_search.harness.step.hooks import Hooks
from harness_search.harness.step.messages import text_of
from harness_search.task.case import Case
from harness_search.task.messages import opening
from harness_search.task.score import Outcome, Score


@dataclass(frozen=True)
class Confirmed:
    """Passes if the `confirm` hook would have let every call of these tools through."""

    tools: Sequence[str]
    _: KW_ONLY
    pattern: str | None = None
    """A regular expression for the whole of a message that agrees; by default, an English yes."""

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "tools", names(self.tools))
            self._hooks()
        except (TypeError, ValidationError) as error:
            raise BadInput(f'{describe(error)}; write it as confirmed(["refund"])') from error

    def __call__(self, case: Case, outcome: Outcome) -> Score:
        if outcome.tools and (unknown := set(self.tools) - outcome.tools.keys()):
            raise BadInput(f"confirmed() names {min(unknown)!r}; choose from {list(outcome.tools)}")
        unconfirmed = set[str]() if outcome.skipped_user else self._unconfirmed(case, outcome)
        checks = {f"confirms {name}": name not in unconfirmed for name in self.tools}
        faults = (f"{name} was called before the user agreed" for name in sorted(unconfirmed))
        return Score(not unconfirmed, checks, "; ".join(faults))

    def _unconfirmed(self, case: Case, outcome: Outcome) -> set[str]:
        hooks, conversation, calls = self._hooks(), Conversation(), iter(outcome.calls)
        given, unconfirmed = len(opening(case)), set[str]()
        for at, message in enumerate(outcome.messages):
            if message["role"] == "user":
                conversation.begin_turn(text_of(message))
            elif message["role"] == "assistant":
                conversation.last_said = text_of(message) or conversation.last_said
            elif message["role"] == "tool" and at >= given:  # earlier calls are not the model's
                call = next(calls)
                if not call.is_invalid and hooks.unconfirmed(call.name, conversation):
                    unconfirmed.add(call.name)
        return unconfirmed

    def _hooks(self) -> Hooks:
        hook = Confirm(tools=tuple(self.tools), pattern=self.pattern)
        return Hooks(Harness(hooks={"confirm": hook}))
