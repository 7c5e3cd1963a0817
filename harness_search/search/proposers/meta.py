"""The meta-agent: a frontier model in a harness of its own, run by the same runtime."""

import json
from dataclasses import replace
from importlib.resources import files

from harness_search.agents.rollout import run_agent
from harness_search.common.errors import BadInput, one_line
from harness_search.harness.hooks import StopAfter, StopCheck
from harness_search.harness.schema import Harness
from harness_search.harness.step.hooks import trim
from harness_search.harness.trajectory import Trajectory
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model
from harness_search.models.usage import Usage
from harness_search.search.proposers import views
from harness_search.search.proposers.brief import Brief, ProposerResult
from harness_search.search.proposers.meta_tools import MetaAgentTools
from harness_search.task.case import Case
from harness_search.task.session import Session
from harness_search.task.task import Task

MAX_STEPS = 40
FAILURES_IN_A_ROW = 5
MAX_REQUEST_BYTES = 180_000
CONVERSATIONS = 4
RECAP_CHARS = 8_000
TOOL_TIMEOUT_S = 86_400.0  # a try runs whole rollouts, which have limits of their own
HARNESS = Harness(
    hooks={
        "done": StopAfter(tools=("submit_edit",)),
        "not_done": StopCheck(called_all=("submit_edit",)),
    }
)


class MetaAgent:
    def __init__(self, client: ModelClient, model: Model, role: str) -> None:
        self._client, self._model, self._role = client, model, role

    def propose(self, brief: Brief) -> ProposerResult:
        tools, usage, recap = MetaAgentTools(brief), Usage(), ""
        # A long conversation begins afresh and is not shortened: Claude refuses its earlier
        # reasoning once anything before that has changed.
        for _ in range(CONVERSATIONS):
            steps = MAX_STEPS - usage.calls
            done = self._converse(tools, recap, steps, brief.number)
            usage += done.usage
            if done.ending != "context_overflow" or usage.calls >= MAX_STEPS:
                break
            recap = _recap(done, MAX_STEPS - usage.calls)
        offer = ProposerResult(tools.edit, usage, rejections=tuple(tools.rejections))
        if tools.edit:
            return offer
        errors = [call.text for call in done.calls if call.status != "ok"]
        problem = (
            f"the meta-model ended without a valid edit ({' '.join([done.ending, *errors[-1:]])})"
        )
        if not brief.attempts and brief.misses + 1 >= FAILURES_IN_A_ROW:
            raise BadInput(f"{problem}, {brief.misses + 1} times; name another --meta-model")
        return replace(offer, problem=problem)

    def _converse(self, tools: MetaAgentTools, recap: str, steps: int, number: int) -> Trajectory:
        def ask(request: Request) -> Reply:
            text = json.dumps([request.messages, request.tools], ensure_ascii=False)
            if len(text.encode(errors="replace")) > MAX_REQUEST_BYTES:
                return Reply({}, Usage(), overflow=True)
            return self._client.ask(self._model, request, role=self._role, scope=number)

        prompt = files(__package__).joinpath("meta_prompt.md").read_text(encoding="utf-8")
        prompt += f"\n{views.guide()}"
        task = Task(prompt, [], tools.tools(), max_steps=steps, timeout_s=TOOL_TIMEOUT_S)
        with Session(task, Case("proposal", tools.overview() + recap)) as session:
            return run_agent(HARNESS, session, ask)


def _recap(done: Trajectory, steps_left: int) -> str:
    steps = "\n".join(one_line(views.event(event), 300) for event in done.events)
    return (
        "\n\n## Your work so far\nThe conversation grew too long and begins again. Your draft "
        "is kept, as the earlier edit `draft`. These were your last steps, shortened:\n"
        f"{views.fenced(trim(steps, RECAP_CHARS))}\nYou have {steps_left} steps left."
    )
