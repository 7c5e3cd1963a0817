"""Tries a harness on train cases, and says in text what happened."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NoReturn

from harness_search.agents.builtin import run_tool
from harness_search.agents.rollout import Rollout, run_agent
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
from harness_search.harness.trajectory import Trajectory
from harness_search.search.banks import with_bank
from harness_search.search.conversations import without_prompt
from harness_search.search.proposers import case_lines, details, views
from harness_search.search.proposers.brief import Brief, Effect, Replay, TrainResults, TrainRunner
from harness_search.search.proposers.scripted_step import calling
from harness_search.task.case import Case
from harness_search.task.score import Score
from harness_search.task.session import JudgeNeeded, Session, Ungraded

ALL, FAILED = "all", "failed"
NO_ROOM = "The budget has no room for another try with the model."
CHARS_PER_CASE = 4_000
"""Of what a try shows, when it is of several cases."""

type _Play = Callable[[Session, list[str]], str]
"""Acts on a case, adds to the transcript, and gives the answer."""


class PlannedCall(Data):
    tool: str
    arguments: Json = {}


class Tries:
    """`cases` is an id, several with commas between them, `failed` or `all`. Raises BadInput."""

    def __init__(
        self, brief: Brief, harness: Harness, results: TrainResults, *, capped: bool = False
    ) -> None:
        """With `capped`, tries with the model get only a share of the search's limits."""
        self._results, self._capped = results, capped
        harness.check_tools(brief.task.specs)
        check_code(harness.code)
        self._brief, self._harness = brief, harness

    def calls(self, cases: str, steps: Sequence[PlannedCall]) -> str:
        """Make the calls in the model's place. Hooks apply, but no filter, stage or router."""
        tools = self._harness.tools.model_copy(update={"allow": None, "stages": ()})
        harness = self._harness.model_copy(update={"tools": tools, "router": None})
        if self._brief.bank:
            harness = with_bank(harness, self._brief.bank)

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

    def with_model(self, cases: str, *, requests: bool = False) -> str:
        """One case in full. Of several, how they compare with the harness to edit."""
        chosen = self._pick(cases)
        if len(chosen) == 1 or requests:
            return self._in_full(self._measure(chosen), chosen, requests)
        measured = self._measure(chosen)
        graded = {case: rollout for case, rollout in measured.items() if rollout}
        notes = [NO_ROOM] * (len(measured) < len(chosen))
        if len(graded) < len(measured):
            notes.append(f"{len(measured) - len(graded)} cases could not be graded.")
        if not graded:
            return "\n".join(notes)
        before = self._results.rollouts
        effect = Effect.between(_scores(before), _scores(graded))
        if effect.compared:
            notes.append(f"It {case_lines.effect_text(effect)}.")
        failed = [rollout for rollout in graded.values() if not rollout.passed]
        new = [one for one in failed if not _fails_alike(one, before.get(one.case))]
        if same := len(failed) - len(new):
            notes.append(f"{same} fail just as before, and are not listed.")
        lines = case_lines.case_lines(new, self._brief.train)
        return _cleaned("\n".join([case_lines.summary(graded.values()), *notes, lines]).strip())

    def trajectories(self, cases: str, *, requests: bool = False) -> str:
        """Under the harness to edit. A case that has not run is run now."""
        chosen = self._pick(cases)
        known = dict(self._results.rollouts)
        missing = [case for case in chosen if case.id not in known]
        return self._in_full(known | (self._measure(missing) if missing else {}), chosen, requests)

    def own_requests(self, case: str, inputs: Sequence[str], *, requests: bool = False) -> str:
        """Each takes the place of the case's request. Nothing can grade them."""
        setting, texts = self._pick(case)[0], []
        for text in inputs:
            own = _with_request(setting, text)
            try:
                done = self._runner.answer(self._harness, own, capped=self._capped)
            except BudgetExhausted:
                done = None
            except Ungraded as error:
                raise BadInput(str(error)) from error
            if done is None:
                texts.append(NO_ROOM)
                break
            lines = [f"Request: {text}", *views.course(done.trajectory)]
            lines += self._details(done.trajectory, own, requests, done)
            texts.append(_shortened("\n".join(lines), len(inputs) > 1 and not requests))
        return _cleaned("\n\n".join(texts))

    @property
    def _runner(self) -> TrainRunner:
        if self._brief.runner is None:
            raise BadInput("a try with the model needs the search to be running")
        return self._brief.runner

    def _measure(self, cases: Sequence[Case]) -> dict[str, Rollout | None]:
        return self._runner.measure(self._harness, [c.id for c in cases], capped=self._capped)

    def _in_full(
        self, rollouts: Mapping[str, Rollout | None], cases: Sequence[Case], requests: bool
    ) -> str:
        texts = []
        for case in cases:
            if rollout := rollouts.get(case.id):
                text = views.trajectory(rollout, case)
                text = "\n".join([text, *self._details(rollout.trajectory, case, requests)])
            else:
                text = "It could not be graded." if case.id in rollouts else NO_ROOM
            texts.append(f"Case {case.id}\n{_shortened(text, len(cases) > 1 and not requests)}")
        return _cleaned("\n\n".join(texts))

    def _details(
        self, done: Trajectory, case: Case, requests: bool, replay: Replay | None = None
    ) -> list[str]:
        harness = self._harness
        with self._runner.embedding():
            lines = list(details.tagger_readings(done, harness, case, self._brief))
        if replay is None and (requests or (harness.code.files and not case.step_kind)):
            try:
                replay = self._runner.replay(harness, case)
            except (BudgetExhausted, Ungraded) as error:
                return [*lines, f"It could not be replayed: {error}"]
        if replay:
            lines += details.calls_by_code(replay)
            lines += details.requests(replay.requests) if requests else ()
        return lines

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
        failed = [case for case, one in self._results.rollouts.items() if not one.passed]
        named = {ALL: list(train), FAILED: failed}.get(cases, map(str.strip, cases.split(",")))
        if not (ids := [cases] if cases in train else list(dict.fromkeys(named))):
            raise BadInput("no train case is known to fail; name a case")
        if unknown := [key for key in ids if key not in train]:
            known = one_line(", ".join(train), 300)
            raise BadInput(f"{unknown[0]!r} is not a train case; write {ALL} or some of: {known}")
        return [train[key] for key in ids]


