"""The meta-agent: a frontier model in a harness of its own, run by the same runtime."""

import json
from dataclasses import replace

from harness_search.agents.rollout import run_agent
from harness_search.common.errors import BadInput, BudgetExhausted, one_line
from harness_search.common.tool_names import FINISH
from harness_search.harness.hooks import StopAfter
from harness_search.harness.schema import Harness
from harness_search.harness.step.hooks import trim
from harness_search.harness.trajectory import Trajectory
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model
from harness_search.models.usage import Usage
from harness_search.search.proposers import overview, views
from harness_search.search.proposers.brief import Brief, ProposerResult
from harness_search.search.proposers.meta_tools import MetaAgentTools
from harness_search.search.proposers.patches import Change
from harness_search.search.proposers.schema_text import union_text
from harness_search.task.case import Case
from harness_search.task.session import Session
from harness_search.task.task import Task

MAX_STEPS = 40
MOST_DECLINED = 2
"""After so many conversations without an edit, the model is not asked again."""
FIRST_REQUEST_BYTES, MAX_REQUEST_BYTES = 19_400, 180_000
TASK_SHARE = 0.4
"""Of the first request's room for sections."""
CONVERSATIONS = 4
RECAP_CHARS = 8_000
TOOL_TIMEOUT_S = 86_400.0  # a try runs whole rollouts, which have limits of their own
HARNESS = Harness(hooks={"done": StopAfter(tools=("submit_edit",))})


class MetaAgent:
    def __init__(self, client: ModelClient, model: Model, role: str) -> None:
        self._client, self._model, self._role = client, model, role

    def propose(self, brief: Brief) -> ProposerResult:
        if _has_no_more(brief):
            return ProposerResult(None, exhausted=True)
        if brief.place and not any(one.by_model for one in brief.attempts):
            return ProposerResult(None)  # a whole batch is for a model that has shown an edit
        tools = MetaAgentTools(brief)
        try:
            done = self._work(tools, brief)
        except BudgetExhausted:
            if not tools.submit_draft():  # judging it may cost nothing
                raise
        else:
            has_stopped = done.ending == "answered" and done.events[-1].name == FINISH
            if not tools.edit and (has_stopped or not tools.submit_draft()):
                is_last_chance = len(brief.declined) == MOST_DECLINED - 1
                return _without_edit(done, tools, brief, is_last_chance=is_last_chance)
        rejections = tuple(tools.rejections)
        return ProposerResult(tools.edit, tools.usage, rejections=rejections, is_last=tools.is_last)

    def _work(self, tools: MetaAgentTools, brief: Brief) -> Trajectory:
        """A long conversation begins afresh and is not shortened: Claude refuses its earlier
        reasoning once anything before that has changed."""

        def ask(request: Request) -> Reply:
            text = json.dumps([request.messages, request.tools], ensure_ascii=False)
            if len(text.encode(errors="replace")) > MAX_REQUEST_BYTES:
                return Reply({}, Usage(), overflow=True)
            reply = self._client.ask(self._model, request, role=self._role, scope=brief.number)
            tools.note_reply(reply)
            return reply

        (prompt, message), recap = _opening(tools), ""
        for _ in range(CONVERSATIONS):
            steps = MAX_STEPS - tools.usage.calls
            task = Task(prompt, [], tools.tools(), max_steps=steps, timeout_s=TOOL_TIMEOUT_S)
            with Session(task, Case("proposal", message + recap)) as session:
                done = run_agent(HARNESS, session, ask)
            if done.ending != "context_overflow" or tools.usage.calls >= MAX_STEPS:
                break
            recap = _recap(done, MAX_STEPS - tools.usage.calls)
        return done


def _has_no_more(brief: Brief) -> bool:
    current = brief.harness.hash
    return (
        len(brief.declined) >= MOST_DECLINED
        or any(one.is_final and one.harness_hash == current for one in brief.declined)
        or any(one.is_last and one.edited_hash == current for one in brief.attempts)
    )


def _opening(tools: MetaAgentTools) -> tuple[str, str]:
    """The system prompt, which is the same for every edit of a run, and the first message."""
    operations = f"## Operations\n\nEach is a JSON object with its `op`.\n{union_text(Change)}\n"
    prompt = "\n".join([views.text_file("meta_prompt.md"), views.guide(), operations, ""])
    specs = Task(prompt, [], tools.tools()).specs.values()
    schemas = json.dumps([{"type": "function", "function": one.as_function()} for one in specs])
    room = FIRST_REQUEST_BYTES - len(schemas)
    task_room = int(TASK_SHARE * (room - overview.wire_size(prompt)))
    prompt += overview.within(tools.task_sections, task_room)
    return prompt, overview.within(tools.edit_sections, room - overview.wire_size(prompt))


def _without_edit(
    done: Trajectory, tools: MetaAgentTools, brief: Brief, *, is_last_chance: bool
) -> ProposerResult:
    offer = ProposerResult(None, tools.usage, exhausted=True, rejections=tuple(tools.rejections))
    if done.ending == "answered":  # by `finish`, or in words
        return replace(offer, problem=f"the meta-model has none ({one_line(done.answer, 200)})")
    errors = [call.text for call in done.calls if call.status != "ok"]
    problem = f"the meta-model ended without a valid edit ({' '.join([done.ending, *errors[-1:]])})"
    if is_last_chance and not brief.attempts:
        raise BadInput(f"{problem}, {MOST_DECLINED} times; name another --meta-model")
    return replace(offer, problem=problem, exhausted=is_last_chance)


def _recap(done: Trajectory, steps_left: int) -> str:
    steps = "\n".join(one_line(views.event(event), 300) for event in done.events)
    return (
        "\n\n## Your work so far\nThe conversation grew too long and begins again. Your draft "
        "is kept. These were your last steps, shortened:\n"
        f"{views.fenced(trim(steps, RECAP_CHARS))}\nYou have {steps_left} replies left."
    )
