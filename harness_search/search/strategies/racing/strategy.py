"""Racing: spend each rollout, and each proposal, where it is expected to gain the most.

docs/strategies.md explains it. A *rate* is accuracy gained per rollout spent.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.one_thread import on_one_thread
from harness_search.search.strategies.protocol import Proposal, Propose, Steps
from harness_search.search.strategies.racing.belief import Belief
from harness_search.search.strategies.racing.edits import Edits
from harness_search.search.strategies.racing.evidence import Evidence
from harness_search.search.strategies.racing.scheduler import Scheduler
from harness_search.search.strategies.racing.tree import Node

MAX_CASES = 200
"""Of each split. A larger one is sampled: no search can afford to run it all."""
TIE = 0.01
"""A difference in accuracy that is too small to matter."""
PROPOSAL_YIELD = 0.3
"""The share of its target's loss that a proposal is expected to win back."""
RACE_ROLLOUTS = 4
LOWEST_RATE, HIGHEST_RATE = 0.0001, 0.01
"""However cheap proposals are, good ones are few, so none is dropped in haste."""
FINAL_RATE = 0.002
"""The rate once there are no more proposals to compare with."""
PATIENCE, PATIENCE_WITH_NOISE = 25, 75
"""Proposals without a rise in accuracy. Noise makes each rise smaller and slower to show."""


