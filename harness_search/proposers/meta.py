"""The meta-agent: a frontier model in a harness of its own, run by the same runtime."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files

from harness_search.core.case import Case
from harness_search.core.errors import BadInput
from harness_search.core.harness import Example, Harness
from harness_search.core.hooks import StopAfter, StopCheck
from harness_search.core.task import Task
from harness_search.core.trajectory import Usage
from harness_search.models.door import Door
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model
from harness_search.proposers import views
from harness_search.proposers.brief import Brief, Offer
from harness_search.proposers.desk import Desk
from harness_search.runtime.rollout import run_agent
from harness_search.runtime.session import Session

MAX_STEPS = 40
FAILURES_IN_A_ROW = 5
MAX_REQUEST_BYTES = 180_000
TOOL_TIMEOUT_S = 86_400.0  # a try runs whole rollouts, which have limits of their own
LEFT_OUT = "[Left out to make room. Make the call again if you need it.]"
HARNESS = Harness(
    hooks={
        "done": StopAfter(tools=("submit_edit",)),
        "not_done": StopCheck(called_all=("submit_edit",)),
    }
)


class MetaAgent:
    def __init__(self, door: Door, model: Model, role: str, teacher: Mapping[str, Example]) -> None:
        self._door, self._model, self._role, self._teacher = door, model, role, teacher

    def propose(self, brief: Brief) -> Offer:
        def ask(request: Request) -> Reply:
            if fitted := _fit(request):
                return self._door.ask(self._model, fitted, role=self._role, scope=brief.number)
            return Reply({}, Usage(), overflow=True)

        desk = Desk(brief, self._teacher)
        prompt = files(__package__).joinpath("meta_prompt.md").read_text(encoding="utf-8")
        prompt += f"\n{views.guide()}"
        task = Task(prompt, [], desk.tools(), max_steps=MAX_STEPS, timeout_s=TOOL_TIMEOUT_S)
        with Session(task, Case("proposal", desk.overview())) as session:
            done = run_agent(HARNESS, session, ask)
        offer = Offer(desk.edit, done.usage, rejections=tuple(desk.rejections))
        if desk.edit:
            return offer
        errors = [call.text for call in done.calls if call.status != "ok"]
        problem = (
            f"the meta-model ended without a valid edit ({' '.join([done.ending, *errors[-1:]])})"
        )
        if not brief.attempts and brief.number >= FAILURES_IN_A_ROW:
            raise BadInput(f"{problem}, {brief.number} times; name another --meta-model")
        return replace(offer, problem=problem)


def _fit(request: Request) -> Request | None:
    """Within the size limit, by leaving out the oldest results but never the newest."""
    messages = list(request.messages)
    excess = _bytes([messages, request.tools]) - MAX_REQUEST_BYTES
    if excess <= 0:
        return request
    # In large steps, since each change to the history costs the provider's cache of it.
    step = MAX_REQUEST_BYTES // 4
    freed, wanted = 0, excess + -excess % step
    for position, message in enumerate(messages[:-1]):
        saving = _bytes(message.get("content")) - _bytes(LEFT_OUT)
        if freed < wanted and message["role"] == "tool" and saving > 0:
            messages[position] = message | {"content": LEFT_OUT}
            freed += saving
    return replace(request, messages=messages) if freed >= excess else None


def _bytes(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
