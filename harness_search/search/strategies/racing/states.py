"""The states that a case can be in under a harness, and how an edit can change them.

A case passes, fails steadily in one way, fails in one way now and then, or fails erratically.
An edit has one effect on each case, and its *kind* says how common each effect is.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from harness_search.search.strategies.racing.evidence import MAX_OUTCOMES, Array, Outcome

NOTHING, EASES, CURES, CURES_ANY, BREAKS, RELAPSES = EFFECTS = range(6)
"""Easing, curing and relapsing concern the edit's target mode; the others, any failure."""

# Weak priors, which a run soon outweighs: (effect, share of cases, probability).
_FIXES = (
    (NOTHING, 0.0, 0.55),
    (EASES, 0.95, 0.09),
    (CURES, 0.95, 0.2),
    (CURES, 0.4, 0.04),
    (CURES_ANY, 0.9, 0.04),
    (CURES_ANY, 0.5, 0.04),
    (CURES_ANY, 0.2, 0.04),
)
# (share of cases broken, probability if the edit fixes nothing, probability if it fixes some)
_HARMS = ((0.0, 0.55, 0.74), (0.15, 0.2, 0.15), (0.4, 0.18, 0.1), (0.9, 0.07, 0.01))

CURED_PASSES = 0.8
"""The chance that no other failure was hidden behind a cured one."""
OCCASIONAL = 0.22
"""How often an occasional failure comes."""
DRIFT = 0.01
"""The chance that a case changes for no reason that the effects describe."""
PROGRESS, HIDDEN_HARM = 0.22, 0.2
"""What counts, against a pass, for getting past the target mode and for harm to a failing case."""


def _kinds() -> tuple[Array, Array]:
    shares, prior = [], []
    for (effect, fixed, chance), (broken, if_idle, if_fixing) in product(_FIXES, _HARMS):
        row = np.zeros(len(EFFECTS))
        row[effect] = fixed * (1 - broken)
        row[BREAKS] = broken
        row[NOTHING] = 1 - row.sum()
        shares.append(row)
        prior.append(chance * (if_fixing if fixed else if_idle))
    return np.array(shares), np.array(prior)


KINDS, KIND_PRIOR = _kinds()
"""Each kind's share of cases by effect, and its probability before the run."""

_ONES = np.ones((2 * MAX_OUTCOMES, 1))


def normalized(weights: Array) -> Array:
    scaled: Array = weights / (weights @ _ONES[: weights.shape[-1]])  # quicker than sum
    return scaled


def undone(shares: Array) -> Array:
    """The opposite of each effect, along the last axis."""
    opposite = np.zeros_like(shares)
    opposite[..., CURES_ANY] = shares[..., BREAKS]
    opposite[..., RELAPSES] = shares[..., EASES] + shares[..., CURES]
    opposite[..., BREAKS] = shares[..., CURES_ANY]
    opposite *= 0.95
    opposite[..., NOTHING] = 1 - opposite.sum(axis=-1)
    return opposite


