"""Drives a strategy. Resuming replays it: what the journal holds is answered free of charge."""

import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from harness_search.agents.rollout import Rollout
from harness_search.common.data import digest
from harness_search.common.errors import BadInput, BudgetExhausted, OutOfRollouts
from harness_search.harness.bank import Bank
from harness_search.harness.edit import Candidate, Edit, apply_all
from harness_search.harness.schema import Example, Harness
from harness_search.runs import entries
from harness_search.runs.preflight import Preflight
from harness_search.runs.records import Graded, from_json, to_json
from harness_search.runs.roles import MODEL
from harness_search.runs.run import RESCORED, Job, Run, Subject
from harness_search.runs.workers import run_all
from harness_search.search.balance import balanced, missing_kind_warnings
from harness_search.search.banks import Banks
from harness_search.search.candidates import Candidates
from harness_search.search.conversations import conversation_of
from harness_search.search.critic.writes import Writes
from harness_search.search.failure_modes import FailureModes
from harness_search.search.final_test_budget import FinalTestBudget, cut_test_warning
from harness_search.search.free_labels import FreeLabels
from harness_search.search.proposals import Proposals
from harness_search.search.proposers.brief import Brief, Proposer
from harness_search.search.spending import Spending, comparable_cost
from harness_search.search.strategies.custom import CustomSearcher
from harness_search.search.strategies.pareto import Pareto
from harness_search.search.strategies.protocol import (
    UNGRADED,
    Proposal,
    Propose,
    Result,
    Searcher,
    Try,
)
from harness_search.search.train_log import TrainLog
from harness_search.search.train_runs import FEWEST_TRIES
from harness_search.task.case import Case
from harness_search.task.labels import Label

COST_PROBES = 3
"""The rollouts from which the final test's cost is first estimated."""
RECHECKED_AT_ONCE = 32


@dataclass(frozen=True)
class Choice:
    """How a search ended."""

    edits: tuple[Edit, ...]
    stop_reason: str
    warnings: tuple[str, ...] = ()
    best: Candidate = ()
    test_cases: int | None = None
    """How many the budget covers. None for all."""

    def apply(self, start: Harness) -> Harness:
        return apply_all(start, self.edits)


