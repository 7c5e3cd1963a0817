"""Tries a harness on train cases, and says in text what happened."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import NoReturn

from harness_search.agents.builtin import run_tool
from harness_search.agents.rollout import run_agent
from harness_search.common.data import Data, Json
from harness_search.common.errors import BadInput, BudgetExhausted, one_line
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.harness.code.monty import Crash
from harness_search.harness.schema import Harness
from harness_search.harness.step.agent_tools import AgentTools, complete
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.current_model import CurrentModel
from harness_search.harness.step.generated import Generated, check_code
from harness_search.harness.step.hooks import trim
from harness_search.harness.step.transcript import Transcript, count_calls
from harness_search.harness.step.turn import Turn
from harness_search.search.conversations import without_prompt
from harness_search.search.proposers import views
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.scripted_step import calling
from harness_search.task.case import Case
from harness_search.task.score import Score
from harness_search.task.session import JudgeNeeded, Session, Ungraded

ALL = "all"
CHARS_PER_CASE = 4_000
"""Of what a try shows, when it is of several cases."""

type _Play = Callable[[Session, list[str]], str]
"""Acts on a case, adds to the transcript, and gives the answer."""


class Step(Data):
    tool: str
    arguments: Json = {}


class Tries:
    """`cases` is an id, several with commas between them, or `all`. Raises BadInput."""

    def __init__(self, brief: Brief, harness: Harness) -> None:
        harness.check_tools(brief.task.specs)
        check_code(harness.code)
        self._brief, self._harness = brief, harness

    def calls(self, cases: str, steps: Sequence[Step]) -> str:
        """Make the calls in the model's place. Hooks apply, but no filter, stage or router."""
        tools = self._harness.tools.model_copy(update={"allow": None, "stages": ()})
        harness = self._harness.model_copy(update={"tools": tools, "router": None})
        if harness.needs_bank and self._brief.bank:
            harness = harness.model_copy(update={"bank": self._brief.bank()})

        def take_step(session: Session, transcript: list[str]) -> str:
            ask = calling([{"name": step.tool, "arguments": step.arguments} for step in steps])
            done = run_agent(harness, session, ask)
            transcript += [f"{views.event(event)}\n" for event in done.events]
            return done.answer

        def play(session: Session, transcript: list[str]) -> str:
            case = session.case
            if case.step_kind:
                return take_step(session, transcript)
            context, text = _context(session, transcript), ""
            turn, events = Turn(harness, context, max_steps=1), context.transcript.events
            turn.start(
                "", case.input, without_prompt(case) or [{"role": "user", "content": case.input}]
            )
            for step in steps:
                if turn.ending:
                    transcript.append(f"{step.tool} was not called: the rollout had ended.\n")
                    continue
                seen = len(events)
                call = turn.call(step.tool, json.dumps(step.arguments))
                text = complete(call, partial(run_tool, session))
                transcript += [f"{views.event(event)}\n" for event in events[seen:]]
            return turn.answer if turn.ending else text

        return self._without_model(cases, play)

    def script(self, cases: str, source: str) -> str:
        """Run code as a generated tool would be run."""

        def play(session: Session, transcript: list[str]) -> str:
            context = _context(session, transcript)
            script = Generated(self._harness.code, context).run_script(source)
            try:
                complete(script, partial(run_tool, session))
            except Crash as crash:
                transcript.append(f"Error: {crash}\n")
            if made := context.agent_tools.made:
                transcript.append(f"The script {count_calls(made)}\n")
            return ""

        return self._without_model(cases, play)

    def with_model(self, cases: str) -> str:
        return _cleaned("\n\n".join(self._rollouts(self._pick(cases))))

    def _rollouts(self, cases: Sequence[Case]) -> Iterator[str]:
        for case in cases:
            try:
                rollout = self._brief.try_case(self._harness, case.id)
            except BudgetExhausted:
                yield "The budget has no room for another try with the model."
                return
            text = views.trajectory(rollout, case) if rollout else "It could not be graded."
            yield f"Case {case.id}\n{text}"

    def _without_model(self, cases: str, play: _Play) -> str:
        if self._brief.task.has_program:
            raise BadInput("the agent's program runs its own tools; try it with the model")
        chosen, lines, scores = self._pick(cases), [], []
        for case in chosen:
            transcript: list[str] = []
            try:
                with Session(self._brief.task, case) as session:
                    score: Score = session.grade(play(session, transcript))
                scores.append(score.value)
                verdict = "; ".join(views.grade(score, case))
            except (Ungraded, JudgeNeeded) as error:
                verdict = f"Not graded: {error}"
            if len(chosen) == 1:
                return _cleaned("".join([*transcript, verdict]))
            shown = trim("".join(transcript), CHARS_PER_CASE)
            lines.append(f"Case {case.id}\n{shown}{verdict}\n")
        if scores:  # first, as a proposer may read one page only
            lines.insert(0, f"Mean score: {fmean(scores):.3f} on {len(scores)} cases.\n")
        return _cleaned("\n".join(lines))

    def _pick(self, cases: str) -> list[Case]:
        train = self._brief.train
        ids = [cases] if cases in train else list(train) if cases == ALL else cases.split(",")
        if unknown := [key for key in ids if key not in train]:
            known = one_line(", ".join(train), 300)
            raise BadInput(f"{unknown[0]!r} is not a train case; write {ALL} or some of: {known}")
        return [train[key] for key in ids]


def _context(session: Session, printed: list[str]) -> TurnContext:
    transcript = Transcript(on_print=printed.append)
    model = CurrentModel(_no_model, None, transcript, use_decoding=True)
    tools = AgentTools(session.task.specs)
    return TurnContext(session.case.input, model, tools, transcript, session.workspace)


def _cleaned(text: str) -> str:
    return redact(text, secrets_in_environment())


def _no_model(*_: object) -> NoReturn:
    raise BadInput("a sub-agent or ask_model needs the model; try it with the model")