class States:
    """The states for the outcomes seen so far, in the order: pass, steady, occasional, erratic.

    `spread` is how common each outcome is. `noise` is how often a passing case, and a steadily
    failing one, ends otherwise; it is None if repeats agree.
    """

    def __init__(self, outcomes: Sequence[Outcome], spread: Array, noise: Array | None) -> None:
        self._deterministic = noise is None
        if noise is None:
            noise = np.array([0.01, 0.01])
        self.outcomes = list(outcomes)
        failures = len(outcomes) - 1
        self._steady = np.arange(1, failures + 1)
        self._occasional = self._steady + failures
        self._modes = [outcome.mode for outcome in outcomes[1:]]
        self._unsteady = min(1.0, 5 * noise[1]) ** 2  # without noise, every state is steady
        common = normalized(spread[1 : failures + 1] + 1)

        exact = np.eye(failures + 1)
        passes, fails = exact[0], np.append(0, (common + 1 / failures) / 2)
        passing = (1 - noise[0]) * passes + noise[0] * fails
        steady = (1 - noise[1]) * exact[1:] + noise[1] * (0.3 * passes + 0.7 * fails)
        occasional = OCCASIONAL * exact[1:] + (1 - OCCASIONAL) * passing
        self.emission = np.vstack([passing, steady, occasional, 0.2 * passes + 0.8 * fails])
        """Each state's chance of each outcome."""
        self.log_emission = np.log(self.emission).T
        scores = np.array([outcome.score for outcome in outcomes])
        self.value = self.emission @ scores
        # States are ranked by what they would score without noise.
        self._rank = np.concatenate([scores, (scores[1:] + 2) / 3, [fails @ scores]]).round(6)
        unsteady = self._unsteady * 0.02
        self._failing = normalized(np.concatenate([[0], common, unsteady * common, [unsteady]]))
        self.prior = 0.7 * self._failing
        self.prior[0] = 0.3
        self._effects: dict[str | None, tuple[Array, Array]] = {}

    def having(self, mode: str | None) -> Array:
        """1 for the states that fail with this mode, or with any if it is None."""
        matches = [mode is None or mode == known for known in self._modes]
        return np.array([False, *matches, *matches, mode is None], dtype=float)

    def effects(self, target: str | None) -> tuple[Array, Array]:
        """By effect, old state and new state: the chance, and the chance times the gain."""
        if target not in self._effects:
            aimed = self.having(target)
            moves = np.empty((len(EFFECTS), len(aimed), len(aimed)))
            moves[NOTHING] = np.eye(len(aimed))
            moves[CURES] = self._cure(aimed, self._failing * (1 - aimed * (target is not None)))
            moves[CURES_ANY] = self._cure(self.having(None), self._failing)
            moves[EASES] = self._ease(moves[CURES])
            erratic = np.eye(len(aimed))[-1] * self._unsteady * 0.6
            moves[BREAKS] = self._worsen(erratic + (1 - erratic.sum()) * self._failing)
            moves[RELAPSES] = self._worsen(self._failing * (aimed + 0.01))
            gain = self.value - self.value[:, None]
            gains = moves * gain
            # A case that gets past the target mode and fails later is nearer to passing.
            onward = np.outer(aimed, (1 - aimed) * self.having(None))
            gains[[EASES, CURES]] += (
                PROGRESS * (1 + self._unsteady) * onward * moves[[EASES, CURES]]
            )
            # Likewise, harm to a case that fails anyway will show once its failure is cured.
            # Both count for more with noise, where a pass or a failure alone says less.
            gains[BREAKS] -= HIDDEN_HARM * self._unsteady * np.diag(moves[BREAKS].diagonal())
            self._effects[target] = (1 - DRIFT) * moves + DRIFT * self.prior, gains
        return self._effects[target]

    def _cure(self, cured: Array, hidden: Array) -> Array:
        """A cured case passes, or shows a failure that was hidden behind the first."""
        stay = np.eye(len(cured))
        onward = hidden * (self._rank >= self._rank[:, None] - 1e-3) * (1 - stay)  # no lower score
        onward[:, -1] = hidden[-1]
        onward[self._occasional] = 0
        onward *= (1 - CURED_PASSES) / (onward.sum(axis=1, keepdims=True) + 0.05)
        onward[:, 0] = 1 - onward.sum(axis=1)
        return np.where(cured[:, None] > 0, onward, stay)

    def _ease(self, cure: Array) -> Array:
        """A partial cure: the failure comes now and then or, without noise, on fewer cases."""
        stays = 0.65 * self._deterministic
        ease = (1 - stays) * cure + stays * np.eye(len(cure))
        for states, share in ((self._steady, 0.9), (self._occasional, 0.3)):
            lingering = ease[states, 0] * share * self._unsteady
            ease[states, 0] -= lingering
            ease[states, self._occasional] += lingering
        return ease

    def _worsen(self, towards: Array) -> Array:
        """A case drops to a state that scores less, if there is one."""
        lower = towards * (self._rank < self._rank[:, None] - 1e-3)
        return normalized(lower + 1e-4 * np.eye(len(towards)))
