"""One Bayesian model of every rollout: case states that change along a tree of harnesses.

Each harness that was tried is one move away from an earlier one. Given the moves' kinds, a case
is a hidden Markov tree. The kinds tie the cases together, and are found by passing messages.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness_search.core.search import Candidate
from harness_search.strategies.evidence import Array, Evidence, Mask
from harness_search.strategies.states import (
    BREAKS,
    NOTHING,
    CURES,
    KIND_PRIOR,
    KINDS,
    undone,
    States,
    normalized,
    P,
)

STEADY_NOISE = np.array([0.01, 0.01])
NOISE_PRIOR, NOISE_PRIOR_ROLLOUTS = np.array([0.1, P["noise"]]), 20


@dataclass(eq=False)
class Node:
    """A harness, and the move that led to it from `parent`."""

    candidate: Candidate
    parent: "Node | None" = None
    target: str | None = None
    prior: Array | None = None
    """Over kinds; None for a new edit, which is thought to be like the run's others."""
    judges: Mask = field(init=False)
    """The cases that can speak for or against the move."""
    shares: Array = field(init=False)
    """By case, kind and effect: how likely the move is to have that effect."""
    children: list["Node"] = field(default_factory=list)

    # Messages, by case and state.
    above: Array = field(init=False)
    below: Array = field(init=False)
    upward: Array = field(init=False)

    likelihood: Array = field(init=False)
    kinds: Array = field(init=False)
    gains: Array = field(init=False)
    """By kind: what the move adds to accuracy."""

    @property
    def states(self) -> Array:
        return normalized(self.above * self.below)

    @property
    def gain(self) -> float:
        return float(self.kinds @ self.gains)

    def lineage(self) -> list["Node"]:
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]


class Move:
    """The posterior of the move from `parent` to `node`, given the messages around it."""

    def __init__(self, parent: Node, node: Node, states: States, prior: Array) -> None:
        self._parent, self._node, self._states = parent, node, states
        self._effects, self._gains = states.effects(node.target)
        self._before = parent.above * parent.below / node.upward
        self._forth = self._before @ self._effects  # effect, case, new state
        self._fit = np.vecdot(self._forth, node.below).T  # case, effect
        self._kind_fit = np.matvec(node.shares, self._fit)  # case, kind
        log_fit = np.log(self._kind_fit).sum(axis=0)
        node.likelihood = np.exp(log_fit - log_fit.max()) + 1e-12
        node.kinds = normalized(prior * node.likelihood)
        self._weights = self._by_effect(node.kinds)

    def send_up(self) -> None:
        parent, node = self._parent, self._node
        back = node.below @ self._effects.mT
        upward = normalized(np.vecmat(self._weights, back.swapaxes(0, 1)))
        parent.below = normalized(parent.below / node.upward * upward)
        node.upward = upward

    def send_down(self) -> None:
        node = self._node
        node.above = normalized(np.vecmat(self._weights, self._forth.swapaxes(0, 1)))
        gain = np.vecdot(self._before @ self._gains, node.below).T
        by_case = np.matvec(node.shares, gain) / self._kind_fit
        node.gains = node.judges @ by_case / node.judges.sum()

    def information(self, stakes: Array) -> Array:
        """By side (parent, node) and case: the share of the doubt that a rollout would remove."""
        node = self._node
        spread = stakes - node.kinds @ stakes
        joint = np.array([self._before * (node.below @ self._effects.mT), self._forth * node.below])
        by_outcome = (joint @ self._states.emission).swapaxes(1, 2)
        chance = np.vecmat(self._weights, by_outcome)
        shift = np.vecmat(self._by_effect(node.kinds * spread), by_outcome)
        share: Array = np.vecdot(shift, shift / chance) / (node.kinds @ spread**2 + 1e-12)
        return share * node.judges

    def effects_had(self) -> tuple[Array, Array]:
        """By case, kind and effect: the chance that the move had it, and that it showed."""
        node = self._node
        unchanged = (self._before * node.below) @ self._effects.diagonal(axis1=1, axis2=2).T
        scale = node.shares / self._kind_fit[:, :, None]
        return scale * self._fit[:, None], scale * (self._fit - unchanged)[:, None]

    def _by_effect(self, kinds: Array) -> Array:
        weights: Array = np.vecmat(kinds / self._kind_fit, self._node.shares)
        return weights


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
        node.shares = self._resisted(np.where(node.judges[:, None, None], KINDS, unjudged))
        return node

    def undo(
        self, parent: Node, candidate: Candidate, added: Node, prior: Array, changed: Array
    ) -> Node:
        """Add the move that takes an edit back: what it broke mends, and what it fixed relapses.

        `changed` is, by kind, the chance that it acts otherwise now than when it was `added`.
        """
        had, showed = self._move(added).effects_had()
        showed[:, :, BREAKS] += P["hid"] * (had - showed)[:, :, BREAKS]
        node = self._attach(parent, candidate, added.target, (), prior)
        node.shares = (1 - changed[:, None]) * undone(showed) + changed[:, None] * self._resisted(undone(KINDS))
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
        elif rollouts > P["sweep"] * self._swept_at:
            self._swept_at = rollouts
            self._sweep(node.lineage())
        else:
            self._sweep(node.lineage()[-2:])

    def accuracy(self, node: Node) -> float:
        telling = self._evidence.telling(node.candidate)
        return float(np.mean(node.states[telling] @ self.states.value))

    def _attach(
        self,
        parent: Node,
        candidate: Candidate,
        target: str | None,
        shown: Sequence[int],
        prior: Array | None,
    ) -> Node:
        node = Node(candidate, parent, target, prior)
        node.judges = self._evidence.telling((*candidate, *parent.candidate))
        node.judges[list(shown)] = False
        node.upward = np.ones_like(parent.below)
        parent.children.append(node)
        self._nodes.append(node)
        return node

    def _resisted(self, shares: Array) -> Array:
        """A case that has ended alike under many harnesses is a hard or an easy one."""
        yields = 1 / (1 + P["stub"] * self._evidence.streaks()[:, None, None])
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
        noise = STEADY_NOISE if self._evidence.deterministic else self._noise
        self.states = States(self._evidence.outcomes, self._evidence.totals, noise)

    def _learn(self) -> None:
        """One step of expectation-maximisation for the kinds of new edits and for the noise."""
        new = [node.kinds for node in self._nodes[1:] if node.prior is None]
        self.kind_prior = normalized(P["strength"] * KIND_PRIOR + sum(new))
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
