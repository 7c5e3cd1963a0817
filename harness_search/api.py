"""optimize, evaluate and solve: they wire the other parts together."""

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from harness_search.core.case import SPLITS, Case
from harness_search.core.errors import BadInput, HarnessSearchError
from harness_search.core.harness import Harness, parts_outside
from harness_search.core.pruning import pruned
from harness_search.core.task import Task
from harness_search.core.trajectory import Rollout
from harness_search.engine.driver import Driver
from harness_search.engine.fallback import FALLBACK, Cascade
from harness_search.engine.preflight import Findings, Preflight
from harness_search.engine.progress import Watcher
from harness_search.engine.results import Evaluation, Incomplete, SearchResult, measure_all
from harness_search.engine.run import (
    BASELINE,
    DIAGNOSIS,
    META,
    MODEL,
    Limits,
    Run,
    Subject,
    open_run,
)
from harness_search.engine.solver import Solver, load_harness, no_answer
from harness_search.engine.threshold import Fitted
from harness_search.inputs.cases import load_cases
from harness_search.inputs.logs import load_teacher_traces
from harness_search.inputs.tasks import load_task
from harness_search.models.model import Model, resolve_model
from harness_search.models.prices import price_of
from harness_search.proposers.brief import Proposer
from harness_search.proposers.external import External, ExternalProposer
from harness_search.proposers.meta import MetaAgent
from harness_search.proposers.miner import Miner
from harness_search.proposers.settings import SettingsTuner
from harness_search.runtime.session import Ungraded
from harness_search.strategies import make_strategy

if TYPE_CHECKING:
    from harness_search.proposers.diagnosis import Diagnostician

type Location = str | PathLike[str]
type Tester = Callable[[Subject], Iterable[Rollout]]

DEFAULT_BUDGET_USD = 20.0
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
    train, val, test = (_select(cases, s, limit, trials) for s in ("train", "val", final_split))
    proposer = proposer or ("meta" if meta_model else "miner")
    if proposer not in PROPOSERS:
        raise BadInput(f"there is no proposer {proposer!r}: choose from {', '.join(PROPOSERS)}")
    if proposer == "meta" and meta_model is None:
        raise BadInput("the meta proposer needs a frontier model; give --meta-model")
    others = {META: meta_model if proposer == "meta" else None, BASELINE: baseline}
    models = _models(task, model, base_url, price, others | {DIAGNOSIS: diagnosis_model})
    if budget_usd is None and _are_billed(models):
        budget_usd = DEFAULT_BUDGET_USD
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
    with open_run(task, cases, models, settings, run_dir, limits, on_progress, executor) as run:
        proposers: dict[str, Callable[[], Proposer]] = {
            "meta": lambda: MetaAgent(run.door, models[META], META, teacher),
            "miner": lambda: Miner(teacher, seed),
            "settings": lambda: SettingsTuner(start, seed),
            "external": lambda: ExternalProposer(external, run.folder, teacher, run.report),
        }
        editor = proposers[proposer]()
        tests = 0 if tested_by else len(test) * trials
        if tested_by:  # the search then has no cause to probe the baseline
            run.models = {role: one for role, one in models.items() if role != BASELINE}
        driver = Driver(run, train + val, start, searcher, editor, tests, _diagnostician(run))
        choice = driver.search()
        run.models = models
        best, best_dir = pruned(choice.apply(start), task.specs), run.folder.resolve() / "best"
        best.save(best_dir)
        (run.folder / "best.diff").write_text(best.diff(start) + "\n", encoding="utf-8")
        subjects = {"start": Subject(start), "best": Subject(best)} | _baseline(run, start)
        if tested_by:
            _adopt(run, subjects.values(), tested_by)
        result = partial(
            SearchResult,
            start=start,
            best=best,
            best_dir=best_dir,
            edits=choice.edits,
            stop_reason=choice.stop_reason,
            warnings=choice.warnings,
        )
        return _conclude(run, result, subjects, test, trials)


def evaluate(
    task: Task | Location,
    harness: Harness | Location | None = None,
    *,
    model: str | Model,
    baseline: str | Model | None = None,
    fallback: str | Model | None = None,
    target_accuracy: float | None = None,
    split: str = "test",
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
) -> Evaluation:
    """Measure a harness. The baseline runs with the task's own instructions and tools."""
    task = load_task(task)
    subject, cases = Subject(load_harness(harness, task)), load_cases(task)
    chosen = _select(cases, split, limit, trials)
    _check_fallback(fallback, target_accuracy, executor)
    val = _select(cases, "val", limit, trials) if fallback else []
    models = _models(task, model, base_url, price, {BASELINE: baseline, FALLBACK: fallback})
    limits = Limits(budget_usd, max_rollouts, workers)
    with open_run(task, cases, models, {}, run_dir, limits, on_progress, executor) as run:
        subjects, routing = {"harness": subject}, None
        if fallback:
            cascade = Cascade(run, subject.harness, trials, on_progress)
            run, (subjects, routing) = cascade.run, cascade.fit(val, chosen, target_accuracy)
            fitted = Fitted.of(subject.harness, models[MODEL], models[FALLBACK], routing.threshold)
            run.report(fitted.save_beside(harness))
        result = partial(Evaluation, split=split, fallback=routing)
        return _conclude(run, result, subjects | _baseline(run, Harness()), chosen, trials)


