"""Drives a strategy. Resuming replays it: what the journal holds is answered free of charge."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING

from harness_search.common.data import digest
from harness_search.common.errors import BadInput, BudgetExhausted, OutOfRollouts
from harness_search.harness.edit import Candidate, Edit, apply_all
from harness_search.harness.schema import Example, Harness
from harness_search.models.usage import Usage
from harness_search.runs import entries
from harness_search.runs.preflight import Preflight
from harness_search.runs.records import Graded, from_json, to_json
from harness_search.runs.roles import META, MODEL
from harness_search.runs.run import RESCORED, Job, Run, Subject
from harness_search.search.candidates import Candidates
from harness_search.search.final_test_budget import FinalTestBudget, cut_test_warning
from harness_search.search.proposers.brief import (
    Attempt,
    Brief,
    Offer,
    Proposer,
    Rejection,
    allowed_edit_chars,
)
from harness_search.search.proposers.writes import Writes
from harness_search.search.strategies.custom import CustomSearcher
from harness_search.search.strategies.protocol import (
    UNGRADED,
    Proposal,
    Propose,
    Result,
    Searcher,
    Try,
)
from harness_search.search.train_log import TrainLog
from harness_search.task.case import Case
from harness_search.task.labels import Label

if TYPE_CHECKING:
    from harness_search.search.diagnosis import Diagnostician

LONG_SEARCH = 40
"""So many proposals count as a whole budget, for the size of an edit."""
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
        start: Harness,
        strategy: Searcher,
        proposer: Proposer,
        *,
        test: Sequence[Case],
        trials: int,
        diagnostician: "Diagnostician | None",
        labels: Sequence[Label],
        teacher: Mapping[str, Example],
    ) -> None:
        """`cases` are train and validation cases. `test` is empty if it is run elsewhere."""
        self._run, self._strategy, self._proposer = run, strategy, proposer
        self._cases = {case.id: case for case in cases}
        self._train = TrainLog(run, cases, diagnostician)
        brief = Brief(
            task=run.task,
            harness=start,
            train=self._train.cases,
            shown=(),
            target=None,
            attempts=(),
            number=0,
            earlier=self._train.rollouts,
            try_case=self._train.try_case,
            labels=labels,
            teacher=teacher,
            report=run.report,
            start=start,
        )
        self._first_brief = replace(brief, writes=Writes.of(brief))
        self._candidates = Candidates(run, self._first_brief)
        self._attempts, self._subject = self._candidates.attempts, self._candidates.subject
        self._test_budget = FinalTestBudget(run, test, trials, self._subject)
        self._test, self._trials, self._is_sized = test, trials, False
        train = list(self._train.cases.values())
        self._preflight = Preflight(run, train, len(cases) - len(train), len(test) * trials)
        self._proposals = self._misses = 0
        self._lost_to_critic: list[str] = []
        self._rejections: list[Rejection] = []
        self._asked_usd: dict[object, float] = {}
        self._proposals_usd = 0.0
        self._any_graded = False
        self._results_by_edit: defaultdict[int, list[Result]] = defaultdict(list)

    def search(self, notes: Sequence[str] = ()) -> Choice:
        """Search until the strategy stops, or only enough is left for the final test.

        `notes` are shown before the first rollout.
        """
        run = self._run
        self._recheck()
        note = f"choice/{digest(run.budget_usd, run.limits.max_rollouts, list(run.models))}"
        search = entries.Search(entries.CaseText.of(self._train.cases.values()))
        steps = {step.batches: step for step in run.journal.entries(entries.BestSoFar)}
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
        chosen, reason = self._drive(steps)
        best = self._candidates.applied(chosen)
        run.journal.record(replace(search, best=best, stop_reason=reason))
        self._test_budget.release()
        edits = tuple(self._attempts[number].edit for number in best)
        tests = max(1, self._test_budget.affordable(chosen))
        warnings = self._preflight.found.warnings
        if run.ungraded:
            first = next(iter(run.ungraded.values())).mode
            warnings.append(f"the search left out {len(run.ungraded)} rollouts, as {first}")
        if lost := self._lost_to_critic:
            warnings.append(
                f"the critic rejected {len(lost)} of the proposals; the last: {lost[-1]}"
            )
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
            name: Subject(Harness.model_validate(content))
            for name, content in journal.harnesses().items()
            if name in tried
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
        """`earlier` holds the steps of the commands that this one replays."""
        run, strategy = self._run, self._strategy
        steps = strategy.steps()
        best: Candidate = ()
        answers: Sequence[Result | Proposal] | None = None
        try:
            self._test_budget.probe_baseline(list(self._train.cases.values()))
            for batches in itertools.count():
                try:
                    batch, reason = steps.send(answers), None  # type: ignore[arg-type]
                except StopIteration as stop:
                    batch, reason = (), stop.value
                if strategy.best != best and self._test_budget.can_test(strategy.best):
                    best = strategy.best
                    run.report(f"Best so far: {self._label(best)}")
                run.report(best_score=strategy.best_score)
                if strategy.best == best and strategy.best_score is not None:
                    applied = self._candidates.applied(best)
                    step = earlier.get(batches)  # a replay has spent more by now
                    if step is None or step.best != applied:
                        spent = run.rollouts, run.ledger.spent_usd
                        step = entries.BestSoFar(
                            batches, applied, float(strategy.best_score), *spent
                        )
                    run.journal.record(step)
                if reason is not None:
                    break
                if not self._is_sized:
                    self._size_test(batch)
                in_play = [best, *(ask.candidate for ask in batch if isinstance(ask, Try))]
                self._test_budget.hold_usd(in_play)
                answers = self._answer(batch)
            return best, str(reason)
        except BudgetExhausted as error:
            return best, "max rollouts" if isinstance(error, OutOfRollouts) else "budget"

    def _size_test(self, first: Sequence[Try | Propose]) -> None:
        """Before the bulk of the strategy's first batch, which may be all of validation."""
        self._is_sized = True
        probes = [self._job(ask) for ask in first if isinstance(ask, Try)][:COST_PROBES]
        graded = [one for one in self._run.measure(probes) if one.score is not None]
        if graded:
            self._test_budget.size_test(fmean(one.total_usd for one in graded))
        if (count := len(self._test_budget.test)) < len(self._test):
            self._preflight.plan_test(count * self._trials)
            self._run.report(f"warning: {cut_test_warning(self._run, count, len(self._test))}")

    def _answer(self, batch: Sequence[Try | Propose]) -> list[Result | Proposal]:
        tries = [ask for ask in batch if isinstance(ask, Try)]
        if tries:
            self._run.report(activity=f"trying {self._label(tries[-1].candidate)}")
        graded = self._run.measure([self._job(ask) for ask in tries])
        if tries and not self._preflight.has_reviewed:
            self._preflight.review([self._job(ask) for ask in tries])
        self._any_graded |= any(one.score is not None for one in graded)
        if graded and not self._any_graded and self._run.rollouts >= min(5, len(self._cases)):
            raise BadInput(f"{graded[0].mode}; no rollout could be graded, so fix the task")
        results = iter([self._result(ask, one) for ask, one in zip(tries, graded, strict=True)])
        return [next(results) if isinstance(ask, Try) else self._propose(ask) for ask in batch]

    def _result(self, ask: Try, graded: Graded) -> Result:
        if graded.score is None:
            return UNGRADED
        self._asked_usd[ask] = graded.total_usd
        self._test_budget.note_rollout(ask.candidate, self._asked_usd[ask])
        mode = self._train.add(self._job(ask), graded.mode)
        # Without the server's caching, which varies from run to run.
        cost = self._cost(replace(graded.usage, cached_tokens=0), MODEL)
        result = Result(graded.score, mode, cost)
        if ask.candidate:
            self._results_by_edit[max(ask.candidate)].append(result)
        return result

    def _propose(self, ask: Propose) -> Proposal:
        run, parent = self._run, self._subject(ask.parent)
        shown = [self._job(one) for one in ask.shown if one.case in self._train.cases]
        self._proposals += 1
        run.journal.record(entries.Verdicts(ask.verdicts))
        note = f"proposal/{self._proposals}/{digest(parent.hash, [job.key for job in shown])}"
        if stored := run.journal.note(note):
            offer: Offer = from_json(Offer, stored)
        else:
            run.report(activity=f"asking for edit {len(self._attempts) + 1}")
            offer = self._proposer.propose(self._brief(ask, parent.harness, shown))
            run.journal.set_note(note, to_json(offer))
        self._rejections += offer.rejections
        self._proposals_usd += offer.usage.cost_usd or 0.0
        cost = self._cost(offer.usage, META) if offer.usage.calls else 0.0
        self._misses = self._misses + 1 if offer.edit is None else 0
        if offer.edit is None:
            self._lost_to_critic += [one.reason for one in offer.rejections[-1:] if offer.problem]
            if offer.problem:
                run.report(f"No edit: {offer.problem}")
            return Proposal(None, cost=cost, exhausted=offer.exhausted)
        diff = offer.edit.apply(parent.harness).diff(parent.harness)
        run.journal.record(entries.Proposed(len(self._attempts), ask.parent, offer.edit, diff))
        self._attempts.append(Attempt(offer.edit, parent.hash))
        run.report(f"Edit {len(self._attempts)}: {offer.edit.summary}")
        examples = frozenset(offer.edit.example_cases)
        return Proposal(len(self._attempts) - 1, examples, cost, must_gain=offer.must_gain)

    def _brief(self, ask: Propose, parent: Harness, shown: Sequence[Job]) -> Brief:
        verdicts = dict(ask.verdicts)
        return replace(
            self._first_brief,
            harness=parent,
            shown=self._train.rollouts(shown),
            target=ask.target,
            attempts=[
                self._judged(number, verdicts.get(number, "not judged yet"))
                for number in range(len(self._attempts))
            ],
            number=self._proposals,
            misses=self._misses,
            rejections=tuple(self._rejections),
            max_edit_chars=allowed_edit_chars(self._share_spent()),
            shown_are_older=any(one.candidate != ask.parent for one in ask.shown),
        )

    def _share_spent(self) -> float:
        """From what the strategy has asked for, not from the ledger, so that a resume agrees."""
        limits, usd = self._run.limits, sum(self._asked_usd.values()) + self._proposals_usd
        rollouts = (limits.max_rollouts or math.inf) - self._run.held_back_rollouts
        return max(
            len(self._asked_usd) / max(rollouts, 1),
            usd / (self._run.budget_usd or math.inf),
            (self._proposals - 1) / LONG_SEARCH,
        )

    def _judged(self, number: int, verdict: str) -> Attempt:
        attempt = replace(self._attempts[number], verdict=verdict)
        if results := self._results_by_edit.get(number):
            score, cost = fmean(r.score for r in results), fmean(r.cost for r in results)
            return replace(attempt, score=score, cost=cost)
        return attempt

    def _cost(self, usage: Usage, role: str) -> float:
        """In dollars or, where the model under test costs nothing known, in tokens."""
        small, own = (self._run.client.admit(self._run.models[r]).price for r in (MODEL, role))
        if small and small.at_most(1, 1) > 0:
            return (own or small).cost(usage)
        return usage.input_tokens + usage.output_tokens

    def _job(self, ask: Try) -> Job:
        return Job(self._subject(ask.candidate), self._cases[ask.case], ask.trial)

    def _label(self, candidate: Candidate) -> str:
        numbers = "+".join(str(number + 1) for number in self._candidates.applied(candidate))
        return f"edit {numbers}" if numbers else "the starting harness"
