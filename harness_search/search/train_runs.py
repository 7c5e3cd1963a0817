"""Runs train cases for one proposal, within a share of the search's limits.

What a resume would find changed is noted in the journal before it is used: how much of the limits
was left, and which rollouts there were. So a proposer that is asked again reads the same.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

from harness_search.agents.rollout import Rollout, make_ask, open_session, run_agent
from harness_search.common.data import digest
from harness_search.common.errors import BudgetExhausted
from harness_search.harness.bank import Bank
from harness_search.harness.schema import Harness
from harness_search.models.embeddings.calls import embedding_by
from harness_search.models.exchange import Reply, Request
from harness_search.models.usage import Usage
from harness_search.runs.journal import RolloutKey
from harness_search.runs.records import Graded, from_json, to_json
from harness_search.runs.roles import MODEL
from harness_search.runs.run import Job, Run, Subject
from harness_search.search.banks import with_bank
from harness_search.search.proposers.brief import Effect, Replay, TrainResults
from harness_search.search.train_log import TrainLog
from harness_search.task.case import Case
from harness_search.task.labels import covering

MOST_CASES = 200
"""A larger train split is sampled, with a case of each label."""
RESULTS_SHARE, TRIES_SHARE = 0.1, 0.2
"""Of the dollars and the rollouts that are left."""
FREE_TOKENS = 2_000_000
"""Stands for the dollars where the model costs none, as it still takes time."""
FEWEST_TRIES, MOST_TRIES = 6, 2_000
FIRST_GROUP, GROWTH, LARGEST_GROUP = 2, 4, 32


@dataclass(frozen=True)
class _Start:
    """How things stood when the proposal was first asked for."""

    usd: float | None
    rollouts: float | None
    measured: tuple[str, ...]


@dataclass
class _Allowance:
    usd: float
    tokens: float
    rollouts: float
    used: float = 0.0
    """As a share."""
    spent_usd: float = 0.0
    paid_for: set[RolloutKey] = field(default_factory=set)

    def share_of(self, usage: Usage, usd: float) -> float:
        by_cost = usd / max(self.usd, 1e-9) if usd else 0.0
        by_tokens = 0.0 if usd else (usage.input_tokens + usage.output_tokens) / self.tokens
        return max(by_cost, by_tokens, 1 / max(self.rollouts, 1))

    def charge(self, usage: Usage, usd: float) -> None:
        self.used += self.share_of(usage, usd)
        self.spent_usd += usd

    def room(self, each: float = 0.0) -> int:
        """For so many more rollouts that take this share."""
        if self.rollouts < 1:
            return 0
        return int(round((1 - self.used) / max(each, 1 / self.rollouts), 6))

    def group_after(self, done: Sequence[Graded]) -> int:
        """How many more such rollouts may run at once. A few are weak evidence of the cost."""
        each = fmean(self.share_of(one.usage, one.total_usd) for one in done) if done else 0.0
        return max(0, min(GROWTH * len(done) or FIRST_GROUP, LARGEST_GROUP, self.room(each)))


class TrainRuns:
    def __init__(
        self,
        run: Run,
        train: TrainLog,
        bank: Callable[[], Bank],
        current: Subject,
        edits: Mapping[int, Sequence[tuple[Subject, Subject]]],
        note: str,
    ) -> None:
        """`edits` holds harnesses without and with each earlier edit. `note` names the proposal."""
        self._run, self._train, self._bank = run, train, bank
        self._current, self._edits = current, edits
        self._note = f"{note} within {digest(run.budget_usd, run.limits.max_rollouts)}"
        self._results: TrainResults | None = None
        self._sample = covering(train.cases.values(), MOST_CASES)
        self._start = self._noted("start", _Start, self._read_start)
        self._for_results = self._allowance(RESULTS_SHARE, 0)
        self._tries = self._allowance(TRIES_SHARE, FEWEST_TRIES)
        self._tries.paid_for |= {job.key for job in self._jobs(current, self._start.measured)}

    @property
    def usd_left(self) -> float | None:
        usd, spent = self._start.usd, self._for_results.spent_usd + self._tries.spent_usd
        return None if usd is None else max(0.0, usd - spent)

    def results(self) -> TrainResults:
        if self._results is None:
            self._for_results.paid_for = self._tries.paid_for
            jobs = self._jobs(self._current, [case.id for case in self._sample])
            done = self._train.rollouts(self._measure(jobs, self._for_results))
            effects = self._noted("effects", dict[int, Effect], self._effects)
            self._results = TrainResults({rollout.case: rollout for rollout in done}, effects)
        return self._results

    def measure(
        self, harness: Harness, cases: Sequence[str], *, capped: bool
    ) -> dict[str, Rollout | None]:
        jobs = self._jobs(Subject(with_bank(harness, self._bank)), cases)
        allowance = self._tries if capped else _Allowance(math.inf, math.inf, len(jobs) + 1)
        return {job.case.id: self._run.rollout(job) for job in self._measure(jobs, allowance)}

    def embedding(self) -> AbstractContextManager[None]:
        return embedding_by(self._run.client.embed)

    def replay(self, harness: Harness, case: Case) -> Replay:
        run, harness, requests = self._run, with_bank(harness, self._bank), list[Request]()
        ask = make_ask(run.client, run.models[MODEL], MODEL, harness, case, 0)

        def noting(request: Request) -> Reply:
            if not request.embedding:
                requests.append(request)
            return ask(request)

        with open_session(run.task, case, 0, run.client) as session:
            return Replay(run_agent(harness, session, noting), requests, tuple(session.calls))

    def answer(self, harness: Harness, case: Case, *, capped: bool) -> Replay | None:
        if capped and self._tries.room() < 1:
            return None
        done = self.replay(harness, case)
        self._tries.charge(done.trajectory.usage, done.trajectory.usage.cost_usd or 0.0)
        return done

    def _measure(self, jobs: Sequence[Job], allowance: _Allowance) -> list[Job]:
        """Those that there was room for. Each group's cost is foreseen from those that have run."""
        run, paid_for = self._run, allowance.paid_for
        waiting = iter([job for job in jobs if job.key not in paid_for])
        stored = (run.journal.graded(job.key) for job in jobs if job.key in paid_for)
        done = [one for one in stored if one]
        with suppress(BudgetExhausted):
            while group := list(islice(waiting, allowance.group_after(done))):
                run.report(activity="running train cases for the proposer")
                done += (graded := run.measure(group))
                for one in graded:
                    allowance.charge(one.usage, one.total_usd)
                paid_for |= {job.key for job in group}
        return [job for job in jobs if job.key in allowance.paid_for]

    def _jobs(self, subject: Subject, cases: Sequence[str]) -> list[Job]:
        return [Job(subject, self._train.cases[case]) for case in cases]

    def _allowance(self, share: float, fewest: int) -> _Allowance:
        usd, rollouts = self._start.usd, self._start.rollouts
        count = MOST_TRIES if rollouts is None else min(int(share * rollouts), MOST_TRIES)
        return _Allowance(
            math.inf if usd is None else share * usd, share * FREE_TOKENS, max(count, fewest)
        )

    def _read_start(self) -> _Start:
        run = self._run
        usd = round(max(0.0, run.ledger.budget_usd - run.test_usd - run.journal.answered_usd()), 6)
        return _Start(
            None if run.budget_usd is None or math.isinf(usd) else usd,
            run.rollouts_left if run.limits.max_rollouts else None,
            tuple(self._scores(self._current)),
        )

    def _scores(self, subject: Subject) -> dict[str, float]:
        found = (self._run.journal.graded(Job(subject, case).key) for case in self._sample)
        return {one.case: one.score for one in found if one and one.score is not None}

    def _effects(self) -> dict[int, Effect]:
        """Of each edit, from the two harnesses that have the most train cases in common."""
        subjects = {one.hash: one for pairs in self._edits.values() for p in pairs for one in p}
        scores = {name: self._scores(subject) for name, subject in subjects.items()}
        return {
            number: max(
                (Effect.between(scores[without.hash], scores[own.hash]) for without, own in pairs),
                key=lambda effect: effect.compared,
            )
            for number, pairs in self._edits.items()
        }

    def _noted[T](self, name: str, kind: type[T], make: Callable[[], T]) -> T:
        journal, note = self._run.journal, f"{name} of {self._note}"
        if (stored := journal.note(note)) is None:
            journal.set_note(note, stored := to_json(make()))
        return from_json(kind, stored)
