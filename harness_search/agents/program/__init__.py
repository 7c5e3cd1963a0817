"""The user's own program as the agent. It calls a loopback address in place of its model."""

from contextlib import closing
from dataclasses import replace

from harness_search.agents.program.blame import fault_in_reply
from harness_search.agents.program.conversations import Conversations
from harness_search.agents.program.launch import Exit
from harness_search.agents.program.own_tools import declares_tools
from harness_search.agents.program.server import serve_program
from harness_search.harness.schema import Harness
from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.trajectory import HANDED_OVER, Ending, Event, Trajectory
from harness_search.models.usage import Usage
from harness_search.task.case import named
from harness_search.task.session import Session, Ungraded


def run(model: HarnessedModel, session: Session) -> Trajectory:
    """Raises Ungraded if the program fails, and nothing shows that the model caused it."""
    task = session.task
    if declares_tools(task) and not task.keeps_prompt:
        model.searched_for = SearchedFor(
            system_prompts=(task.instructions,), tools=tuple(task.specs)
        )
    with closing(Conversations(model, task.max_steps)) as conversations:
        ended = serve_program(session, conversations.reply)
    record = conversations.record
    session.calls += record.calls
    record.usage += Usage(seconds=ended.seconds)
    done = record.trajectory(ended.answer)
    if ended.refused:  # even if the program went on: it did so without the model
        raise _failed(session, f"sent a request that was refused ({ended.refused})")
    if conversations.other_tools and not conversations.used_harness and model.harness != Harness():
        offered = ", ".join(sorted(conversations.other_tools))
        raise _failed(session, f"offered tools, but the harness is not for them ({offered})")
    if record.is_handed_over:  # it is no pass, whatever the program made of the refusal
        return replace(done, answer="", ending=HANDED_OVER)
    if record.crash:  # nor is this
        return _with_note(done, "hook_crashed", record.crash)
    if record.ending and (ended.failure or ended.was_stopped or not ended.answer):
        return _without_answer(done, record.ending, ended)
    if not ended.failure:
        return done
    if fault := fault_in_reply(record.last_replies, ended):
        return _without_answer(done, "bad_reply", ended, fault)
    raise _failed(session, ended.failure)


def _without_answer(done: Trajectory, ending: Ending, ended: Exit, fault: str = "") -> Trajectory:
    note = f"The program {ended.failure or 'gave no answer'}. {fault}".strip()
    return _with_note(done, ending, note)


def _with_note(done: Trajectory, ending: Ending, note: str) -> Trajectory:
    return replace(done, events=(*done.events, Event("note", note)), answer="", ending=ending)


def _failed(session: Session, how: str) -> Ungraded:
    return Ungraded(f"on case {named(session.case)} the agent's program {how}")
