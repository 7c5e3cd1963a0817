"""The tree of harnesses that were tried, and the inference on one of its moves."""

from dataclasses import dataclass, field

import numpy as np

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.racing.evidence import Array, Mask
from harness_search.search.strategies.racing.states import States, normalized


@dataclass(eq=False)
class Node:
    """A harness, and the move that led to it from `parent`."""

    candidate: Candidate
    parent: "Node | None" = None
    target: str | None = None
    prior: Array | None = None
    """Over kinds; None for a new edit, which is thought to be like the run's others."""
    informative_cases: Mask = field(init=False)
    """The cases that can speak for or against the move."""
    effect_chances: Array = field(init=False)
    """By case, kind and effect: how likely the move is to have that effect."""
    children: list["Node"] = field(default_factory=list)

    # Messages, by case and state: what the rest of the tree says of this harness, what it and its
    # descendants say, and what they say of the parent.
    above: Array = field(init=False)
    below: Array = field(init=False)
    upward: Array = field(init=False)

    likelihood: Array = field(init=False)
    kind_posterior: Array = field(init=False)
    """Over the kinds of move in `states.py`: how much it cures, and how much it breaks."""
    gains: Array = field(init=False)
    """By kind: what the move adds to accuracy."""

    @property
    def states(self) -> Array:
        return normalized(self.above * self.below)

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
        self._kind_fit = np.matvec(node.effect_chances, self._fit)  # case, kind
        log_fit = np.log(self._kind_fit).sum(axis=0)
        node.likelihood = np.exp(log_fit - log_fit.max()) + 1e-12
        node.kind_posterior = normalized(prior * node.likelihood)
        self._weights = self._by_effect(node.kind_posterior)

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
        by_case = np.matvec(node.effect_chances, gain) / self._kind_fit
        node.gains = node.informative_cases @ by_case / node.informative_cases.sum()

    def information(self, stakes: Array) -> Array:
        """By side (parent, node) and case: the share of the doubt that a rollout would remove."""
        node = self._node
        spread = stakes - node.kind_posterior @ stakes
        joint = np.array([self._before * (node.below @ self._effects.mT), self._forth * node.below])
        by_outcome = (joint @ self._states.emission).swapaxes(1, 2)
        chance = np.vecmat(self._weights, by_outcome)
        shift = np.vecmat(self._by_effect(node.kind_posterior * spread), by_outcome)
        share: Array = np.vecdot(shift, shift / chance) / (node.kind_posterior @ spread**2 + 1e-12)
        return share * node.informative_cases

    def effects_had(self) -> tuple[Array, Array]:
        """By case, kind and effect: the chance that the move had it, and that it showed."""
        node = self._node
        unchanged = (self._before * node.below) @ self._effects.diagonal(axis1=1, axis2=2).T
        scale = node.effect_chances / self._kind_fit[:, :, None]
        return scale * self._fit[:, None], scale * (self._fit - unchanged)[:, None]

    def _by_effect(self, kinds: Array) -> Array:
        weights: Array = np.vecmat(kinds / self._kind_fit, self._node.effect_chances)
        return weights
