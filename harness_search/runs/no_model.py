"""Measures a harness with no language model behind it, and says whether one is needed.

Its rollouts are kept apart from the run's: they do not count against its limit.
"""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from harness_search.agents.rollout import Rollout, run_rollout
from harness_search.common import statistics
from harness_search.common.errors import one_line
from harness_search.common.statistics import ALPHA, DEFAULT_MARGIN
from harness_search.common.tool_names import FINISH
from harness_search.harness.schema import Harness
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Reply, Request, tool_call
from harness_search.models.model import Model
from harness_search.models.usage import Usage
from harness_search.runs.entries import About, Entry, Plan
from harness_search.runs.records import Graded
from harness_search.runs.results import Measurement, NoModel, scores_of, summary_of
from harness_search.runs.roles import MODEL
from harness_search.runs.run import Run
from harness_search.runs.unwanted import Unwanted, in_words, unwanted_calls
from harness_search.runs.workers import run_all
from harness_search.task.case import Case
from harness_search.task.session import JudgeNeeded
from harness_search.task.task import Task

NO_MODEL = "no model"
NO_TEXT = "(no text)"
"""What it says where the router chooses to speak."""
ENOUGH = 0.5
"""Below this share of labels or calls, being as good as the model is not doing the work."""


@dataclass(frozen=True)
class NoModelRecord(Entry):
    kind = "no model"
    summary: str
    is_enough: bool = False
    harness: str = ""
    graded: tuple[Graded, ...] = ()
    unwanted: Unwanted = field(default_factory=dict)


class _EmbeddingsOnly(ModelClient):
    def __init__(self, client: ModelClient) -> None:
        super().__init__(client.ledger)
        self._client = client

    def ask(self, model: Model, request: Request, **options: Any) -> Reply:
        if request.embedding:
            return self._client.embed(request)
        if options["role"] != MODEL:
            raise JudgeNeeded(f"grading it would call the judge {model.name}")
        if any(tool["function"]["name"] == FINISH for tool in request.tools):
            call = tool_call("no_text", FINISH, json.dumps({"message": NO_TEXT}))
            return Reply({"role": "assistant", "tool_calls": [call]}, Usage(calls=1))
        return Reply({"role": "assistant", "content": NO_TEXT}, Usage(calls=1))


def why_unmeasurable(task: Task) -> str | None:
    """Rollouts that the user has not asked for may neither write nor cost anything."""
    if task.has_program:
        return "the task's own program would run its tools again, writes included"
    if task.user is not None:
        return "it writes no text, so it cannot talk to the task's user"
    if unknown := [spec.name for spec in task.specs.values() if spec.side_effects is None]:
        return (
            f"it would really run {unknown[0]}, which may write; declare each tool's side_effects"
        )
    return None


def left_out(run: Run, why: str) -> NoModel:
    summary = f"The method without a language model is left out: {why}."
    run.journal.record(NoModelRecord(summary))
    return NoModel(summary)


def measure_no_model(
    run: Run,
    harness: Harness,
    cases: Sequence[Case],
    others: Mapping[str, Measurement],
    lost: Sequence[str],
    save: Callable[[Harness], Path],
) -> NoModel:
    """`others` are the search's measurements. It is saved if it is as good as the best harness,
    unless it has `lost` writes or labels, which a score need not show.
    """
    graded, unwanted = _run_cases(run, harness, cases)
    (plan,) = run.journal.entries(Plan)
    first = statistics.Scores.of({case: [x] for case, x in others["start"].scores.items()}, 1)
    compared = scores_of(graded, 1).on(first.graded)
    own = summary_of("none", harness.hash, graded, compared, first, plan, unwanted)
    own = replace(own, model_share=0.0)
    needs_text = any(one.model_work == "text" for one in graded)
    folder = save(harness) if _is_as_good(own, others["best"]) and not lost else None
    is_unbeaten = not lost and all(_is_as_good(own, other) for other in others.values())
    calls = own.by_kind.get("call")
    is_able = is_unbeaten and (own.accuracy.value if calls is None else calls) >= ENOUGH
    doubts = list(_doubts(own, others, plan)) if is_able else []
    is_enough = is_able and not doubts
    scores = (
        f"a router alone scores {own.accuracy.value:.1%}, against "
        f"{others['best'].accuracy.value:.1%} for the best harness"
    )
    if is_enough:
        need = " to choose the calls" if needs_text else ""
        sentences = [f"No language model is needed{need}: on these cases {scores}."]
    elif doubts:
        sentences = [
            f"Without a language model, {scores}.",
            f"That is no reason to drop the model: {'; '.join(doubts)}.",
        ]
    elif is_unbeaten:
        sentences = [f"This model adds nothing, and both mostly fail: {scores}. Try a larger one."]
    else:
        sentences = [f"Without a language model, {scores}{_shortfall(own, others, plan)}."]
    if lost:
        sentences.append(
            f"It never chooses {one_line(', '.join(lost), 200)}, for want of solved cases."
        )
    if needs_text:
        sentences.append("It writes no text: where it chooses to speak, a model has to.")
    if folder and is_enough:
        sentences.append(
            f"To use it, give the run's {folder.name}/ as --harness to serve or proxy."
        )
    summary = " ".join(sentences)
    run.journal.record(NoModelRecord(summary, is_enough, harness.hash, tuple(graded), unwanted))
    return NoModel(summary, own, is_enough, needs_text, folder)


