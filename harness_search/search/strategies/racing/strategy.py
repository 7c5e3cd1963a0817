"""Racing: the edits that are in doubt are tested together, each rollout under its own subset.

docs/strategies.md explains it.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.one_thread import on_one_thread
from harness_search.search.strategies.protocol import Proposal, Propose, Steps, Try
from harness_search.search.strategies.racing.evidence import Array, Edits, Evidence, Observation
from harness_search.search.strategies.racing.failures import label_shares, readable, unlike_groups
from harness_search.search.strategies.racing.needless import Ablation
from harness_search.search.strategies.racing.race import Race

BATCH, FIRST_BATCH = 2, 10
SHOWN = 5
"""Without a label to aim at, a proposer reads so many failures, to find their commonest cause."""
WORKERS_A_PROPOSAL = 4
PROPOSAL_WORTH, HALVED_AFTER = 0.83, 100
"""What a proposal is worth at first, and the rollouts after which it is worth half as much."""
FREE_PRICE = 7
"""What a free proposal counts as, in rollouts: such a proposer has few edits."""
FINAL_WORTH = 0.018
"""What a rollout must be worth, once there are no more proposals to compare it with."""
ABLATION_CASES = 16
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
        self._width, self._batch = width, max(BATCH, width)
        self._proposes_at_once, self._texts = proposes_at_once, texts or {}
        self._price = 0.0  # of the last proposal, in rollouts
        self._exhausted: set[Edits] = set()
        self._stalled, self._peak, self._fixed = 0, 0.0, set[int]()

    @property
    def best_score(self) -> float | None:
        """Its own scores, with the regression's estimate for the other cases as four more."""
        if not (scores := self._evidence.scores(self._best_edits)):
            return None
        weight = min(4, int(self._evidence.can_run(self._best_edits).sum()))
        expected = float(self._race.effects.scores.chances(self._best_edits).mean())
        return (sum(scores.values()) + weight * expected) / (len(scores) + weight)

    def steps(self) -> Steps[str]:
        return on_one_thread(self._search())

    def _search(self) -> Steps[str]:
        evidence, race = self._evidence, self._race
        first = self._tries(race.head, 1.0 * evidence.is_train, max(FIRST_BATCH, self._width))
        yield from self._run(first)
        self._note_progress()
        while self._stalled < (PATIENCE if evidence.is_deterministic else PATIENCE_WITH_NOISE):
            if race.head in self._exhausted:
                yield from self._test(FINAL_WORTH)
                if race.head in self._exhausted:
                    return (yield from self._finish("the proposer has no more edits"))
            parent, shares = yield from self._find_failures()
            if not readable(evidence, parent):
                if (yield from self._is_perfect(parent)):
                    yield from self._drop_needless(
                        parent, np.flatnonzero(~evidence.is_train).tolist()
                    )
                    return "validation is perfect"
                parent, shares = yield from self._find_failures()  # now with more tries a case
            if not evidence.observations:
                return "no rollout could be graded"
            if not (failures := readable(evidence, parent) or self._failed_examples(parent)):
                self._stalled += 1
                yield from self._test(FINAL_WORTH / 4)
                if race.head != parent:
                    continue
                reason = "no train case fails, so the proposer has nothing to read"
                return (yield from self._finish(reason))
            yield from self._propose(parent, failures, shares)
            worth = PROPOSAL_WORTH / (1 + len(evidence.observations) / HALVED_AFTER) ** 1.5
            yield from self._test(worth / (self._price + 1.5 if self._price else FREE_PRICE))
            self._note_progress()
        return (yield from self._finish("accuracy has stopped rising"))

    def _test(self, least_worth: float) -> Steps[None]:
        evidence, race = self._evidence, self._race
        if evidence.is_deterministic:
            least_worth = max(least_worth, FINAL_WORTH / 2)
        while tries := race.experiments(self._batch, least_worth):
            if evidence.wants_repeat:
                tries += self._repeats(tries)
            yield from self._run(tries)

    def _repeats(self, beside: Sequence[Try]) -> list[Try]:
        """Rollouts again, of those that are the likeliest to end otherwise."""
        evidence, edits = self._evidence, self._best_edits
        chances = self._race.effects.scores.chances(edits)
        ran = sorted(
            evidence.by_harness[edits], key=lambda one: -abs(one.score - chances[one.case])
        )
        cases = list(dict.fromkeys(one.case for one in ran))[: 1 + self._width // 6]
        cases = [case for case in cases if evidence.can_run(edits, math.inf)[case]]
        return [ask for case in cases if (ask := evidence.request(edits, case)) not in beside]

    def _find_failures(self) -> Steps[tuple[Edits, dict[str, float]]]:
        """Run train cases until the head itself fails some, if possible in its commonest way.

        Returns that head, and the share of each label.
        """
        evidence, race = self._evidence, self._race
        for attempt in range(3 * len(evidence.cases)):
            if attempt < 3:  # later, a wavering edit must not start the hunt afresh
                head = race.head
                shares = label_shares(evidence, race.effects, head)
            failures = readable(evidence, head)
            label = max(shares, key=shares.__getitem__) if shares and attempt < 3 else None
            wanted = (1 if shares else 3) + self._width // 4
            found = [one for one in failures if label in (None, one.mode)]
            if len(found) >= wanted or (found and attempt >= (3 if self._width <= BATCH else 1)):
                break
            risks = 1 - race.effects.scores.chances(head)
            if label is not None:
                risks = race.effects.cures(label).strikes(head)
            risks *= evidence.is_train
            risks *= np.where(evidence.can_run(head), 1, 0.3)
            risks[[one.case for one in failures]] *= 0.3
            count = max(self._width, min(attempt + 1, 8))
            has_failed = any(one.score < 1 for one in evidence.by_harness[head])
            times = 3 if has_failed and not evidence.is_deterministic else 1
            if not (tries := self._tries(head, risks, count, times)):
                break
            yield from self._run(tries)
        return head, shares

    def _failed_examples(self, edits: Edits) -> list[Observation]:
        """A harness cannot be run on its own examples, so their earlier failures must do."""
        evidence = self._evidence
        is_example = ~evidence.can_run(edits, math.inf) & evidence.is_train
        failed = (one for one in evidence.observations if one.score < 1 and is_example[one.case])
        return list({one.case: one for one in failed}.values())[-SHOWN:]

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
            count = max(self._batch, min(len(scores), 32))
            if not (tries := self._tries(edits, risks, count)):
                return len(scores) == (~evidence.is_train).sum()  # one with no grade may fail
            yield from self._run(tries)

    def _propose(
        self, parent: Edits, failures: list[Observation], shares: dict[str, float]
    ) -> Steps[None]:
        """Ask for an edit or, with many workers, for several: each for failures of its own."""
        evidence, race = self._evidence, self._race
        read = Counter(case for cases in race.shown for case in cases)
        left = sorted(failures, key=lambda one: (one.edits != parent, read[one.case]))
        is_parallel = self._proposes_at_once or self._price > 0
        count = max(1, self._width // WORKERS_A_PROPOSAL) if is_parallel else 1
        groups: list[tuple[str | None, list[Observation]]] = []
        for label in sorted(shares, key=lambda label: -shares[label]):
            if first := next((one for one in left if one.mode == label), None):
                groups.append((label, [first]))
        if not (groups := groups[:count]):
            alike = unlike_groups(left, self._texts, min(count, -(-len(left) // 2)))
            groups = [(None, group[:SHOWN]) for group in alike]
        candidate, verdicts = evidence.candidate(parent), self._verdicts(parent)
        proposals: Sequence[Proposal] = yield [
            Propose(candidate, tuple(one.request for one in shown), target, verdicts)
            for target, shown in groups
        ]
        edits = sum(proposal.edit is not None for proposal in proposals)
        self._stalled += edits or (1 if any(proposal.exhausted for proposal in proposals) else 3)
        for (target, shown), proposal in zip(groups, proposals, strict=True):
            if proposal.exhausted:
                self._exhausted.add(parent)
            if proposal.edit is not None:
                self._price = evidence.in_rollouts(proposal.cost)
                race.keeps_ties = not proposal.cost  # such a proposer offers one part at a time
                race.add_edit(proposal, target, [one.case for one in shown])

    def _verdicts(self, parent: Edits) -> tuple[tuple[int, str], ...]:
        race = self._race
        accuracy = float(race.effects.scores.chances(parent).mean())
        points = 60 * np.sqrt(accuracy * (1 - accuracy)) * race.effects.scores.effects()[0]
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
        fixed = {case for edit in race.head for case in race.fixed[edit] if not race.broken[edit]}
        has_fixed = self._evidence.is_deterministic and not fixed <= self._fixed
        self._fixed |= fixed
        if accuracy > self._peak + 0.01 or has_fixed:
            self._peak, self._stalled = max(accuracy, self._peak), 0

    def _finish(self, reason: str) -> Steps[str]:
        race = self._race
        while self._evidence.wants_repeat and (repeats := self._repeats([])):
            yield from self._run(repeats)
        race.begin_ending()
        yield from self._test(FINAL_WORTH)
        head, effects = race.head, race.effects
        gains = effects.scores.chances(head) - effects.scores.chances(frozenset())
        if not self._evidence.by_harness[head]:
            yield from self._run(self._tries(head, 2 + gains, self._batch))
        cases = np.argsort(-gains * self._evidence.can_run(head, math.inf), kind="stable")
        yield from self._drop_needless(head, cases[:ABLATION_CASES].tolist())
        return reason

    def _drop_needless(self, head: Edits, cases: Sequence[int]) -> Steps[None]:
        """End on the head, without the edits that add nothing to it on these cases."""
        evidence, race = self._evidence, self._race
        self._choose(head)
        if evidence.is_deterministic:
            needed = head & race.clear_gains()
            fixed = {edit: sorted(race.fixed[edit])[:2] for edit in sorted(head - needed)}
            ablation = Ablation(evidence, self._measure, head, self._batch)
            self._choose((yield from ablation.fewest_edits(needed, fixed, cases)))

    def _tries(self, edits: Edits, worth: Array, count: int, times: int = 1) -> list[Try]:
        """The cases that are worth the most, of those that have run under it fewer `times`."""
        worth = worth * self._evidence.can_run(edits, times)
        cases = np.argsort(-worth, kind="stable")[:count].tolist()
        return [self._evidence.request(edits, case) for case in cases if worth[case] > 0]

    def _run(self, tries: list[Try]) -> Steps[None]:
        """Measure, and take the best of the harnesses that ran lately."""
        yield from self._measure(tries)
        latest = [one.edits for one in self._evidence.observations[-4 * self._batch :]]
        self._choose(max([self._best_edits, self._race.head, *latest], key=self._merit))

    def _measure(self, tries: list[Try]) -> Steps[None]:
        if tries:
            self._race.add_results(tries, (yield tries))

    def _merit(self, edits: Edits) -> float:
        has_run = bool(self._evidence.by_harness[edits])
        return float(self._race.gains[sorted(edits)].sum()) if has_run else -math.inf

    def _choose(self, edits: Edits) -> None:
        """Make it the best harness, if it has run: else nothing is known of its cost."""
        if self._evidence.by_harness[edits]:
            self._best_edits, self.best = edits, self._evidence.candidate(edits)