def check_model(
    task: Task | Location,
    *,
    model: str | Model,
    meta_model: str | Model | None = None,
    limit: int | None = None,
    budget_usd: float | None = None,
    max_rollouts: int | None = None,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
) -> Findings:
    """Run a few train cases to find faults of the server. The limits are the planned search's."""
    task = load_task(task)
    cases, models = load_cases(task), _models(task, model, base_url, price, {META: meta_model})
    train, val, test = (_select(cases, split, limit, 1) for split in SPLITS)
    if budget_usd is None and _are_billed(models):
        budget_usd = DEFAULT_BUDGET_USD
    limits = Limits(budget_usd, max_rollouts)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="harness-search-") as folder,
            open_run(task, cases, models, {}, folder, limits, None) as run,
        ):
            return Preflight(run, train, len(val), len(test)).check(Harness())
    except HarnessSearchError as error:
        return Findings(problems=[str(error)], spent_usd=error.spent_usd)
    except KeyboardInterrupt:
        raise KeyboardInterrupt from None  # there is no folder to resume from


def solve(
    task: Task | Location,
    harness: Harness | Location | None,
    request: str,
    *,
    model: str | Model,
    fallback: str | Model | None = None,
    threshold: float | None = None,
    data: Mapping[str, Any] | None = None,
    budget_usd: float | None = None,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
) -> str:
    """Answer one new request. This is no measurement: tools with side effects do run."""
    server: dict[str, Any] = {"base_url": base_url, "price": price, "budget_usd": budget_usd}
    solver = Solver(load_task(task), model=model, fallback=fallback, **server)
    loaded, threshold = solver.prepare(harness, threshold)
    try:
        done = solver.solve(loaded, Case("request", request, data=data or {}), threshold)
    except Ungraded as error:
        raise BadInput(f"{error}; pass what `setup` needs as `data`") from error
    if failure := no_answer(done):
        raise failure
    return done.answer


def _conclude[R: Evaluation | SearchResult](
    run: Run,
    result_type: Callable[..., R],
    subjects: Mapping[str, Subject],
    cases: Sequence[Case],
    trials: int,
) -> R:
    measured = measure_all(run, subjects, cases, trials)
    spent = run.ledger.spent_usd, run.journal.spending()
    result = result_type(run.task.name, run.folder, run.rollouts, *spent, measured)
    (run.folder / "result.json").write_text(json.dumps(result.as_json(), indent=2) + "\n")
    if causes := [cause for one in measured.values() for cause in one.ungraded]:
        raise Incomplete(result, causes)
    return result


def _adopt(run: Run, subjects: Iterable[Subject], tester: Tester) -> None:
    for subject in subjects:
        run.journal.add_harness(subject.harness)
        for rollout in tester(subject):
            key = subject.role, subject.hash, rollout.case, rollout.trial
            run.journal.add_rollout(key, rollout)
    run.rollouts = run.journal.count_rollouts()


def _select(cases: Sequence[Case], split: str, limit: int | None, trials: int) -> list[Case]:
    if split not in (*SPLITS, "all"):
        raise BadInput(f"there is no split {split!r}: choose from {', '.join(SPLITS)}, all")
    if trials < 1 or (limit is not None and limit < 1):
        raise BadInput("--limit and --trials must be 1 or more")
    chosen = [case for case in cases if split in (case.split, "all")][:limit]
    if not chosen:
        raise BadInput(f"none of the {len(cases)} cases is in the {split} split; add cases")
    return chosen


def _models(
    task: Task,
    model: str | Model,
    base_url: str | None,
    price: Sequence[float] | None,
    others: Mapping[str, str | Model | None],
) -> dict[str, Model]:
    resolve = partial(resolve_model, folder=task.folder)
    small = resolve(model, base_url=base_url, price=price)
    return {MODEL: small} | {role: resolve(other) for role, other in others.items() if other}


def _check_fallback(fallback: object, target_accuracy: float | None, executor: str) -> None:
    if target_accuracy is not None and not (fallback and 0 <= target_accuracy <= 1):
        raise BadInput("--target-accuracy is a number from 0 to 1, and needs --fallback")
    if fallback and executor != "local":
        raise BadInput("--fallback is measured on this machine; leave out --executor")


def _diagnostician(run: Run) -> "Diagnostician | None":
    if DIAGNOSIS not in run.models:
        return None
    from harness_search.proposers.diagnosis import Diagnostician  # dspy is slow to import

    ask = partial(run.door.ask, run.models[DIAGNOSIS], role=DIAGNOSIS, scope=None)
    return Diagnostician(ask, run.task.instructions)


def _are_billed(models: Mapping[str, Model]) -> bool:
    """Every price is known, and not all are zero."""
    prices = [price_of(model) for model in models.values()]
    return all(prices) and any(price and price.at_most(1, 1) for price in prices)


def _baseline(run: Run, harness: Harness) -> dict[str, Subject]:
    return {"baseline": Subject(harness, BASELINE)} if BASELINE in run.models else {}


def _ids(cases: Sequence[Case]) -> list[str]:
    return [case.id for case in cases]
