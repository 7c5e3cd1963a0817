"""One search or evaluation: its folder, limits and rollouts."""

import itertools
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

from harness_search.agents.rollout import Rollout, run_rollout
from harness_search.common.data import digest
from harness_search.common.errors import (
    BadInput,
    HarnessSearchError,
    Interrupted,
    Outage,
    OutOfRollouts,
)
from harness_search.harness.schema import Harness
from harness_search.models.client import ModelClient
from harness_search.models.embeddings import embedding_by
from harness_search.models.exchange import Reply, Request
from harness_search.models.ledger import DEFAULT_BUDGET_USD, Ledger
from harness_search.models.local.server import REPLICAS
from harness_search.models.model import Model
from harness_search.models.prices import price_of
from harness_search.models.wire.server_hints import SERVER_HINTS
from harness_search.runs import outputs
from harness_search.runs.conversations import store_conversation
from harness_search.runs.entries import About, Plan, Rates, Search
from harness_search.runs.executors import Executor, executor_named
from harness_search.runs.fingerprint import CODE, fingerprint
from harness_search.runs.journal import FILE, Journal, RolloutKey
from harness_search.runs.program_files import program_changed
from harness_search.runs.progress import Progress, Watcher
from harness_search.runs.recheck import Recheck, undeclared_note
from harness_search.runs.records import Graded
from harness_search.runs.resume import (
    StoredRollouts,
    note_code,
    refuse_steps_after_first_turns,
    require_same,
)
from harness_search.runs.roles import JUDGE, MODEL
from harness_search.runs.sent_requests import store_requests
from harness_search.runs.tool_crashes import ToolCrashes
from harness_search.runs.workers import run_all
from harness_search.task.case import Case
from harness_search.task.session import MAY_BE_DOWN, Ungraded
from harness_search.task.task import Task
from harness_search.tools.workspace.sandbox_view import hide

WORKERS = 8
WIDTH = "width"
RESCORED = "rescored"
"""A note that a stored score, on which a search may have relied, has changed."""


class Spoilt(Outage):
    """A fault of the server makes the run's results invalid, so it is not to be resumed."""