def _scores(rollouts: Mapping[str, Rollout]) -> dict[str, float]:
    return {case: rollout.score.value for case, rollout in rollouts.items()}


def _fails_alike(now: Rollout, before: Rollout | None) -> bool:
    def outcome(rollout: Rollout) -> object:
        done = rollout.trajectory
        calls = [(call.name, call.arguments) for call in done.calls]
        reason = case_lines.reason_of_code(done)
        return rollout.score.value, rollout.mode, done.answer, calls, reason

    return before is not None and outcome(now) == outcome(before)


def _with_request(case: Case, text: str) -> Case:
    """It has no split, so it runs with the whole bank, as in deployment."""
    asked = [at for at, message in enumerate(case.messages) if message["role"] == "user"]
    messages = [*case.messages[: asked[-1]], {"role": "user", "content": text}] if asked else ()
    return replace(case, input=text, messages=messages, split=None)


def _shortened(text: str, is_one_of_many: bool) -> str:
    return trim(text, CHARS_PER_CASE) if is_one_of_many else text


def _context(session: Session, printed: list[str]) -> TurnContext:
    transcript = Transcript(on_print=printed.append)
    model = CurrentModel(_no_model, None, transcript, use_decoding=True)
    tools = AgentTools(session.task.specs)
    return TurnContext(session.case.input, model, tools, transcript, session.workspace)


def _cleaned(text: str) -> str:
    return redact(text, secrets_in_environment())


def _no_model(*_: object) -> NoReturn:
    raise BadInput("a sub-agent or ask_model needs the model; try it with the model")
