"""Asks the proposer for edits, and stores each answer so that a resume does not ask again."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from harness_search.common.data import digest
from harness_search.harness.schema import Harness
from harness_search.models.usage import Usage
from harness_search.runs import entries
from harness_search.runs.records import from_json, to_json
from harness_search.runs.roles import META, MODEL
from harness_search.runs.run import Job, Run
from harness_search.search.candidates import Candidates
from harness_search.search.proposers.brief import (
    Brief,
    PastEdit,
    Proposer,
    ProposerResult,
    Rejection,
    allowed_edit_chars,
)
from harness_search.search.strategies.protocol import Proposal, Propose, Result, Try
from harness_search.search.train_log import TrainLog

LONG_SEARCH = 40
"""So many proposals count as a whole budget, for the size of an edit."""


class Proposals:
    def __init__(
        self, run: Run, proposer: Proposer, candidates: Candidates, train: TrainLog
    ) -> None:
        self._run, self._proposer, self._candidates, self._train = run, proposer, candidates, train
        self._count = self._misses = 0
        self._rejections: list[Rejection] = []
        self._ended_by_critic: list[str] = []
        self._rollouts_usd: dict[Try, float] = {}
        self._proposals_usd = 0.0
        self._results_by_edit: defaultdict[int, list[Result]] = defaultdict(list)

    def note_rollout(self, ask: Try, result: Result, usd: float) -> None:
        """Later briefs say how each edit fared, and allow less as the budget is spent."""
        self._rollouts_usd[ask] = usd
        if ask.candidate:
            self._results_by_edit[max(ask.candidate)].append(result)

    def answer(self, ask: Propose, shown: Sequence[Job]) -> Proposal:
        run, attempts = self._run, self._candidates.attempts
        parent = self._candidates.without_bank(ask.parent)
        self._count += 1
        run.journal.record(entries.Verdicts(ask.verdicts))
        tried = self._candidates.subject(ask.parent)
        note = f"proposal/{self._count}/{digest(tried.hash, [job.key for job in shown])}"
        if stored := run.journal.note(note):
            offer: ProposerResult = from_json(ProposerResult, stored)
        else:
            run.report(activity=f"asking for edit {len(attempts) + 1}")
            offer = self._proposer.propose(self._brief(ask, parent, shown))
            run.journal.set_note(note, to_json(offer))
        self._rejections += offer.rejections
        self._proposals_usd += offer.usage.cost_usd or 0.0
        self._misses = self._misses + 1 if offer.edit is None else 0
        cost = comparable_cost(run, offer.usage, META) if offer.usage.calls else 0.0
        if offer.edit is None:
            if offer.problem:
                run.report(f"No edit: {offer.problem}")
                self._ended_by_critic += [one.reason for one in offer.rejections[-1:]]
            return Proposal(None, cost=cost, exhausted=offer.exhausted)
        diff = offer.edit.apply(parent).diff(parent)
        run.journal.record(entries.Proposed(len(attempts), ask.parent, offer.edit, diff))
        attempts.append(PastEdit(offer.edit, parent.hash))
        run.report(f"Edit {len(attempts)}: {offer.edit.summary}")
        examples = frozenset(offer.edit.example_cases)
        return Proposal(len(attempts) - 1, examples, cost, must_gain=offer.must_gain)

    def warnings(self) -> list[str]:
        if not (reasons := self._ended_by_critic):
            return []
        return [f"the critic rejected {len(reasons)} of the proposals; the last: {reasons[-1]}"]

    def _brief(self, ask: Propose, parent: Harness, shown: Sequence[Job]) -> Brief:
        verdicts = dict(ask.verdicts)
        return replace(
            self._candidates.first_brief,
            harness=parent,
            shown=self._train.rollouts(shown),
            target=ask.target,
            attempts=[
                self._judged(number, verdicts.get(number, "not judged yet"))
                for number in range(len(self._candidates.attempts))
            ],
            number=self._count,
            misses=self._misses,
            rejections=tuple(self._rejections),
            max_edit_chars=allowed_edit_chars(self._share_spent()),
            shown_are_older=any(one.candidate != ask.parent for one in ask.shown),
        )

    def _share_spent(self) -> float:
        """From what the strategy has asked for, not from the ledger, so that a resume agrees."""
        limits, usd = self._run.limits, sum(self._rollouts_usd.values()) + self._proposals_usd
        rollouts = (limits.max_rollouts or math.inf) - self._run.held_back_rollouts
        return max(
            len(self._rollouts_usd) / max(rollouts, 1),
            usd / (self._run.budget_usd or math.inf),
            (self._count - 1) / LONG_SEARCH,
        )

    def _judged(self, number: int, verdict: str) -> PastEdit:
        attempt = replace(self._candidates.attempts[number], verdict=verdict)
        if results := self._results_by_edit.get(number):
            score, cost = fmean(r.score for r in results), fmean(r.cost for r in results)
            return replace(attempt, score=score, cost=cost)
        return attempt


def comparable_cost(run: Run, usage: Usage, role: str) -> float:
    """In dollars or, where the model under test costs nothing known, in tokens."""
    small, own = (run.client.admit(run.models[r]).price for r in (MODEL, role))
    if small and small.at_most(1, 1) > 0:
        return (own or small).cost(usage)
    return usage.input_tokens + usage.output_tokens