@dataclass(frozen=True)
class Limits:
    budget_usd: float | None = None
    """None stands for `DEFAULT_BUDGET_USD`."""
    max_rollouts: int | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.budget_usd is not None and not (
            isinstance(self.budget_usd, int | float) and self.budget_usd >= 0
        ):
            raise BadInput("--budget-usd must be a number, 0 or more")
        for name in ("max_rollouts", "workers"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise BadInput(f"--{name.replace('_', '-')} must be 1 or more")


@dataclass(frozen=True)
class Subject:
    """What is measured: a harness, on the model that has this role."""

    harness: Harness
    role: str = MODEL

    @cached_property
    def hash(self) -> str:
        return self.harness.hash


@dataclass(frozen=True, slots=True)
class Job:
    subject: Subject
    case: Case
    trial: int = 0

    @property
    def key(self) -> RolloutKey:
        return self.subject.role, self.subject.hash, self.case.id, self.trial


class _Client(ModelClient):
    """Notes which models the grader asks."""

    def __init__(self, ledger: Ledger, folder: Path | None) -> None:
        super().__init__(ledger, folder)
        self.judges: set[str] = set()

    def ask(self, model: Model, request: Request, **options: Any) -> Reply:
        if options["role"] == JUDGE:
            self.judges.add(model.name)
        return super().ask(model, request, **options)


class Run:
    def __init__(
        self,
        task: Task,
        models: Mapping[str, Model],
        folder: Path,
        journal: Journal,
        limits: Limits,
        watcher: Watcher | None,
        executor: Executor,
    ) -> None:
        self.task, self.models, self.folder = task, dict(models), folder
        self.journal, self.limits, self.executor = journal, limits, executor
        is_default = limits.budget_usd is None
        cap_usd = DEFAULT_BUDGET_USD if limits.budget_usd is None else limits.budget_usd
        self.ledger = Ledger(journal, cap_usd, allow_unpriced=is_default)
        self.budget_usd = (
            None if is_default and not any(map(_is_billed, models.values())) else cap_usd
        )
        """As a user is shown it: None where the default can only concern a judge."""
        self.client = _Client(self.ledger, task.folder)
        self.rollouts = journal.count_rollouts()
        self.held_back_rollouts = 0
        self.test_usd = 0.0
        """The final test's share of what the ledger holds back. A resume finds the same."""
        self._repairs_seen: set[str] = set()
        self.ungraded: dict[RolloutKey, Graded] = {}  # not stored, so that a resume tries again
        self.taught_cases: set[str] = set()  # their `expected` is the teacher's
        self.tool_crashes = ToolCrashes(task)
        self._named_tools: set[str] = set()
        self._current: set[RolloutKey] = set()  # run or checked by this command
        spot_check = bool(journal.entries(Search)) and not journal.note(RESCORED)
        self.stored = StoredRollouts(journal, Recheck(task, self.client), spot_check=spot_check)
        self._watcher = watcher
        self._progress = Progress(max_rollouts=limits.max_rollouts, budget_usd=self.budget_usd)
        self._lock = threading.Lock()
        self.workers = _workers(limits, models)
        self._free_workers = threading.Semaphore(self.workers)
        self._claims = threading.Condition()
        self._claimed: set[RolloutKey] = set()  # being measured
        self._promised: set[RolloutKey] = set()  # of those, the ones that `rollouts` will count

    @property
    def rollouts_left(self) -> float:
        with self._lock:
            taken = self.rollouts + len(self._promised) + self.held_back_rollouts
        return (self.limits.max_rollouts or math.inf) - taken

    def fixed_width(self) -> int:
        """How many requests a search makes at once: the workers of the command that began it."""
        if not (self.journal.has_results() and self.journal.entries(Search)):
            self.journal.set_note(WIDTH, self.workers)
        return int(self.journal.note(WIDTH) or 1)

    @property
    def is_old_search(self) -> bool:
        """Version 0.1.0 began it, and noted no width."""
        return bool(self.journal.entries(Search)) and self.journal.note(WIDTH) is None

    def measure(self, jobs: Sequence[Job]) -> list[Graded]:
        """Run the jobs that have no result yet. If they would pass the limit, run none.

        Several threads may call it at once, and then share the workers and the limit.
        """
        keys = {job.key for job in jobs}
        with self._claims:
            self._claims.wait_for(lambda: self._claimed.isdisjoint(keys))
            results = {job.key: self._known(job) for job in jobs}
            missing = {key for key in keys if results[key] is None}
            if missing and (short := len(missing) - self.rollouts_left) > 0:
                needed = int((self.limits.max_rollouts or 0) + short)
                raise OutOfRollouts(f"this needs {needed} rollouts; raise --max-rollouts")
            self._claimed |= keys
            with self._lock:
                self._promised |= missing
        try:
            return self._measure(jobs, results)
        finally:
            with self._claims, self._lock:
                self._claimed -= keys
                self._promised -= missing
                self._claims.notify_all()

    def _measure(
        self, jobs: Sequence[Job], results: dict[RolloutKey, Graded | None]
    ) -> list[Graded]:
        missing = (job for job in jobs if results[job.key] is None)
        for subject in {job.subject.hash: job.subject for job in missing}.values():
            self.journal.add_harness(subject.harness)

        def work(job: Job) -> None:
            with self._free_workers:
                if stored := results[job.key]:
                    results[job.key] = self._refresh(job, stored)
                else:
                    results[job.key] = self._execute(job)

        due = (job for job in jobs if job.key not in self._current or self.stored.is_due(job.key))
        pending = list({job.key: job for job in due}.values())
        run_all(work, pending, self.workers, self.client.halt)
        for job in pending:  # by now another call may have shown that the service is up
            if (failed := self.ungraded.get(job.key)) and MAY_BE_DOWN in (failed.mode or ""):
                results[job.key] = self._execute(job, replacing=self.ungraded.pop(job.key))
        stored = (key for key in results if key not in self.ungraded)
        with self._lock:
            self.rollouts -= (repeats := self.journal.mark_repeats(stored))
        if repeats:
            self.report()
        return [graded for job in jobs if (graded := results[job.key])]

    @contextmanager
    def using(self, task: Task) -> Iterator[None]:
        """Measure a variant of the task for a while, on this machine."""
        own = self.executor, self.stored, self.ungraded
        self.executor, self.ungraded = partial(run_rollout, task), {}
        self.stored = StoredRollouts(self.journal, Recheck(task, self.client), spot_check=False)
        try:
            yield
        finally:
            self.executor, self.stored, self.ungraded = own

    def adopt(self, subject: Subject, rollouts: Iterable[Rollout]) -> None:
        """Take in rollouts that another run has just measured."""
        self.journal.add_harness(subject.harness)
        for rollout in rollouts:
            key = subject.role, subject.hash, rollout.case, rollout.trial
            self.journal.add_rollout(key, rollout)
            self._current.add(key)
        self.rollouts = self.journal.count_rollouts()

    def count_test_use(self, plan: Plan) -> int:
        """How many choices of harness have met the test split here, with this plan's."""
        if "test" not in plan.splits:
            return 1
        choice = digest({harness for role, harness in plan.subjects.values() if role == MODEL})
        uses = sorted({choice, *(self.journal.note("test uses") or ())})
        self.journal.set_note("test uses", uses)
        return len(uses)

    def rollout(self, job: Job) -> Rollout | None:
        """The whole record of a job that has run. None if it could not be graded."""
        return self.journal.rollout(job.key)

    def report(self, news: str | None = None, **changes: Any) -> None:
        if "activity" in changes:
            changes = {"done": 0, "total": None} | changes
        with self._lock:
            changes |= {"spent_usd": self.ledger.spent_usd, "priced_usd": self.ledger.priced_usd}
            self._progress = replace(self._progress, rollouts=self.rollouts, **changes)
            if self._watcher:
                self._watcher(replace(self._progress, news=news))

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        """Show a passing activity, and then the one that it interrupted."""
        before = self._progress
        self.report(activity=activity)
        yield
        self.report(activity=before.activity, done=before.done, total=before.total)

    def _known(self, job: Job) -> Graded | None:
        return self.ungraded.get(job.key) or self.journal.graded(job.key)

    def _refresh(self, job: Job, stored: Graded) -> Graded:
        """An earlier command's rollout: kept if it still holds, else run again from the cache."""
        rollout = self.rollout(job)
        assert rollout is not None
        model, again = self.models[job.subject.role], partial(self._run_rollout, job)
        if not self.stored.holds(job.key, job.subject.harness, job.case, model, rollout, again):
            return self._execute(job, replacing=stored)
        self._note_done(job, rollout)
        return stored

    def _run_rollout(self, job: Job, client: ModelClient) -> Rollout:
        harness, role = job.subject.harness, job.subject.role
        model = self.models[role]
        return self.executor(harness, job.case, job.trial, client=client, model=model, role=role)

    def _execute(self, job: Job, replacing: Graded | None = None) -> Graded:
        requests: list[str] = []
        sent: list[tuple[str, Request]] = []
        try:
            client = self.client.noting_keys(requests).noting_requests(sent)
            rollout = self._run_rollout(job, client)
            graded, news = Graded.of(rollout), None
        except Ungraded as error:
            # A judge's reply may be what could not be read, so it is asked again next time.
            self.journal.forget_replies(requests, JUDGE)
            graded = self.ungraded[job.key] = Graded(job.case.id, job.trial, None, str(error))
            rollout, news = None, f"Not scored: {error}" if len(self.ungraded) <= 3 else None
        differs = replacing and (replacing.score, replacing.mode) != (graded.score, graded.mode)
        if differs and job.case.split != "test":
            self.journal.set_note(RESCORED, True)
            self.stored.check_all()
        if rollout:
            store_conversation(self.journal, job.case)
            store_requests(self.journal, job.key, sent, rollout.trajectory)
            if self.task.has_program:
                harness, model = job.subject.harness, self.models[job.subject.role]
                self.stored.note_regrading(job.key, harness, job.case, model, rollout)
            self.journal.add_rollout(job.key, rollout, requests)
        else:
            self.journal.remove_rollout(job.key)
        self._note_done(job, rollout)
        with self._lock:
            self.rollouts += replacing is None
            self._promised.discard(job.key)
            unseen = sorted(graded.repairs.keys() - self._repairs_seen)
            self._repairs_seen.update(unseen)
        for name in unseen:
            self.report(f"Server fault, {name}: {SERVER_HINTS[name]}")
        self.report(news)
        return graded

    def _note_done(self, job: Job, rollout: Rollout | None) -> None:
        with self._lock:
            self._current.add(job.key)
            self._progress = replace(self._progress, done=self._progress.done + 1)
            if rollout:
                self.tool_crashes.add(rollout.trajectory)
            broken = self.tool_crashes.warnings(least_calls=3)
            unnamed = sorted(broken.keys() - self._named_tools)
            self._named_tools.update(unnamed)
        for name in unnamed:
            self.report(f"warning: {broken[name]}")


def _is_billed(model: Model) -> bool:
    price = price_of(model)
    return price is not None and price.at_most(1, 1) > 0


@contextmanager
def open_run(
    task: Task,
    cases: Sequence[Case],
    models: Mapping[str, Model],
    settings: Mapping[str, object],
    run_dir: str | PathLike[str] | None,
    limits: Limits,
    watcher: Watcher | None,
    executor: str = "local",
) -> Iterator[Run]:
    """Start a run, or resume the one in `run_dir`. An error that ends it says what was spent."""
    identity: dict[str, object] = {**fingerprint(task, cases)}
    # A judge is part of the grader, which may change.
    identity |= {f"{r} settings": m.identity for r, m in models.items() if r != JUDGE}
    code = {name: str(identity.pop(name)) for name in CODE}
    open_executor = executor_named(executor)
    folder = Path(run_dir) if run_dir else _new_folder(task.name)
    if not (folder / FILE).exists():
        outputs.refuse_foreign(folder, outputs.RESULT, outputs.DIFF)
    hide(folder)  # first, so that a cluster's workers hide it too
    with (
        Journal(folder) as journal,
        open_executor(task, _workers(limits, models)) as execute,
        ExitStack() as stack,
    ):
        run = Run(task, models, folder, journal, limits, watcher, execute)
        if callable(task.agent):  # throughout, or what a grader finds would depend on timing
            from harness_search.agents.program.environment import without_keys

            stack.enter_context(without_keys(task.folder))
        refuse_steps_after_first_turns(journal, folder, cases)
        require_same(journal, folder, identity | dict(settings))
        if note_code(journal, code) | stack.enter_context(program_changed(task, journal)):
            run.report("The task's files have changed: grading again from the cached replies.")
            for plan in journal.entries(Plan):  # no verdict on a mix of old and new scores
                journal.record(replace(plan, finished=False))
        if journal.has_results() and (note := undeclared_note(task)):
            run.report(note)
        for plan in journal.entries(Plan):  # the first version of the journal noted neither
            run.count_test_use(plan)
            if outputs.BEST in plan.subjects and not journal.note(outputs.BEST):
                journal.set_note(outputs.BEST, {outputs.BEST: plan.subjects[outputs.BEST][1]})
        try:
            rates = {}
            for role, model in models.items():
                with run.doing(f"loading {model.name}"):
                    price = run.client.admit(model).price
                per_token = (price.input, price.output) if price else None
                rates[role] = Rates(model.name, per_token, model.usd_per_hour)
            journal.record(About(task.name, rates, _workers(limits, models)))
            with embedding_by(run.client.embed):
                yield run
        except KeyboardInterrupt:
            interrupted = Interrupted()
            interrupted.spent_usd, interrupted.run_dir = run.ledger.spent_usd, str(folder)
            raise interrupted from None
        except HarnessSearchError as error:
            error.spent_usd = run.ledger.spent_usd
            error.run_dir = None if isinstance(error, Spoilt) else str(folder)
            raise
        finally:
            run.client.halt.set()


def _workers(limits: Limits, models: Mapping[str, Model]) -> int:
    return limits.workers or (REPLICAS if models[MODEL].is_local else WORKERS)


def _new_folder(name: str) -> Path:
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise BadInput(f"cannot make {folder} ({error.strerror}); give a --run-dir") from error
        break
    return folder
