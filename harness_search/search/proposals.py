"""Asks the proposer for edits, and stores each answer so that a resume does not ask again."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from harness_search.common.data import digest
from harness_search.harness.edit import Candidate
from harness_search.runs import entries
from harness_search.runs.journal import Journal
from harness_search.runs.records import from_json, to_json
from harness_search.runs.roles import META
from harness_search.runs.run import Job, Run, Subject
from harness_search.search.candidates import Candidates
from harness_search.search.proposers.brief import (
    Brief,
    Declined,
    PastEdit,
    Proposer,
    ProposerResult,
    Rejection,
    allowed_edit_chars,
)
from harness_search.search.spending import Spending, comparable_cost
from harness_search.search.strategies.protocol import Proposal, Propose, Result
from harness_search.search.train_log import TrainLog
from harness_search.search.train_runs import TrainRuns

LONG_SEARCH = 40
"""So many proposals count as a whole budget, for the size of an edit."""
_USD_FOR_EDITS = "dollars for conversations with an edit"


@dataclass(frozen=True)
class Round:
    """Proposals that are made at once. None knows of another, so their order cannot matter."""

    asks: list[Propose]
    notes: list[str]
    """Where the journal has each one's answer, once the work is done."""
    work: list[Callable[[], None]]


def share_without_edit(journal: Journal) -> float | None:
    """Of the meta-model's bill, diagnosis aside. None if it has no bill, or none is known."""
    bill, for_edits = journal.spending().get(META), journal.note(_USD_FOR_EDITS)
    return None if not bill or for_edits is None else round(max(0.0, 1 - for_edits / bill), 4)


