"""One case under one harness."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from harness_search.agents.conversation import exchanges_in, with_case_prompts
from harness_search.common.errors import BadInput
from harness_search.harness.bank import Bank
from harness_search.harness.schema import Harness
from harness_search.harness.step.current_model import Ask, Fallback
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.trajectory import Ending, Trajectory
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model, resolve_model
from harness_search.task.case import Case
from harness_search.task.inputs.cases import has_logged_prompt
from harness_search.task.score import Score
from harness_search.task.session import Session
from harness_search.task.task import Task

OTHER_MODELS = ("baseline", "fallback", "teacher")
"""The roles of models that a harness was not searched for."""
WRONG_ANSWER = "wrong answer"
WITHOUT_ANSWER = 0.5
"""The share of its grade that a rollout keeps if it ends without an answer."""


@dataclass(frozen=True)
class Rollout:
    case: str
    trial: int
    trajectory: Trajectory
    score: Score
    judge_usd: float = 0.0
    """Of the judges and the simulated user: within the budget, but no part of a case's cost."""

    @property
    def passed(self) -> bool:
        return self.score.value >= 1

    @property
    def mode(self) -> str | None:
        """A label for the failure: how it ended, else a failed check, else a faulty call."""
        if self.passed:
            return None
        if self.trajectory.ending != "answered":
            return self.trajectory.ending
        if self.score.failed_checks:
            return f"check: {self.score.failed_checks[0]}"
        faulty = (call for call in self.trajectory.calls if call.status != "ok")
        return next((f"call: {call.status}" for call in faulty), WRONG_ANSWER)


def run_rollout(
    task: Task,
    harness: Harness,
    case: Case,
    trial: int,
    *,
    client: ModelClient,
    model: Model,
    role: str,
) -> Rollout:
    """Run and grade a case. Raises Ungraded if the task's own code fails."""
    with open_session(task, case, trial, client) as session:
        ask = make_ask(client, model, role, harness, case, trial)
        trajectory = run_agent(harness, session, ask, use_decoding=role not in OTHER_MODELS)
        return graded(session, trajectory, trial, client, model)


def open_session(task: Task, case: Case, trial: int, client: ModelClient) -> Session:
    """One whose other models, such as a simulated user, are billed and cached by the run."""

    def ask_role(model: str | Model, role: str, request: Request) -> Reply:
        resolved = resolve_model(model, folder=task.folder)
        return client.ask(resolved, request, role=role, scope=(case.id, trial))

    session = Session(task, case, ask_role=ask_role)
    session.halt = client.halt
    return session


def run_agent(
    harness: Harness,
    session: Session,
    ask: Ask,
    fallback: Fallback | None = None,
    *,
    use_decoding: bool = True,
) -> Trajectory:
    model = HarnessedModel(
        _for_case(harness, session),
        ask,
        max_steps=session.task.max_steps,
        fallback=fallback,
        use_decoding=use_decoding,
        workspace=session.workspace,
    )
    model.has_user = session.task.user is not None
    if session.task.output is not None and not _is_clients(session):
        model.output_schema = session.task.output_schema
    session.ran_small_model = use_decoding
    with closing(model):
        return _agent(session)(model, session)


def _for_case(harness: Harness, session: Session) -> Harness:
    """With what no harness may replace: the task's `output`, and the case's system messages."""
    task, case = session.task, session.case
    if harness.bank and case.split:  # a served request has no split, and gets the whole bank
        harness = harness.model_copy(update={"bank": bank_to_judge(harness.bank, task, case)})
    if _is_clients(session):
        return harness
    if harness.prompt and case.messages and not has_logged_prompt(case):
        harness = harness.model_copy(update={"prompt": with_case_prompts(harness.prompt, session)})
    if task.output is not None and not harness.acts_on_answer:
        form = {"answer_schema": task.output_schema, "answer_choices": ()}
        harness = harness.model_copy(update={"decoding": harness.decoding.model_copy(update=form)})
    return harness


def _is_clients(session: Session) -> bool:
    """A program's or a log's requests hold their own prompt and form of the answer."""
    return bool(session.task.has_program or session.case.step_kind)


def bank_to_judge(bank: Bank, task: Task, case: Case) -> Bank:
    """A case is never judged by what was fitted on it, on its duplicate or on its group."""
    stands_alone = not (case.messages or (task.uses_case_data and case.data))
    return bank.for_judging(case.id, case.input, case.group, stands_alone=stands_alone)


def _agent(session: Session) -> Callable[[HarnessedModel, Session], Trajectory]:
    """Each is imported on first use, in a statement that `export` can follow."""
    if session.case.step_kind:
        from harness_search.agents.replay import run
    elif session.task.has_program:
        from harness_search.agents.program import run
    elif session.task.agent == "openhands":
        from harness_search.agents.openhands import run
    else:
        from harness_search.agents.builtin import run
    return run


def make_ask(
    client: ModelClient, model: Model, role: str, harness: Harness, case: Case, trial: int
) -> Ask:
    """How this rollout asks the model. Cases share a greedy model's reply to the same request."""
    temperature = None if role in OTHER_MODELS else harness.decoding.temperature
    shared = trial if model.is_greedy(temperature) else None
    return partial(client.ask, model, role=role, scope=(case.id, trial), shared_scope=shared)


def graded(
    session: Session, done: Trajectory, trial: int, client: ModelClient, tested: Model
) -> Rollout:
    case, costs = session.case.id, [session.user_usd]

    def ask_judge(named: str | Model, prompt: str) -> str:
        judge, request = _judge(session, named, tested), [{"role": "user", "content": prompt}]
        verdict = client.ask(judge, Request(request), role="judge", scope=(case, trial))
        costs.append(verdict.usage.cost_usd or 0.0)
        if verdict.cut_off or verdict.overflow:
            raise ValueError(
                f"the judge {judge.name} gave no whole verdict; raise its token limits"
            )
        return verdict.text

    score = _as_deployed(session.grade(done.answer, ask_judge, exchanges_in(done)), done.ending)
    return Rollout(case, trial, done, score, sum(costs))


def _as_deployed(score: Score, ending: Ending) -> Score:
    """Deployed, a turn without an answer is an error, whatever the grader makes of its calls."""
    if ending == "answered" or not score.value:
        return score
    kept = 0.0 if ending in ("hook_crashed", "handed_over") else WITHOUT_ANSWER
    feedback = f"{score.feedback} The rollout ended without an answer ({ending}).".strip()
    return replace(score, value=score.value * kept, feedback=feedback)


def _judge(session: Session, named: str | Model, tested: Model) -> Model:
    """A search would fit the small model's harness to its own verdicts. A baseline may judge."""
    judge = resolve_model(named, folder=session.task.folder)
    is_same = judge.name.rpartition("/")[2] == tested.name.rpartition("/")[2]
    if is_same and session.ran_small_model:
        raise BadInput(f"{judge.name} cannot judge its own answers; name another judge")
    return judge
