"""One case under one harness."""

import tempfile
from collections.abc import Callable
from functools import partial

from harness_search.core.case import Case
from harness_search.core.errors import BadInput
from harness_search.core.harness import Harness, Tools
from harness_search.core.hooks import StopAfter, StopCheck
from harness_search.core.task import Task
from harness_search.core.trajectory import Rollout, Trajectory
from harness_search.models.door import Door
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model, resolve_model
from harness_search.runtime.episode import Episode, Tape
from harness_search.runtime.sdk import run_episode
from harness_search.runtime.session import Session


def run_rollout(
    task: Task, harness: Harness, case: Case, trial: int, *, door: Door, model: Model, role: str
) -> Rollout:
    """Run and grade a case. Raises Ungraded if the task's own code fails."""
    with Session(task, case) as session:
        trajectory = run_agent(harness, session, asking(door, model, role, harness, case, trial))
        return graded(session, trajectory, trial, door, model)


def asking(
    door: Door, model: Model, role: str, harness: Harness, case: Case, trial: int
) -> Callable[[Request], Reply]:
    """Cases that put the same request to a greedy model share its reply."""
    wider = trial if model.is_greedy(harness.decoding.temperature) else None
    return partial(door.ask, model, role=role, scope=(case.id, trial), wider=wider)


def graded(session: Session, done: Trajectory, trial: int, door: Door, tested: Model) -> Rollout:
    case, costs = session.case.id, list[float]()

    def ask_judge(name: str, prompt: str) -> str:
        judge, request = _judge(session.task, name, tested), [{"role": "user", "content": prompt}]
        verdict = door.ask(judge, Request(request), role="judge", scope=(case, trial))
        costs.append(verdict.usage.cost_usd or 0.0)
        if verdict.cut_off or verdict.overflow:
            raise ValueError(f"the judge {name} gave no whole verdict; raise its token limits")
        return verdict.text

    score = session.grade(done.answer, ask_judge)
    return Rollout(case, trial, done, score, sum(costs))


def run_agent(harness: Harness, session: Session, ask: Callable[[Request], Reply]) -> Trajectory:
    tape = Tape(ask)

    def run(own: Harness, request: str, max_steps: int, agent: str = "") -> Episode:
        episode = Episode(
            own, request, session, tape, max_steps=max_steps, delegate=delegate, agent=agent
        )
        with tempfile.TemporaryDirectory(prefix="harness-search-") as scratch:
            run_episode(episode, scratch)
        return episode

    def delegate(name: str, request: str) -> tuple[str, bool]:
        done = run(_for_subagent(harness, name), request, harness.subagents[name].max_steps, name)
        finished = done.ending == "answered"
        return done.answer if finished else f"{name} gave no answer ({done.ending}).", finished

    main = run(harness, session.case.input, session.task.max_steps)
    assert main.ending is not None
    return Trajectory(tuple(tape.events), main.answer, main.ending, tape.usage, dict(tape.repairs))


def _for_subagent(harness: Harness, name: str) -> Harness:
    """Its own prompt and tools, under the hooks that watch calls and the same sampling."""
    subagent = harness.subagents[name]
    return Harness(
        prompt=subagent.prompt,
        tools=Tools(allow=subagent.tools, descriptions=harness.tools.descriptions),
        hooks={k: v for k, v in harness.hooks.items() if not isinstance(v, StopCheck | StopAfter)},
        condenser=harness.condenser,
        code=harness.code,
        decoding=harness.decoding.model_copy(update={"answer_choices": (), "answer_schema": None}),
    )


def _judge(task: Task, name: str, tested: Model) -> Model:
    judge = resolve_model(name, folder=task.folder)
    if judge.name.rpartition("/")[2] == tested.name.rpartition("/")[2]:
        raise BadInput(f"{judge.name} cannot judge its own answers; name another judge")
    return judge
