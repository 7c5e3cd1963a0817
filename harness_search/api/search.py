"""A search, from the task to the final test."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from harness_search.agents.rollout import Rollout
from harness_search.api.task_check import SAMPLE, check_task
from harness_search.api.wiring import (
    Location,
    baseline_subject,
    conclude,
    resolve_models,
    select,
)
from harness_search.common.errors import BadInput
from harness_search.harness.pruning import pruned
from harness_search.harness.schema import Harness, parts_outside
from harness_search.models.model import Model
from harness_search.runs import outputs
from harness_search.runs.progress import Watcher
from harness_search.runs.results import SearchResult
from harness_search.runs.roles import BASELINE, DIAGNOSIS, META, MODEL
from harness_search.runs.run import Limits, Run, Subject, open_run
from harness_search.runs.solver import load_harness
from harness_search.search.driver import Driver
from harness_search.search.final_test_budget import cut_test_warning
from harness_search.search.proposers.brief import Proposer
from harness_search.search.proposers.external import External, ExternalProposer
from harness_search.search.proposers.meta import MetaAgent
from harness_search.search.proposers.miner import Miner
from harness_search.search.proposers.settings import SettingsTuner
from harness_search.search.strategies import make_strategy
from harness_search.task.case import Case
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.logs import load_teacher_traces
from harness_search.task.inputs.tasks import load_task
from harness_search.task.labels import labels_of
from harness_search.task.task import Task

if TYPE_CHECKING:
    from harness_search.search.diagnosis import Diagnostician

type Tester = Callable[[Subject], Iterable[Rollout]]

PROPOSERS = ("meta", "miner", "settings", "external")


def optimize(
    task: Task | Location,
    *,
    model: str | Model,
    meta_model: str | Model | None = None,
    diagnosis_model: str | Model | None = None,
    baseline: str | Model | None = None,
    harness: Harness | Location | None = None,
    strategy: str = "racing",
    proposer: str | External | None = None,
    only: Sequence[str] | None = None,
    keep_ties: bool = False,
    final_split: str = "test",
    seed: int = 0,
    limit: int | None = None,
    trials: int = 1,
    budget_usd: float | None = None,
    max_rollouts: int | None = None,
    workers: int | None = None,
    executor: str = "local",
    base_url: str | None = None,
    price: Sequence[float] | None = None,
    run_dir: Location | None = None,
    on_progress: Watcher | None = None,
    tested_by: Tester | None = None,
) -> SearchResult:
    """Search for a better harness, then measure it and the starting one on the test split.

    `tested_by` runs that test elsewhere, so that searches share it. The limits then leave it out.
    """
    external = (proposer if isinstance(proposer, External) else External()).for_task(task)
    proposer = "external" if isinstance(proposer, External) else proposer
    task = load_task(task)
    if only is not None:
        task = replace(task, locked=sorted({*task.locked, *parts_outside(only)}))
    start, cases = load_harness(harness, task), load_cases(task)
    train, val, test = (select(cases, s, limit, trials) for s in ("train", "val", final_split))
    proposer = proposer or ("meta" if meta_model else "miner")
    if proposer not in PROPOSERS:
        raise BadInput(f"there is no proposer {proposer!r}: choose from {', '.join(PROPOSERS)}")
    if proposer == "meta" and meta_model is None:
        raise BadInput("the meta proposer needs a frontier model; give --meta-model")
    others = {META: meta_model if proposer == "meta" else None, BASELINE: baseline}
    models = resolve_models(task, model, base_url, price, others | {DIAGNOSIS: diagnosis_model})
    greedy = models[MODEL].is_greedy(start.decoding.temperature) and proposer != "settings"
    searcher = make_strategy(
        strategy, train=_ids(train), val=_ids(val), seed=seed, keep_ties=keep_ties, greedy=greedy
    )
    teacher = load_teacher_traces(task, train)
    settings = {
        "starting harness": start.hash,
        "search settings": [strategy, proposer, keep_ties, seed, limit, sorted(task.locked)],
        "diagnosis": diagnosis_model is not None,
        "teacher traces": teacher,
    }
    limits = Limits(budget_usd, max_rollouts, workers)
    notes = _checked(replace(task, cases=cases))
    with open_run(task, cases, models, settings, run_dir, limits, on_progress, executor) as run:
        proposers: dict[str, Callable[[], Proposer]] = {
            "meta": lambda: MetaAgent(run.client, models[META], META, teacher),
            "miner": lambda: Miner(teacher, seed),
            "settings": lambda: SettingsTuner(start, seed),
            "external": lambda: ExternalProposer(external, run.folder, teacher, run.report),
        }
        editor = proposers[proposer]()
        own_test, labels = [] if tested_by else test, labels_of(cases)
        driver = Driver(
            run, train + val, start, searcher, editor, own_test, trials, _diagnostician(run), labels
        )
        choice = driver.search(notes)
        best = pruned(choice.apply(start), task.specs)
        best_dir = outputs.save_best(run.folder, best, run.journal)
        outputs.write(run.folder / outputs.DIFF, best.diff(start) + "\n")
        warnings, tested = list(choice.warnings), test[: choice.test_cases]
        if best_dir.name != outputs.BEST:
            kept = run.folder / outputs.BEST
            warnings.append(f"{kept} has changes of yours, so the best harness is in {best_dir}")
        cut = [cut_test_warning(run, len(tested), len(test))] * (len(tested) < len(test))
        subjects = {"start": Subject(start), "best": Subject(best)} | baseline_subject(run, start)
        if tested_by:
            for subject in subjects.values():
                run.adopt(subject, tested_by(subject))
        result = partial(
            SearchResult,
            start=start,
            best=best,
            best_dir=best_dir,
            edits=choice.edits,
            stop_reason=choice.stop_reason,
        )
        return conclude(run, result, subjects, tested, trials, warnings, cut)


def _checked(task: Task) -> Sequence[str]:
    """Refuse what `check` rejects, before anything is paid for. Returns its notes."""
    found = check_task(task, limit=SAMPLE)
    if found.problems:
        raise BadInput(found.problems[0])
    return found.notes


def _diagnostician(run: Run) -> "Diagnostician | None":
    if DIAGNOSIS not in run.models:
        return None
    from harness_search.search.diagnosis import Diagnostician  # dspy is slow to import

    ask = partial(run.client.ask, run.models[DIAGNOSIS], role=DIAGNOSIS, scope=None)
    return Diagnostician(ask, run.task.instructions)


def _ids(cases: Sequence[Case]) -> list[str]:
    return [case.id for case in cases]