class Racing:
    """Builds on one harness, the *head*, which is `best` unless it was taken on a tie."""

    _head: Node
    _best_node: Node

    def __init__(
        self, train: Sequence[str], val: Sequence[str], seed: int, *, greedy: bool = False
    ) -> None:
        self.best: Candidate = ()
        self.best_score: float | None = None
        rng = random.Random(seed)
        train, val = (rng.sample(split, min(len(split), MAX_CASES)) for split in (train, val))
        self._evidence = Evidence(train, val, greedy=greedy)
        self._scheduler = Scheduler(self._evidence, rng)
        self._proposal_rollouts = 0.0  # of the last proposal, in rollouts
        self._misses: Counter[str | None] = Counter()
        self._raced_at: dict[tuple[Candidate, int], float] = {}
        self._exhausted: set[Candidate] = set()
        self._combined: set[int] = set()
        self._must_gain: set[int] = set()
        self._to_beat: Node | None = None
        self._peak_accuracy, self._stalled = 0.0, 0.0

    def steps(self) -> Steps[str]:
        return on_one_thread(self._search())

    def _search(self) -> Steps[str]:
        yield from self._scheduler.find_failures()
        if not self._evidence.results:
            return "no rollout could be graded"
        if not self._evidence.train_failures:
            self.best_score = fmean(result.score for result in self._evidence.results.values())
            if self.best_score == 1 and self._evidence.gradable(()).all():
                return "validation is perfect"
            return "no train case fails, so the proposer has nothing to read"
        yield from self._scheduler.repeat(())
        self._belief = Belief(self._evidence)
        self._edits = Edits(self._belief)
        self._set_head(self._belief.root)
        reason = yield from self._climb()
        self._to_beat, self._head = None, self._best_node
        yield from self._economize()
        return reason

    def _climb(self) -> Steps[str]:
        measured = -1.0
        while self._stalled < (PATIENCE if self._evidence.deterministic else PATIENCE_WITH_NOISE):
            exhausted = self._head.candidate in self._exhausted
            if exhausted and abs(self._belief.accuracy(self._head) - measured) > 5 * TIE:
                yield from self._scheduler.run_validation(self._head)
                self._belief.refresh(self._head)
                measured = self._belief.accuracy(self._head)
            perfect = yield from self._scheduler.prove_perfect(self._belief, self._head)
            self._belief.refresh(self._head)
            if perfect:
                self._to_beat = None
            self._set_head(self._head)
            if perfect:
                return "validation is perfect"
            losses = self._belief.losses(self._head)
            target = self._choose_target(losses)
            rate = FINAL_RATE if exhausted else self._min_rate(losses[target])
            if (yield from self._retest_edits(losses, rate)):
                self._stalled += 0.5  # so that no cycle of reviews goes on for ever
            elif not exhausted:
                yield from self._propose(target, losses[target])
            elif losses[None] < 0.25 or not (yield from self._combine()):
                return "the proposer has no more edits"
        return "accuracy has stopped rising"

    def _choose_target(self, losses: dict[str | None, float]) -> str | None:
        """The costliest recurring mode, or None if such modes explain little of the loss."""
        evidence = self._evidence
        seen = dict.fromkeys(result.mode for result in evidence.train_failures.values())
        modes = [mode for mode in seen if mode and evidence.cases_with(mode) >= 2]
        if sum(losses[mode] for mode in modes) <= losses[None] / 5:
            return None
        return max(modes, key=lambda mode: losses[mode] * 0.97 ** self._misses[mode])

    def _min_rate(self, loss: float) -> float:
        """What a new proposal yields for its cost. Any other use of a rollout must beat this."""
        floor = FINAL_RATE if self._evidence.deterministic else LOWEST_RATE
        return min(
            max(floor, PROPOSAL_YIELD * loss / (self._proposal_rollouts + RACE_ROLLOUTS)),
            HIGHEST_RATE,
        )

    def _propose(self, target: str | None, loss: float) -> Steps[None]:
        evidence, parent = self._evidence, self._head
        shown = yield from self._scheduler.failures_to_show(self._belief, parent, target)
        proposal: Proposal
        [proposal] = yield [Propose(parent.candidate, shown, target, self._edits.verdicts(parent))]
        self._stalled += 1 if proposal.edit is not None or proposal.exhausted else 3
        self._misses[target] += 1
        if proposal.exhausted:
            self._exhausted.add(parent.candidate)
        if proposal.edit is None:
            return
        self._proposal_rollouts = evidence.in_rollouts(proposal.cost)
        evidence.add_examples(proposal.edit, proposal.examples)
        self._edits.add(proposal.edit, target, [evidence.index[seen.case] for seen in shown])
        # Without noise harm soon shows, so a tie is kept for later edits to build on.
        keep_bonus = TIE if evidence.deterministic else -TIE / 2
        if proposal.must_gain:
            self._must_gain.add(proposal.edit)
            keep_bonus = -TIE
        if (yield from self._toggle(proposal.edit, self._min_rate(loss), keep_bonus)):
            self._misses[target] = 0
        yield from self._scheduler.explore(self._belief, self._head, self._proposal_rollouts)

    def _retest_edits(self, losses: dict[str | None, float], rate: float) -> Steps[bool]:
        """Race the likeliest mistakes, in or out of the harness, until one proves to be so."""
        for edit in self._edits.doubtful(self._head, losses, above=rate * RACE_ROLLOUTS + TIE / 2):
            raced_at = self._raced_at.get((self._head.candidate, edit), math.inf)
            stays = self._evidence.deterministic and edit in self._head.candidate
            keep_bonus = TIE if stays and edit not in self._must_gain else -TIE
            if rate < raced_at / 2 and (yield from self._toggle(edit, rate, keep_bonus)):
                return True
        return False

    def _combine(self) -> Steps[bool]:
        """Some edits gain nothing alone. Try the harmless ones together, and build on a tie."""
        head = self._head
        spare = sorted(set(self._edits) - self._combined - self._must_gain - set(head.candidate))
        harmless = [edit for edit in spare if self._edits.gain(edit) > -4 * TIE]
        if harmless:
            self._combined.update(harmless)
            self._to_beat = self._best_node
            node = self._edits.combine(harmless, head)
            yield from self._scheduler.race(self._belief, node, FINAL_RATE, 4 * TIE, self._set_head)
        return bool(harmless)

    def _economize(self) -> Steps[None]:
        """Toggle each edit that could make the harness clearly cheaper and no worse."""
        for edit in self._edits:
            sign = -1 if edit in self._head.candidate else 1
            move = self._edits.latest(edit)
            assert move.parent
            saving = self._evidence.saving(move.parent.candidate, move.candidate)
            saving *= 1 if edit in move.candidate else -1
            no_worse = move.kind_posterior @ (sign * self._edits.gains(edit) > -2 * TIE)
            if sign * saving <= 0.1 or no_worse <= 0.1:
                continue
            if (yield from self._toggle(edit, FINAL_RATE / 4, keep_bonus=sign * TIE)):
                # Later edits may rely on this one, so "no worse" is measured, not inferred.
                yield from self._scheduler.run_validation(self._head)
                yield from self._toggle(edit, FINAL_RATE / 4, keep_bonus=sign * TIE)

    def _toggle(self, edit: int, rate: float, keep_bonus: float) -> Steps[bool]:
        """Race the head with and without an edit, and say whether the head changed.

        `keep_bonus` is what having the edit counts for beyond its gain.
        """
        before, node = self._head, self._edits.toggle(edit, self._head)
        bonus = keep_bonus if edit in node.candidate else -keep_bonus
        yield from self._scheduler.race(self._belief, node, rate, bonus, self._set_head)
        is_added = self._head is node and edit in node.candidate
        if node.parent and is_added and edit in self._must_gain and keep_bonus < 0:
            has_gained = yield from self._scheduler.confirm_gain(node)
            self._belief.update(node)
            self._set_head(node if has_gained else node.parent)
        self._edits.note_verdict(edit)
        self._raced_at[before.candidate, edit] = self._raced_at[self._head.candidate, edit] = rate
        return self._head is not before

    def _set_head(self, node: Node) -> None:
        self._head, accuracy = node, self._belief.accuracy(node)
        if self._to_beat and accuracy < (to_beat := self._belief.accuracy(self._to_beat)) + 2 * TIE:
            node, accuracy = self._to_beat, to_beat
        self._best_node, self.best = node, node.candidate
        self.best_score = self._belief.reported_accuracy(node)
        if accuracy > self._peak_accuracy + TIE:
            self._peak_accuracy, self._stalled = accuracy, 0
