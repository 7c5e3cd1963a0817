"""Which rollouts to run. A *rate* is the accuracy that one rollout has to be worth."""

import random
from collections.abc import Callable

import numpy as np

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.protocol import Steps, Try
from harness_search.search.strategies.racing.belief import Belief
from harness_search.search.strategies.racing.evidence import DIGITS, Array, Evidence
from harness_search.search.strategies.racing.tree import Move, Node

MIN_BATCH, FIRST_BATCH, FULL_BATCH, MAX_BATCH = 2, 6, 8, 32
CONFIRMING_CASES = 16
RECURRING = 3
"""The cases that must show one mode before the first proposal."""
UNBEATEN = 4
"""A harness with so many passes and no failure runs on until it fails, whatever the belief says:
it expects a second failure behind a cured one, and a proposer would have none to read."""
CARE_TO_KEEP, CARE_TO_DROP = 6, 4
"""How much more a rollout is worth than it seems alone. A dropped edit can come back."""


class Scheduler:
    def __init__(self, evidence: Evidence, rng: random.Random) -> None:
        self._evidence, self._rng = evidence, rng
        self._tiebreak = np.array([1 + rng.random() / 1000 for _ in evidence.cases])

    def find_failures(self) -> Steps[None]:
        """Run the starting harness on just enough cases to see a mode recur."""
        evidence = self._evidence
        order = np.argsort(self._tiebreak - evidence.is_train / 4000).tolist()  # train mostly first
        size = FIRST_BATCH
        while order:
            yield from self._run([evidence.next_try((), case) for case in order[:size]])
            del order[:size]
            seen = [evidence.cases_with(result.mode) for result in evidence.train_failures.values()]
            if len(seen) >= 4 * RECURRING or max(seen, default=0) >= RECURRING:
                return
            size = min(max(MIN_BATCH, len(evidence.results) // 4), MAX_BATCH)

    def race(
        self, belief: Belief, node: Node, rate: float, bonus: float, lead: Callable[[Node], None]
    ) -> Steps[None]:
        """Run a harness and its parent until it is clear enough which is better.

        `bonus` is added to the harness's gain, and `lead` is told which of the two is ahead.
        """
        assert node.parent
        while True:
            move = belief.update(node)
            gains = node.gains + bonus
            lead(node if node.kind_posterior @ gains > 0 else node.parent)
            batch = self._most_informative(move, node, gains, rate)
            if not batch:
                return
            yield from self._run(batch)

    def confirm_gain(self, node: Node) -> Steps[bool]:
        """Whether it is seen to beat its parent on the same cases. A race may infer that."""
        assert node.parent
        evidence, old, new = self._evidence, node.parent.candidate, node.candidate
        for more in (0, CONFIRMING_CASES):
            yield from self._run(self._pick(new, _risk(node) * ~evidence.has_run(new), more))
            unmatched = evidence.has_run(new) & ~evidence.has_run(old)
            yield from self._run(self._pick(old, unmatched * 1.0, len(unmatched)))
            if lead := evidence.lead(old, new):
                break
        return lead > 0

    def explore(self, belief: Belief, head: Node, price: float) -> Steps[None]:
        """Run the least known cases to aim the next proposal: the dearer that is, the more."""
        evidence, emission, states = self._evidence, belief.states.emission, head.states
        doubt = _entropy(states @ emission) - states @ _entropy(emission)
        count = 3 if evidence.deterministic else min(max(1, round(0.15 * price)), FULL_BATCH)
        yield from self._run(self._pick(head.candidate, doubt, count))
        yield from self.repeat(head.candidate)

    def repeat(self, candidate: Candidate) -> Steps[None]:
        """Run a few cases again, while it is in doubt whether that changes anything."""
        evidence = self._evidence
        while evidence.wants_repeat:
            ran = np.flatnonzero(
                evidence.has_run(candidate) & evidence.gradable(candidate)
            ).tolist()
            if not ran:
                return
            again = self._rng.sample(ran, min(3 if evidence.repeats else 2, len(ran)))
            yield from self._run([evidence.next_try(candidate, case) for case in again])

    def failures_to_show(
        self, belief: Belief, head: Node, target: str | None
    ) -> Steps[tuple[Try, ...]]:
        """Failed train rollouts, of this harness if possible. Few: they cannot judge the edit."""
        evidence = self._evidence
        if all(shown.candidate != head.candidate for shown in evidence.failed_with(target)):
            chance = head.states @ belief.states.having(target) * evidence.is_train
            yield from self._run(self._pick(head.candidate, chance * (chance > 0.5), 1))
        failures = evidence.failed_with(target)
        own = [shown for shown in failures if shown.candidate == head.candidate]
        pool = list({shown.case: shown for shown in own or failures[-3:]}.values())
        count = 3 if target is None else min(max(1, evidence.cases_with(target) // 3), 3)
        return tuple(self._rng.sample(pool, min(count, len(pool))))

    def run_validation(self, head: Node) -> Steps[None]:
        """Run validation cases, so that the last decisions rest on more than inference."""
        evidence = self._evidence
        for _ in range(3):
            unrun = ~evidence.has_run(head.candidate) & ~evidence.is_train
            yield from self._run(self._pick(head.candidate, unrun * _risk(head), FULL_BATCH))

    def prove_perfect(self, belief: Belief, head: Node) -> Steps[bool]:
        """While a promising harness has failed nothing, run the cases that could refute it."""
        evidence, candidate = self._evidence, head.candidate
        needed = evidence.informative(candidate)
        if evidence.deterministic and (~evidence.is_train).sum() >= 2 * FULL_BATCH:
            needed &= ~evidence.is_train
        while not evidence.counts(candidate)[needed, 1:].any():
            ran = evidence.has_run(candidate)
            if (ran | ~evidence.gradable(candidate))[needed].all():
                return bool(ran[needed].all())  # a case with no grade may have failed
            belief.refresh(head)
            counts = evidence.counts(candidate)[evidence.informative(candidate)]
            unbeaten = counts[:, 0].sum() >= UNBEATEN and not counts[:, 1:].any()
            if belief.accuracy(head) < 0.8 and not unbeaten:
                break
            count = min(max(MIN_BATCH, int(ran.sum()) // 2), MAX_BATCH)
            yield from self._run(self._pick(candidate, _risk(head) * (needed & ~ran), count))
        return False

    def _most_informative(self, move: Move, node: Node, gains: Array, rate: float) -> list[Try]:
        """The rollouts that would do the most to prevent a wrong choice, if they are worth it."""
        assert node.parent
        evidence, sides = self._evidence, (node.parent.candidate, node.candidate)
        information = move.information(
            np.sign(gains) * abs(gains) ** 0.1
        )  # it is the sign that matters
        if evidence.deterministic and evidence.counts(sides[0]).sum() >= FULL_BATCH:
            # Prefer a case that the other harness has run: its outcome is known, not inferred.
            information *= np.where([evidence.has_run(side) for side in sides[::-1]], 3, 1)
        if not evidence.has_run(node.candidate).any():  # no move is judged on its prior alone
            return self._pick(node.candidate, information[1], MIN_BATCH)
        information *= [evidence.runnable(side) for side in sides]
        side, most = (
            information.round(DIGITS).argmax(axis=0),
            information.max(axis=0) * self._tiebreak,
        )
        cases = np.argsort(-most)[:FULL_BATCH]
        mean = node.kind_posterior @ gains
        regret = node.kind_posterior @ np.maximum(gains, 0) - max(mean, 0)
        worth = most[cases] * regret * (CARE_TO_KEEP if mean > 0 else CARE_TO_DROP)
        if worth[0] <= rate:
            return []
        # Rollouts that together remove an eighth of the doubt would all be needed anyway.
        cases = cases[worth > rate / 2]
        count = max(MIN_BATCH, 1 + int(np.searchsorted(most[cases].cumsum(), 0.12)))
        return [evidence.next_try(sides[side[case]], case) for case in cases[:count]]

    def _pick(self, candidate: Candidate, worth: Array, count: int) -> list[Try]:
        worth = worth.round(DIGITS) * self._tiebreak * self._evidence.runnable(candidate)
        cases = np.argsort(-worth)[:count]
        return [self._evidence.next_try(candidate, case) for case in cases if worth[case] > 0]

    def _run(self, batch: list[Try]) -> Steps[None]:
        if batch:
            results = yield batch
            for request, result in zip(batch, results, strict=True):
                self._evidence.add(request, result)


def _risk(node: Node) -> Array:
    """By case: about the chance that it fails, and never nil."""
    return 1.01 - node.states[:, 0]


def _entropy(chances: Array) -> Array:
    entropy: Array = -np.vecdot(chances, np.log(chances))
    return entropy
