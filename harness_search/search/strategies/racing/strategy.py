"""Racing: the edits that are in doubt are tested together, each rollout under its own subset.

docs/strategies.md explains it.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean

import numpy as np

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.one_thread import on_one_thread
from harness_search.search.strategies.protocol import Proposal, Propose, Steps, Try
from harness_search.search.strategies.racing.ablation import Ablation
from harness_search.search.strategies.racing.evidence import Edits, Evidence
from harness_search.search.strategies.racing.failures import Failures, Group
from harness_search.search.strategies.racing.probit import CASE_SD
from harness_search.search.strategies.racing.race import Race

FIRST_BATCH = 10
WORKERS_A_PROPOSAL = 4
PROPOSAL_WORTH, SLOWDOWN = 0.83, 100
"""What a proposal is worth at first, and the rollouts over which that falls to a third."""
FREE_PRICE = 7
"""What a free proposal counts as, in rollouts: such a proposer has few edits."""
FINAL_WORTH = 0.018
"""What a rollout must be worth, once there are no more proposals to compare it with."""
ABLATION_CASES = 16
FEWEST_CASES = 6
"""When the proposer has no more edits, each left-out one runs on so many without the others."""
PATIENCE, PATIENCE_WITH_NOISE = 25, 75
"""Proposals without a rise in accuracy. Noise makes each rise smaller and slower to show."""


class Racing:
    def __init__(
        self,
        train: Sequence[str],
        val: Sequence[str],
        seed: int,
        *,
        greedy: bool = False,
        width: int = 1,
        proposes_at_once: bool = False,
        texts: Mapping[str, str] | None = None,
    ) -> None:
        self.best: Candidate = ()
        self._best_edits: Edits = frozenset()
        self._evidence = Evidence(train, val, seed, greedy)
        self._rng = np.random.default_rng(abs(seed))
        self._race = Race(self._evidence, self._rng, width)
        self._width = width
        self._failures = Failures(self._evidence, self._race, self._run, width, texts or {})
        self._proposes_at_once = proposes_at_once
        self._price = 0.0  # of the last proposal, in rollouts
        self._exhausted: set[Edits] = set()
        self._stalled, self._peak, self._fixed = 0, 0.0, set[int]()

    @property
    def best_score(self) -> float | None:
        """Its scores on cases that its proposers never read, and the regression's as four more."""
        edits = self._best_edits
        if not (scores := self._evidence.scores(edits)):
            return None
        is_unread = ~self._race.was_read(edits)
        scores = {case: score for case, score in scores.items() if is_unread[case]}
        weight = min(4, int((self._evidence.can_run(edits) & is_unread).sum())) if scores else 1
        expected = float(self._race.effects.scores.chances(edits)[is_unread].mean())
        return (sum(scores.values()) + weight * expected) / (len(scores) + weight)

    def steps(self) -> Steps[str]:
        return on_one_thread(self._search())

    def _search(self) -> Steps[str]:
        evidence, race, failures = self._evidence, self._race, self._failures
        first = evidence.requests(race.head, 1.0 * evidence.is_train, max(FIRST_BATCH, self._width))
        yield from self._run(first)
        self._note_progress()
        while self._stalled < (PATIENCE if evidence.is_deterministic else PATIENCE_WITH_NOISE):
            if race.head in self._exhausted:
                yield from self._test(FINAL_WORTH)
                if race.head in self._exhausted and race.all_scores_tie():
                    yield from self._start_afresh()
                if race.head in self._exhausted:
                    reason = "the proposer has no more edits"
                    return (yield from self._finish(reason, retries_left_out=True))
            parent = yield from failures.find(count := self._proposals_at_once())
            if not failures.of(parent):
                if (yield from self._is_perfect(parent)):
                    validation = np.flatnonzero(~evidence.is_train).tolist()
                    yield from self._drop_needless(parent, validation)
                    return "validation is perfect"
                parent = yield from failures.find(count)  # now with more tries a case
            if not evidence.observations:
                return "no rollout could be graded"
            if not (groups := failures.groups(parent, count)):
                self._stalled += 1
                yield from self._test(FINAL_WORTH / 4)
                if race.head != parent:
                    continue
                reason = "no train case fails, so the proposer has nothing to read"
                return (yield from self._finish(reason))
            yield from self._propose(parent, groups)
            yield from self._test(self._proposal_yield())
            self._note_progress()
        return (yield from self._finish("accuracy has stopped rising"))

    def _proposal_yield(self) -> float:
        """What a new proposal is worth for each rollout that it costs, with its first tests."""
        worth = PROPOSAL_WORTH / math.pow(1 + len(self._evidence.observations) / SLOWDOWN, 1.5)
        return worth / (self._price + 1.5 if self._price else FREE_PRICE)

    def _test(self, least_worth: float) -> Steps[None]:
        evidence, race = self._evidence, self._race
        if evidence.is_deterministic:
            least_worth = max(least_worth, FINAL_WORTH / 2)
        while tries := race.experiments(self._width, least_worth):
            # Repeats wait for a fix if they can, as before one they tend to agree even with noise.
            is_urgent = race.keeps_ties or self._stalled > PATIENCE / 2
            if evidence.wants_repeat and (is_urgent or any(race.fixed.values())):
                repeats = self._repeats(tries)  # beyond the width they would take a second turn
                tries = tries[: max(2, self._width - len(repeats))] + repeats
            yield from self._run(tries)

    def _start_afresh(self) -> Steps[None]:
        """While no score differs, one edit may hide what the others gain. So try each alone."""
        evidence, race = self._evidence, self._race
        any_case = np.ones(len(evidence.cases))
        for edit in race.drop_ties():
            yield from self._run(evidence.requests(frozenset({edit}), any_case, FIRST_BATCH))

    def _repeats(self, beside: Sequence[Try]) -> list[Try]:
        """Rollouts again, of those that are the likeliest to end otherwise."""
        evidence, edits = self._evidence, self._best_edits
        chances = self._race.effects.scores.chances(edits)
        ran = sorted(
            evidence.by_harness[edits], key=lambda one: -abs(one.score - chances[one.case])
        )
        cases = list(dict.fromkeys(one.case for one in ran))[: 1 + self._width // 6]
        can_run = evidence.can_run(edits, math.inf)
        cases = [case for case in cases if can_run[case]]
        return [ask for case in cases if (ask := evidence.request(edits, case)) not in beside]

    def _is_perfect(self, edits: Edits) -> Steps[bool]:
        """Run the riskiest validation cases, until one fails or none is left."""
        evidence = self._evidence
        while True:
            scores = [
                s for case, s in evidence.scores(edits).items() if not evidence.is_train[case]
            ]
            if min(scores, default=1) < 1:
                return False
            risks = (1 - self._race.effects.scores.chances(edits)) * ~evidence.is_train
            count = max(self._width, min(len(scores), 32))
            if not (tries := self._evidence.requests(edits, risks, count)):
                return len(scores) == (~evidence.is_train).sum()  # one with no grade may fail
            yield from self._run(tries)

    def _proposals_at_once(self) -> int:
        return max(1, self._width // WORKERS_A_PROPOSAL) if self._proposes_at_once else 1

    def _propose(self, parent: Edits, groups: Sequence[Group]) -> Steps[None]:
        evidence, race = self._evidence, self._race
        candidate, verdicts = evidence.candidate(parent), self._verdicts(parent)
        proposals: Sequence[Proposal] = yield [
            Propose(candidate, tuple(one.request for one in shown), target or None, verdicts)
            for target, shown in groups
        ]
        self._proposes_at_once |= any(proposal.at_once for proposal in proposals)
        edits = sum(proposal.edit is not None for proposal in proposals)
        least = 1 if edits or any(proposal.exhausted for proposal in proposals) else 3
        self._stalled += max(least, sum(p.edit is not None or p.cost > 0 for p in proposals))
        checks = []
        for (target, shown), proposal in zip(groups, proposals, strict=True):
            if proposal.exhausted:
                self._exhausted.add(parent)
            if proposal.ends_ties:
                race.keeps_ties, self._stalled = False, 0
                race.drop_ties()
            if proposal.edit is not None:
                self._price = evidence.in_rollouts(proposal.cost)
                # A proposer with no model offers one part at a time, whatever the target.
                race.keeps_ties = not proposal.cost
                aim = target if proposal.cost else None
                race.add_edit(proposal, aim, [one.case for one in shown])
                child = parent | {len(race.shown) - 1}
                if evidence.is_deterministic and evidence.can_run(child)[shown[0].case]:
                    checks.append(evidence.request(child, shown[0].case))
        if checks:  # a rare fault shows in no other case, and would be proposed for again
            yield from self._run(checks)

    def _verdicts(self, parent: Edits) -> tuple[tuple[int, str], ...]:
        race = self._race
        accuracy = float(race.effects.scores.chances(parent).mean())
        slope = NormalDist().pdf(NormalDist().inv_cdf(min(max(accuracy, 0.05), 0.95)))
        points = 100 * slope / math.hypot(1, CASE_SD) * race.effects.scores.effects()[0]
        return tuple(
            (
                number,
                f"{'kept' if edit in parent else 'left out'}: "
                f"an estimated {round(points[edit]):+d} points of accuracy",
            )
            for edit, number in enumerate(self._evidence.edit_numbers)
        )

    def _note_progress(self) -> None:
        race = self._race
        accuracy = fmean(race.effects.scores.chances(race.head))
        harmless = (edit for edit in race.head if not race.broken[edit])
        fixed = {case for edit in harmless for case in race.unread_fixes(edit)}
        has_fixed = self._evidence.is_deterministic and not fixed <= self._fixed
        self._fixed |= fixed
        if accuracy > self._peak + 0.01 or has_fixed:
            self._peak, self._stalled = max(accuracy, self._peak), 0

    def _finish(self, reason: str, *, retries_left_out: bool = False) -> Steps[str]:
        race = self._race
        while self._evidence.wants_repeat and (repeats := self._repeats([])):
            yield from self._run(repeats)
        if self._evidence.is_deterministic:  # with noise, many rejected edits would come back
            race.begin_ending()
            if retries_left_out:
                yield from self._retry_left_out()
        yield from self._test(FINAL_WORTH)
        head, effects = race.head, race.effects
        gains = effects.scores.chances(head) - effects.scores.chances(frozenset())
        if not self._evidence.by_harness[head]:
            yield from self._run(self._evidence.requests(head, np.exp(gains), self._width))
        can_judge = self._evidence.can_run(head, math.inf) & ~race.was_read(head)
        cases = np.argsort(-gains, kind="stable")
        is_unproven = any(race.fixed[edit] and not race.unread_fixes(edit) for edit in head)
        count = None if is_unproven else ABLATION_CASES  # its other cases may be rare
        yield from self._drop_needless(head, cases[can_judge[cases]][:count].tolist())
        return reason

    def _retry_left_out(self) -> Steps[None]:
        """A good edit may have run mostly beside a harmful one. So try it on the head alone."""
        evidence, race = self._evidence, self._race
        head, cases = race.head, self._failures.across_labels(race.head)
        left_out = set(range(len(race.shown))) - head
        for edit in sorted(left_out - race.must_gain - set(evidence.ungradable_edits())):
            with_edit = head | {edit}
            tried = {one.case for one in evidence.observations if {edit} <= one.edits <= with_edit}
            if len(tried) < FEWEST_CASES and not race.broken[edit]:
                can_run = evidence.can_run(with_edit)
                untried = [case for case in cases if can_run[case] and case not in tried]
                yield from self._run(
                    [
                        evidence.request(edits, case)
                        for case in untried[: FEWEST_CASES - len(tried)]
                        for edits in (head, with_edit)
                        if evidence.can_run(edits)[case]
                    ]
                )

    def _drop_needless(self, head: Edits, cases: Sequence[int]) -> Steps[None]:
        """End on the head, without the edits that add nothing to it on these cases."""
        evidence, race = self._evidence, self._race
        self._choose(head)
        if evidence.is_deterministic:
            needed = head & race.clear_gains()
            fixed = {edit: sorted(race.unread_fixes(edit))[:2] for edit in sorted(head - needed)}
            ablation = Ablation(evidence, self._measure, head, self._width)
            self._choose((yield from ablation.fewest_edits(needed, fixed, cases)))

    def _run(self, tries: list[Try]) -> Steps[None]:
        """Measure, and take the best of the harnesses that have run."""
        yield from self._measure(tries)
        if observations := self._evidence.observations:
            merits = self._evidence.has_edit @ np.nan_to_num(self._race.gains, neginf=-1e6)
            self._choose(observations[int(merits.argmax())].edits)

    def _measure(self, tries: list[Try]) -> Steps[None]:
        if tries:
            self._race.add_results(tries, (yield tries))

    def _choose(self, edits: Edits) -> None:
        """Make it the best harness, if it has run: else nothing is known of its cost."""
        if self._evidence.by_harness[edits]:
            self._best_edits, self.best = edits, self._evidence.candidate(edits)