class Proposals:
    def __init__(
        self,
        run: Run,
        proposer: Proposer,
        candidates: Candidates,
        train: TrainLog,
        spending: Spending,
        *,
        at_once: bool,
    ) -> None:
        self.at_once = at_once
        """Whether a batch's proposals are made in threads. The miner's are not, so after the
        miner this begins with the meta-agent's first edit."""
        self._run, self._proposer, self._candidates, self._train = run, proposer, candidates, train
        self._spending, self._width = spending, run.fixed_width()
        self._misses = 0
        self._rejections: list[Rejection] = []
        self._ended_by_critic: list[str] = []
        self._declined: list[Declined] = []
        self._parents: list[Candidate] = []
        self._usd_for_edits = 0.0
        self._is_outdated = self._ties_have_ended = False

    def start_batch(self) -> None:
        self._is_outdated = False

    def begin(self, requests: Sequence[tuple[Propose, Sequence[Job]]]) -> Round:
        """Number the requests and write their briefs. Each comes with the rollouts to show."""
        run, begun = self._run, Round([], [], [])
        run.journal.set_note(_USD_FOR_EDITS, self._usd_for_edits)
        for number, (ask, shown) in enumerate(requests, self._spending.proposals + 1):
            run.journal.record(entries.Verdicts(ask.verdicts))
            tried = self._candidates.subject(ask.parent)
            note = f"proposal/{number}/{digest(tried.hash, [job.key for job in shown])}"
            self._parents.append(ask.parent)
            begun.asks.append(ask)
            begun.notes.append(note)
            if not run.journal.note(note) and not self._reuse_old_edit(number, note):
                brief = replace(self._brief(ask, shown, number, note), place=len(begun.asks) - 1)
                begun.work.append(partial(self._ask, brief, note))
        if count := len(begun.work):
            edit = len(self._candidates.attempts) + 1
            run.report(activity=f"asking for {f'{count} edits' if count > 1 else f'edit {edit}'}")
        return begun

    def end(self, done: Round) -> list[Proposal]:
        """Number the edits, in the order of the requests."""
        made: set[tuple[str, str]] = set()
        proposals = [
            self._accept(ask, from_json(ProposerResult, self._run.journal.note(note)), made)
            for ask, note in zip(done.asks, done.notes, strict=True)
        ]
        self._misses = 0 if made else self._misses + len(proposals)
        edited = {a.parent for a, p in zip(done.asks, proposals, strict=True) if p.edit is not None}
        self.at_once |= self._width > 1 and any(one.by_model for one in self._candidates.attempts)
        return [
            replace(one, exhausted=one.exhausted and ask.parent not in edited, at_once=self.at_once)
            for ask, one in zip(done.asks, proposals, strict=True)
        ]

    def warnings(self) -> list[str]:
        if not (reasons := self._ended_by_critic):
            return []
        return [f"the critic rejected {len(reasons)} of the proposals; the last: {reasons[-1]}"]

    def _reuse_old_edit(self, number: int, note: str) -> bool:
        """Version 0.1.0 showed other rollouts, but its edits were paid for or written by hand."""
        journal = self._run.journal
        for stored in journal.notes(f"proposal/{number}/*") if self._run.is_old_search else ():
            if from_json(ProposerResult, stored).edit:
                journal.set_note(note, stored)
                return True
        return False

    def _ask(self, brief: Brief, note: str) -> None:
        self._run.journal.set_note(note, to_json(self._proposer.propose(brief)))

    def _accept(self, ask: Propose, offer: ProposerResult, made: set[tuple[str, str]]) -> Proposal:
        """`made` holds the hashes before and after each edit of the round so far."""
        run, attempts = self._run, self._candidates.attempts
        self._rejections += offer.rejections
        self._ties_have_ended |= offer.ends_ties
        self._is_outdated |= offer.ends_ties or offer.edit is not None
        cost = comparable_cost(run, offer.usage, META) if offer.usage.calls else 0.0
        self._spending.add_proposal(cost, offer.usage.cost_usd or 0.0)
        parent, by_model = self._candidates.without_bank(ask.parent), bool(offer.usage.calls)
        if offer.edit is None:
            if by_model:
                self._declined.append(Declined(parent.hash, offer.exhausted))
            if offer.problem:
                run.report(f"No edit: {offer.problem}")
                self._ended_by_critic += [one.reason for one in offer.rejections[-1:]]
            return Proposal(None, cost=cost, exhausted=offer.exhausted, ends_ties=offer.ends_ties)
        self._usd_for_edits += offer.usage.cost_usd or 0.0
        run.journal.set_note(_USD_FOR_EDITS, self._usd_for_edits)
        edited = offer.edit.apply(parent)
        if (parent.hash, edited.hash) in made:
            return Proposal(None, cost=cost)
        made.add((parent.hash, edited.hash))
        diff = edited.diff(parent)
        run.journal.record(entries.Proposed(len(attempts), ask.parent, offer.edit, diff))
        is_repeat = any(one.edit.summary == offer.edit.summary for one in attempts)
        past = PastEdit(offer.edit, parent.hash, edited_hash=edited.hash)
        attempts.append(replace(past, by_model=by_model, is_last=offer.is_last))
        run.report(f"Edit {len(attempts)}: {offer.edit.summary}{' (again)' * is_repeat}")
        examples = frozenset(offer.edit.example_cases)
        return Proposal(len(attempts) - 1, examples, cost, must_gain=offer.must_gain)

    def _brief(self, ask: Propose, shown: Sequence[Job], number: int, note: str) -> Brief:
        spent = max(self._spending.share(), (number - 1) / LONG_SEARCH)
        return replace(
            self._candidates.first_brief,
            harness=self._candidates.without_bank(ask.parent),
            shown=self._train.rollouts(shown),
            target=ask.target,
            attempts=self._judged(dict(ask.verdicts)),
            number=number,
            misses=self._misses,
            rejections=tuple(self._rejections),
            max_edit_chars=allowed_edit_chars(spent),
            shown_are_older=any(one.candidate != ask.parent for one in ask.shown),
            runner=self._runner(ask.parent, note),
            declined=tuple(self._declined),
            spent=spent,
            is_outdated=self._is_outdated,
            ties_have_ended=self._ties_have_ended,
        )

    def _runner(self, parent: Candidate, note: str) -> TrainRuns:
        candidates = self._candidates
        tried = dict.fromkeys([*(ask.candidate for ask in self._spending.results), *self._parents])
        pairs: defaultdict[int, list[tuple[Subject, Subject]]] = defaultdict(list)
        for child in tried:
            for at, number in enumerate(child):
                if (without := child[:at] + child[at + 1 :]) in tried:
                    pairs[number].append((candidates.subject(without), candidates.subject(child)))
        bank = candidates.first_brief.bank
        assert bank is not None
        return TrainRuns(self._run, self._train, bank, candidates.subject(parent), pairs, note)

    def _judged(self, verdicts: dict[int, str]) -> list[PastEdit]:
        by_edit: defaultdict[int, list[Result]] = defaultdict(list)
        for ask, result in self._spending.results.items():
            if ask.candidate:
                by_edit[max(ask.candidate)].append(result)
        judged = []
        for number, attempt in enumerate(self._candidates.attempts):
            attempt = replace(attempt, verdict=verdicts.get(number, "not judged yet"))
            if results := by_edit[number]:
                score, cost = fmean(r.score for r in results), fmean(r.cost for r in results)
                attempt = replace(attempt, score=score, cost=cost, rollouts=len(results))
            judged.append(attempt)
        return judged
