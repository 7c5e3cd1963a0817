"""Lets an agent and the task's user take turns, and joins the turns into one trajectory."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from harness_search.common.data import Json
from harness_search.harness.step.messages import SYSTEM_ROLES, text_of
from harness_search.harness.trajectory import Event, Trajectory, handover_in
from harness_search.models.usage import Usage
from harness_search.task.messages import Exchange, opening, spoken, whole_conversation
from harness_search.task.session import Session

USER = "user"
"""The name of the note that holds a message of the user's."""

type TakeTurn = Callable[[str | None], Trajectory]
"""Has the agent answer the user's next message or, given None, the case's opening."""


def first_messages(session: Session) -> list[Json]:
    system = {"role": "system", "content": with_case_prompts(session.task.instructions, session)}
    return [system, *(one for one in opening(session.case) if one["role"] not in SYSTEM_ROLES)]


def with_case_prompts(prompt: str, session: Session) -> str:
    """The case's own system messages follow the prompt, but for one that repeats the task's."""
    texts = (text_of(one).strip() for one in session.case.messages if one["role"] in SYSTEM_ROLES)
    added = [text for text in texts if text and text != session.task.instructions.strip()]
    return "\n\n".join([prompt, *added])


def hold_conversation(session: Session, take_turn: TakeTurn) -> Trajectory:
    """It goes on until the user ends it, a turn has no answer, or the task's `max_turns`."""
    turns, exchanges = [take_turn(None)], list[Exchange]()
    while session.has_user and (last := turns[-1]).ending == "answered":
        if len(turns) == session.task.max_turns:
            note = Event("note", f"The conversation was ended at its limit of {len(turns)} turns.")
            turns[-1] = replace(last, events=(*last.events, note))
            break
        said = spoken(whole_conversation(session.case, (), exchanges, last.answer))
        if (reply := session.ask_user(said)) is None:
            break
        exchanges.append(Exchange(len(session.calls), last.answer, reply))
        note = Event("note", f"The user replies: {reply}", USER, asdict(exchanges[-1]))
        turn = take_turn(reply)
        turns.append(replace(turn, events=(note, *turn.events)))
    return _joined(turns)


def exchanges_in(trajectory: Trajectory) -> list[Exchange]:
    """They are kept in the trajectory, so that a stored rollout can be graded again."""
    notes = (e for e in trajectory.events if (e.kind, e.name) == ("note", USER))
    return [Exchange(**note.arguments) for note in notes if isinstance(note.arguments, dict)]


def _joined(turns: Sequence[Trajectory]) -> Trajectory:
    """With the answer and the ending of the last."""
    if len(turns) == 1:
        return turns[0]
    return replace(
        turns[-1],
        events=tuple(event for turn in turns for event in turn.events),
        usage=sum((turn.usage for turn in turns), Usage()),
        repairs=dict(sum((Counter(turn.repairs) for turn in turns), Counter[str]())),
        confidence=tuple(level for turn in turns for level in turn.confidence),
        handover=handover_in(turns),
        unfamiliar=next((turn.unfamiliar for turn in turns if turn.unfamiliar), None),
        routes=tuple(route for turn in turns for route in turn.routes),
    )
