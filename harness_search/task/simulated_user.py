"""A model that plays the user in a conversation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from pathlib import Path
from string import Template

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model
from harness_search.task.case import Case, named
from harness_search.task.inputs.cells import is_blank

STOP = "###STOP###"
_ANY_STOP = re.compile(r"##+ ?stop ?##+", re.IGNORECASE)
_PROMPT = Template(Path(__file__).with_name("user_prompt.txt").read_text(encoding="utf-8"))
_REMINDER = f"\nReply with your message, or with {STOP} to end the conversation. Never with both."
_GREETING = {"role": "user", "content": "Hello. How can I help?"}
_OTHER_SIDE = {"user": "assistant", "assistant": "user"}


class UserFailed(Exception):
    """The model gave no message that a user could have sent."""


@dataclass(frozen=True)
class SimulatedUser:
    """The case's `input` is its first message. It goes on from a description in the case."""

    model: str | Model
    _: KW_ONLY
    column: str = "scenario"
    """Where a case says who the user is and what they want. The agent never sees it."""

    def __post_init__(self) -> None:
        if not (isinstance(self.model, str | Model) and self.model):
            raise BadInput('a simulated user needs a model, as in hs.SimulatedUser("frontier")')

    def scenario(self, case: Case) -> str:
        if is_blank(scenario := case.data.get(self.column)):
            raise BadInput(
                f"case {named(case)} has no `{self.column}` for the simulated user; add one that "
                "says who the user is and what they want, or name its column with column=..."
            )
        return as_text(scenario)

    def reply(
        self, case: Case, messages: Sequence[Json], ask: Callable[[Request], Reply]
    ) -> str | None:
        """Its next message, or None if it ends the conversation. Raises UserFailed."""
        prompt = _PROMPT.substitute(scenario=self.scenario(case), stop=STOP)
        # Some servers want the roles to alternate, beginning with the user.
        turns = [
            {"role": _OTHER_SIDE[role], "content": "\n\n".join(one["content"] for one in run)}
            for role, run in groupby(messages, key=lambda message: message["role"])
        ]
        if turns[0]["role"] != "user":
            turns.insert(0, _GREETING)
        # To end at "Yes, go ahead. ###STOP###" would fail an agent that had no chance to act.
        for system in (prompt, prompt + _REMINDER):
            text = _text(ask(Request([{"role": "system", "content": system}, *turns])))
            if not _ANY_STOP.search(text):
                return text
            if not any(map(str.isalnum, _ANY_STOP.sub("", text))):
                break
        return None


def _text(reply: Reply) -> str:
    if reply.cut_off or reply.overflow:
        raise UserFailed("its model gave no whole message; raise its token limits")
    if not reply.text.strip():
        raise UserFailed(f"{reply.refusal or 'its model said nothing'}; choose another model")
    return reply.text.strip()