class Driver:
    def __init__(
        self,
        run: Run,
        cases: Sequence[Case],
        banks: Banks,
        strategy: Searcher,
        proposer: Proposer,
        *,
        test: Sequence[Case],
        trials: int,
        proposes_at_once: bool,
        meta_model_diagnoses: bool,
        labels: Sequence[Label],
        teacher: Mapping[str, Example],
    ) -> None:
        """`cases` are train and validation cases. `test` is empty if it is run elsewhere.

        With `proposes_at_once`, a batch's proposals are made in threads, beside its rollouts.
        """
        self._run, self._strategy, self._banks = run, strategy, banks
        self._cases = {case.id: case for case in cases}
        self._balanced = balanced(cases)
        self._bank_lock = threading.Lock()
        self._spending = Spending(run)
        free = FreeLabels(run.task, labels, teacher)
        self._modes = FailureModes(
            run,
            free,
            self._spending,
            by_meta_model=meta_model_diagnoses,
            strategy_reads_labels=not isinstance(strategy, Pareto),
        )
        self._train = TrainLog(run, cases, self._modes)
        brief = Brief(
            task=run.task,
            harness=banks.start,
            train=self._train.cases,
            shown=(),
            target=None,
            attempts=(),
            number=0,
            earlier=self._train.rollouts,
            try_case=self._try_case,
            labels=labels,
            teacher=teacher,
            report=run.report,
            start=banks.start,
            bank=self._bank,
        )
        self._candidates = Candidates(run, replace(brief, writes=Writes.of(brief)), banks)
        self._proposals = Proposals(
            run, proposer, self._candidates, self._train, self._spending, at_once=proposes_at_once
        )
        self._test_budget = FinalTestBudget(run, test, trials, self._candidates.subject)
        self._test, self._trials, self._is_sized = test, trials, False
        train = list(self._train.cases.values())
        self._preflight = Preflight(run, train, len(cases) - len(train), len(test) * trials)
        self._any_graded = False

    def search(self, notes: Sequence[str] = ()) -> Choice:
        """Search until the strategy stops, or only enough is left for the final test.

        `notes` are shown before the first rollout.
        """
        run = self._run
        self._recheck()
        note = f"choice/{digest(run.budget_usd, run.limits.max_rollouts, list(run.models))}"
        search = entries.Search(entries.CaseText.of(self._train.cases.values()))
        checkpoints = {one.batches: one for one in run.journal.entries(entries.BestSoFar)}
        is_custom = isinstance(self._strategy, CustomSearcher)  # its code may have changed
        if not is_custom and (stored := run.journal.note(note)):
            choice: Choice = from_json(Choice, stored)
            run.journal.record(replace(search, best=choice.best, stop_reason=choice.stop_reason))
            return choice
        self._test_budget.hold_rollouts()
        self._preflight.weigh_rollouts()
        for text in notes:
            run.report(text)
        run.journal.forget(entries.Plan)  # of a search that is now continued
        run.journal.record(search)
        if is_custom:
            self._forget_choice()
        chosen, reason = self._drive(checkpoints)
        best = self._candidates.applied(chosen)
        run.journal.record(replace(search, best=best, stop_reason=reason))
        self._test_budget.release()
        edits = tuple(self._candidates.attempts[number].edit for number in best)
        tests = max(1, self._test_budget.affordable(chosen))
        warnings = self._preflight.found.warnings + self._proposals.warnings()
        warnings += self._banks.warnings
        warnings += missing_kind_warnings(list(self._cases.values()))
        if run.ungraded:
            first = next(iter(run.ungraded.values())).mode
            warnings.append(f"the search left out {len(run.ungraded)} rollouts, as {first}")
        choice = Choice(edits, reason, tuple(warnings), best, tests if self._test else None)
        run.journal.forget_notes(RESCORED)
        if not run.ungraded:  # else a repeat, with the grader fixed, searches again
            run.journal.set_note(note, to_json(choice))
        return choice

    def _recheck(self) -> None:
        """If a score that an earlier command searched with has changed, forget what it chose."""
        journal = self._run.journal
        tried = {one.harness for one in journal.entries(entries.Tried)}
        subjects = {
            name: Subject(harness) for name, harness in journal.harnesses().items() if name in tried
        }
        jobs = [
            Job(subjects[harness], self._cases[case], trial)
            for role, harness, case, trial in journal.all_graded()
            if role == MODEL and harness in subjects and case in self._cases
        ]
        for batch in itertools.batched(jobs, RECHECKED_AT_ONCE):
            if journal.note(RESCORED):
                break
            self._run.report(activity="checking the stored rollouts")
            self._run.measure(batch)
        if journal.note(RESCORED):
            self._forget_choice()

    def _forget_choice(self) -> None:
        self._run.journal.forget_notes("choice/*")
        for kind in (entries.BestSoFar, entries.Proposed, entries.Tried, entries.Verdicts):
            self._run.journal.forget(kind)

    def _drive(self, earlier: Mapping[int, entries.BestSoFar]) -> tuple[Candidate, str]:
        """`earlier` holds the checkpoints of the commands that this one replays."""
        run, strategy = self._run, self._strategy
        requests = strategy.steps()
        best: Candidate = ()
        answers: Sequence[Result | Proposal] | None = None
        try:
            self._test_budget.probe_baseline(list(self._train.cases.values()))
            for batches in itertools.count():
                try:
                    batch, reason = requests.send(answers), None  # type: ignore[arg-type]
                except StopIteration as stop:
                    batch, reason = (), stop.value
                news = None
                if strategy.best != best and self._test_budget.can_test(strategy.best):
                    best = strategy.best
                    news = f"Best so far: {self._label(best)}"
                self._show_best(best, news)
                if strategy.best == best and strategy.best_score is not None:
                    applied = self._candidates.applied(best)
                    checkpoint = earlier.get(batches)  # a replay has spent more by now
                    if checkpoint is None or checkpoint.best != applied:
                        spent = run.rollouts, run.ledger.spent_usd
                        checkpoint = entries.BestSoFar(
                            batches, applied, float(strategy.best_score), *spent
                        )
                    run.journal.record(checkpoint)
                if reason is not None:
                    break
                tries = [ask for ask in batch if isinstance(ask, Try)]
                if tries and not self._is_sized:
                    self._size_test(tries)
                self._test_budget.hold_usd([best, *(ask.candidate for ask in tries)])
                answers = self._answer(batch)
            return best, str(reason)
        except BudgetExhausted as error:
            return best, "max rollouts" if isinstance(error, OutOfRollouts) else "budget"

    def _size_test(self, first: Sequence[Try]) -> None:
        """Before the bulk of the strategy's first rollouts, which may be all of validation."""
        self._is_sized = True
        self._run.report(activity=f"trying {self._label(first[0].candidate)}")
        probes = [self._job(ask) for ask in first[:COST_PROBES]]
        graded = [one for one in self._run.measure(probes) if one.score is not None]
        if graded:
            self._test_budget.size_test(graded)
        if (count := len(self._test_budget.test)) < len(self._test):
            self._preflight.plan_test(count * self._trials)
            self._run.report(f"warning: {cut_test_warning(self._run, count, len(self._test))}")

    def _show_best(self, best: Candidate, news: str | None) -> None:
        seen = [one.score for ask, one in self._spending.results.items() if ask.candidate == best]
        self._run.report(
            news,
            best_passed=seen.count(1),
            best_rollouts=len(seen),
            best_score=(self._strategy.best_score if self._strategy.best == best else None),
        )

    def _answer(self, batch: Sequence[Try | Propose]) -> list[Result | Proposal]:
        """What each request is answered with never depends on which finishes first."""
        tries = [ask for ask in batch if isinstance(ask, Try)]
        asks = [ask for ask in batch if isinstance(ask, Propose)]
        jobs = [self._job(ask) for ask in tries]
        if tries:
            self._run.report(activity=f"trying {self._label(tries[-1].candidate)}")
        self._proposals.start_batch()
        unread = {job.key for job in jobs if not self._train.has(job)}
        must_wait = any(job.key in unread for ask in asks for job in self._shown(ask))
        at_once = self._proposals.at_once
        if asks and at_once and not must_wait:
            proposals = self._propose(asks, beside=jobs)
            results = self._results(tries, jobs)
        else:
            results = self._results(tries, jobs)
            rounds = [asks] if asks and at_once else [[ask] for ask in asks]
            proposals = [proposal for one in rounds for proposal in self._propose(one)]
        return [results.pop(0) if isinstance(ask, Try) else proposals.pop(0) for ask in batch]

    def _results(self, tries: Sequence[Try], jobs: Sequence[Job]) -> list[Result]:
        graded = self._run.measure(jobs)
        if jobs and not self._preflight.has_reviewed:
            self._preflight.review(jobs)
        self._any_graded |= any(one.score is not None for one in graded)
        if graded and not self._any_graded and self._run.rollouts >= min(5, len(self._cases)):
            raise BadInput(f"{graded[0].mode}; no rollout could be graded")
        scores = [(job, one.score) for job, one in zip(jobs, graded, strict=True)]
        self._modes.add(
            failed=[job for job, score in scores if score not in (None, 1)],
            passed=[job for job, score in scores if score == 1],
        )
        return list(map(self._result, tries, jobs, graded))

    def _result(self, ask: Try, job: Job, graded: Graded) -> Result:
        if graded.score is None:
            return UNGRADED
        self._test_budget.note_rollout(ask.candidate, graded)
        self._train.add(job)
        # Without the server's caching, which varies from run to run.
        cost = comparable_cost(self._run, replace(graded.usage, cached_tokens=0), MODEL)
        result = Result(graded.score, self._modes.mode(job), cost)
        self._spending.add_rollout(replace(ask, case=job.case.id), result, graded.total_usd)
        return result

    def _propose(self, asks: Sequence[Propose], beside: Sequence[Job] = ()) -> list[Proposal]:
        """One round of proposals, while the jobs `beside` it run."""
        run = self._run
        asks = [replace(ask, target=self._modes.for_proposer(ask.target)) for ask in asks]
        begun = self._proposals.begin([(ask, self._shown(ask)) for ask in asks])
        work: list[Callable[[], object]] = [lambda: run.measure(beside)] if beside else []
        work += [*begun.work, *self._modes.due(len(self._strategy.best))]
        # Near the limit, timing would decide whose tries get the last rollouts.
        has_room = run.rollouts_left >= len(beside) + FEWEST_TRIES * len(asks)
        if len(work) > 1 and has_room:
            run_all(lambda one: one(), work, run.workers, run.client.halt)
        else:
            for one in work:
                one()
        return list(map(self._with_unfit_cases, asks, self._proposals.end(begun)))

    def _shown(self, ask: Propose) -> list[Job]:
        jobs = (self._job(one) for one in ask.shown if one.case in self._train.cases)
        return list({job.key: job for job in jobs}.values())

    def _bank(self) -> Bank:
        with self._bank_lock:  # it is made on first use
            return self._banks.for_search()

    def _try_case(self, harness: Harness, case: str) -> Rollout | None:
        with self._bank_lock:
            harness = self._banks.attached(harness)
        return self._train.try_case(harness, case)

    def _with_unfit_cases(self, ask: Propose, proposal: Proposal) -> Proposal:
        if proposal.edit is None:
            return proposal
        # The steps of a conversation hold one another's answers. And a step that the proposer has
        # read must not judge the edit under another id.
        examples = proposal.examples & self._cases.keys()
        taught = {conversation_of(self._cases[case]) for case in examples}
        read, asked = {job.case.id for job in self._shown(ask)}, {one.case for one in ask.shown}
        unfit = (
            key
            for key, case in self._balanced.items()
            if conversation_of(case) in taught or (case.id in read and key not in asked)
        )
        return replace(proposal, examples=frozenset(unfit))

    def _job(self, ask: Try) -> Job:
        return Job(self._candidates.subject(ask.candidate), self._balanced[ask.case], ask.trial)

    def _label(self, candidate: Candidate) -> str:
        numbers = "+".join(str(number + 1) for number in self._candidates.applied(candidate))
        return f"edit {numbers}" if numbers else "the starting harness"