def _run_cases(run: Run, harness: Harness, cases: Sequence[Case]) -> tuple[list[Graded], Unwanted]:
    client, graded = _EmbeddingsOnly(run.client), dict[str, Graded]()
    rollouts: list[tuple[Case, Rollout]] = []

    def work(case: Case) -> None:
        try:
            rollout = run_rollout(
                run.task, harness, case, 0, client=client, model=run.models[MODEL], role=MODEL
            )
        except JudgeNeeded:
            if case.step_kind != "text":
                raise
            graded[case.id] = Graded(case.id, 0, 0.0, "writes no text", model_work="text")
            return
        rollouts.append((case, rollout))
        one = Graded.of(_with_likeliest_moves(rollout))
        if one.model_work == "decision":  # it must not pass by speaking in the model's place
            one = replace(one, score=0.0, mode="needs a model")
        graded[case.id] = replace(one, usage=replace(one.usage, calls=0))

    run_all(work, cases, run.journal.entries(About)[0].workers, threading.Event())
    return [graded[case.id] for case in cases], unwanted_calls(run.task, rollouts)


def _doubts(own: Measurement, others: Mapping[str, Measurement], plan: Plan) -> Iterator[str]:
    """Why a score that is no lower than the others' would still not justify a switch."""
    if not all(_is_within_margin(own, other, plan) for other in others.values()):
        yield f"on {own.cases} cases, a loss of {100 * DEFAULT_MARGIN:g} points is not ruled out"
    best = others["best"]

    def passes_any(one: Measurement, cases: Sequence[str]) -> bool:
        return any(one.scores.get(case, 0) >= 1 for case in cases)

    if failed := [
        one.name
        for one in plan.classes
        if passes_any(best, one.cases) and not passes_any(own, one.cases)
    ]:
        yield f"it fails every case of {one_line(', '.join(failed), 200)}"
    theirs = best.unwanted_calls
    if more := {tool: n for tool, n in own.unwanted_calls.items() if n > theirs.get(tool, 0)}:
        yield f"it makes unwanted calls ({in_words(more)})"


def _is_within_margin(own: Measurement, other: Measurement, plan: Plan) -> bool:
    """The test of a switch, on all cases and on each kind of step."""
    kinds = {case.id: case.step_kind for case in plan.cases}
    parts = (
        {case: x for case, x in own.scores.items() if kind in (None, kinds[case])}
        for kind in {None, *kinds.values()}
    )
    leads = [statistics.paired(part, other.scores, plan.units) for part in parts]
    return all(statistics.p_of_non_inferiority(x, DEFAULT_MARGIN) <= ALPHA for x in leads if x)


def _is_as_good(own: Measurement, other: Measurement) -> bool:
    """Also with each kind of step weighed equally, as a log's many texts can hide its calls."""
    lead = own.accuracy.value - other.accuracy.value
    by_kind = sum((own.by_kind[kind] or 0) - (x or 0) for kind, x in other.by_kind.items())
    return own.accuracy.value > 0 and min(lead, by_kind) > -1e-9


def _with_likeliest_moves(rollout: Rollout) -> Rollout:
    """Where the router would let the model choose, speaking stands if that was its first choice."""
    trajectory = rollout.trajectory
    routes = (
        replace(one, options=dict(islice(one.options.items(), 1))) for one in trajectory.routes
    )
    return replace(rollout, trajectory=replace(trajectory, routes=tuple(routes)))


def _shortfall(own: Measurement, others: Mapping[str, Measurement], plan: Plan) -> str:
    """The end of the sentence that gives its score and the best harness's."""
    best = others["best"]
    if _is_as_good(own, best):
        names = {"baseline": "the baseline", "start": "the starting harness"}
        ahead = (n for n in names if n in others and not _is_as_good(own, others[n]))
        return next((f", but {names[name]} does better" for name in ahead), "")
    if own.accuracy.value >= best.accuracy.value:
        kinds = (kind for kind, x in best.by_kind.items() if (x or 0) > (own.by_kind[kind] or 0))
        return next((f", which does better on {kind} steps" for kind in kinds), "")
    leads = statistics.paired(best.scores, own.scores, plan.units)
    if statistics.is_improved(statistics.gain(leads), statistics.p_of_gain(leads)):
        return ", whose lead the paired test shows"
    return "; on this many cases, the paired test does not show that lead"
