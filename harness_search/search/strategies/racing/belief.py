"""One Bayesian model of every rollout: case states that change along a tree of harnesses.

Each harness that was tried is one move away from an earlier one. Given the moves' kinds, a case
is a hidden Markov tree. The kinds tie the cases together, and are found by passing messages.
"""

from collections.abc import Sequence

import numpy as np

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.racing.evidence import DIGITS, Array, Evidence
from harness_search.search.strategies.racing.states import (
    BREAKS,
    CURES,
    KIND_PRIOR,
    KINDS,
    NOTHING,
    States,
    normalized,
    undone,
)
from harness_search.search.strategies.racing.tree import Move, Node

# The priors weigh as much as this many edits, and this many rollouts.
KIND_PRIOR_EDITS = 6
NOISE_PRIOR, NOISE_PRIOR_ROLLOUTS = np.array([0.1, 0.22]), 20
ESTIMATE_CASES = 4


class Belief:
    """Needs at least one failed rollout in `evidence`."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.root = Node(())
        self._nodes = [self.root]
        self.kind_prior = KIND_PRIOR
        self._noise = NOISE_PRIOR
        self._learnt_at = self._swept_at = len(evidence.results)
        self._restart()

    def grow(
        self,
        parent: Node,
        candidate: Candidate,
        target: str | None,
        shown: Sequence[int] = (),
        prior: Array | None = None,
    ) -> Node:
        """Add the move that applies new edits. The cases in `shown` may pass whatever its kind."""
        node = self._attach(parent, candidate, target, shown, prior)
        unjudged = 0.8 * self.kind_prior @ KINDS + 0.2 * np.eye(KINDS.shape[1])[CURES]
        node.effect_chances = self._resisted(
            np.where(node.informative_cases[:, None, None], KINDS, unjudged)
        )
        return node

    def undo(
        self, parent: Node, candidate: Candidate, added: Node, prior: Array, changed: Array
    ) -> Node:
        """Add the move that takes an edit back: what it broke recovers, and what it fixed relapses.

        `changed` is, by kind, the chance that it acts otherwise now than when it was `added`.
        """
        had, showed = self._move(added).effects_had()
        showed[:, :, BREAKS] += 0.3 * (had - showed)[:, :, BREAKS]  # it may show by now
        node = self._attach(parent, candidate, added.target, (), prior)
        node.effect_chances = (1 - changed[:, None]) * undone(showed) + changed[
            :, None
        ] * self._resisted(undone(KINDS))
        return node

    def update(self, node: Node) -> Move:
        """Take in new rollouts of a harness and of its parent."""
        assert node.parent
        self._keep_up()
        self._gather(node.parent)
        self._gather(node)
        move = self._move(node)
        move.send_up()
        move.send_down()
        return move

    def refresh(self, node: Node) -> None:
        """Spread new evidence from a harness: the further, the more there is of it."""
        self._keep_up()
        rollouts = len(self._evidence.results)
        self._gather(node)
        if rollouts > 1.5 * self._learnt_at:
            self._learnt_at = self._swept_at = rollouts
            self._learn()
            self._sweep(self._nodes)
        elif rollouts > 1.12 * self._swept_at:
            self._swept_at = rollouts
            self._sweep(node.lineage())
        else:
            self._sweep(node.lineage()[-2:])

    def accuracy(self, node: Node) -> float:
        informative = self._evidence.informative(node.candidate)
        return float(np.mean(node.states[informative] @ self.states.value))

    def reported_accuracy(self, node: Node) -> float:
        """The mean of the harness's own scores, drawn towards the estimate for the other cases."""
        informative = self._evidence.informative(node.candidate)
        counts = self._evidence.counts(node.candidate)[informative]
        ran = counts.any(axis=1)
        scores = [outcome.score for outcome in self._evidence.outcomes]
        observed = counts[ran] @ scores / counts[ran].sum(axis=1)
        estimated = node.states[informative][~ran] @ self.states.value
        # However many cases have not run, they weigh no more than a few that have.
        weight = min(len(estimated), ESTIMATE_CASES)
        guess = weight * estimated.sum() / max(len(estimated), 1)
        return float((observed.sum() + guess) / (len(observed) + weight))

    def losses(self, node: Node) -> dict[str | None, float]:
        """The accuracy that is lost to each mode, and under None to all of them."""
        states, informative = self.states, self._evidence.informative(node.candidate)
        lost = node.states[informative].mean(axis=0) * np.maximum(states.value[0] - states.value, 0)
        modes = dict.fromkeys(outcome.mode for outcome in states.outcomes)
        return {mode: round(float(lost @ states.having(mode)), DIGITS) for mode in modes}

    def _attach(
        self,
        parent: Node,
        candidate: Candidate,
        target: str | None,
        shown: Sequence[int],
        prior: Array | None,
    ) -> Node:
        node = Node(candidate, parent, target, prior)
        node.informative_cases = self._evidence.informative((*candidate, *parent.candidate))
        node.informative_cases[list(shown)] = False
        node.upward = np.ones_like(parent.below)
        parent.children.append(node)
        self._nodes.append(node)
        return node

    def _resisted(self, shares: Array) -> Array:
        """A case that has ended alike under many harnesses is a hard or an easy one."""
        if not self._evidence.deterministic:
            return shares
        yields = 1 / (1 + 0.2 * self._evidence.streaks()[:, None, None])
        resisted: Array = yields * shares + (1 - yields) * np.eye(shares.shape[-1])[NOTHING]
        return resisted

    def _move(self, node: Node) -> Move:
        assert node.parent
        prior = self.kind_prior if node.prior is None else node.prior
        return Move(node.parent, node, self.states, prior)

    def _keep_up(self) -> None:
        if self._made_for != (len(self._evidence.outcomes), self._evidence.deterministic):
            self._restart()

    def _restart(self) -> None:
        """The states themselves have changed, so every message is computed anew."""
        evidence = self._evidence
        self._made_for = len(evidence.outcomes), evidence.deterministic
        self._make_states()
        flat = np.ones((len(evidence.cases), len(self.states.prior)))
        for node in self._nodes:
            node.upward, node.above = flat, flat * self.states.prior
        for node in self._nodes:
            self._gather(node)
        self._learn_start()
        for node in self._nodes[1:]:
            if node.children:
                self._move(node).send_down()
        self._sweep(self._nodes)

    def _make_states(self) -> None:
        noise = None if self._evidence.deterministic else self._noise
        self.states = States(self._evidence.outcomes, self._evidence.spread(), noise)

    def _learn(self) -> None:
        """One step of expectation-maximisation for the kinds of new edits and for the noise."""
        new = [node.kind_posterior for node in self._nodes[1:] if node.prior is None]
        self.kind_prior = normalized(KIND_PRIOR_EDITS * KIND_PRIOR + sum(new))
        seen = np.sum(
            [node.states.T @ self._evidence.counts(node.candidate) for node in self._nodes], axis=0
        )
        typical, totals = seen.diagonal(), seen[: seen.shape[1]].sum(axis=1)
        odd = np.add.reduceat(totals - typical, [0, 1])  # of passing cases, and of failing ones
        rollouts = np.add.reduceat(totals, [0, 1])
        self._noise = (NOISE_PRIOR * NOISE_PRIOR_ROLLOUTS + odd) / (NOISE_PRIOR_ROLLOUTS + rollouts)
        self._learn_start()
        self._make_states()
        for node in self._nodes:
            self._gather(node)

    def _learn_start(self) -> None:
        """How common each state is under the starting harness."""
        for _ in range(3):
            shares = normalized(self.root.states.sum(axis=0) + 5 * self.states.prior)
            self.root.above = np.broadcast_to(shares, self.root.below.shape)

    def _sweep(self, nodes: list[Node]) -> None:
        nodes = [node for node in nodes if node.parent]
        for node in reversed(nodes):
            move = self._move(node)
            move.send_up()
            if not node.children:
                move.send_down()
        for node in nodes:
            if node.children:
                self._move(node).send_down()

    def _gather(self, node: Node) -> None:
        fit = self._evidence.counts(node.candidate) @ self.states.log_emission
        below = np.exp(fit - fit.max(axis=1, keepdims=True)) + 1e-30
        for child in node.children:
            below *= child.upward
        node.below = normalized(below)
