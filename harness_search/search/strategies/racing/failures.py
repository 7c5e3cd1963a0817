"""Which failures a proposer should read, and which label it should aim at."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from harness_search.search.strategies.racing.effects import Effects
from harness_search.search.strategies.racing.evidence import Edits, Evidence, Observation

LEAST_AGREEMENT = 0.15
"""Labels are used while a case's failures agree on one, by this much of Cohen's kappa."""


def readable(evidence: Evidence, head: Edits) -> list[Observation]:
    """One failure for each train case that the head fails, its own first and the latest first.

    Once it has one, a case also counts that last failed under the head with further edits,
    unless outcomes are deterministic and the case has ever passed.
    """
    failures: dict[int, Observation] = {}
    for one in reversed(evidence.by_harness[head]):
        if one.score < 1 and evidence.is_train[one.case]:
            failures.setdefault(one.case, one)
    if not failures:
        return []
    latest = {one.case: one for one in evidence.observations if one.edits >= head}
    for one in reversed(latest.values()):
        others = evidence.by_case[one.case] if evidence.is_deterministic else [one]
        if all(other.score < 1 for other in others):
            failures.setdefault(one.case, one)
    return [one for one in failures.values() if evidence.is_train[one.case]]


def label_shares(evidence: Evidence, effects: Effects, head: Edits) -> dict[str, float]:
    """By label of a train failure: about the share of the head's rollouts that end with it.

    It is empty if the labels do not tell causes apart.
    """
    if not _labels_tell(evidence, effects.targets):
        return {}
    shares = {}
    for label in dict.fromkeys(evidence.mode_column[evidence.is_train[evidence.case_column]]):
        if label is not None:
            effects.cures(label).fit()
            shares[label] = float(effects.cures(label).strikes(head).mean())
    return shares


def unlike_groups(
    failures: Sequence[Observation], texts: Mapping[str, str], count: int
) -> list[list[Observation]]:
    """Up to `count` groups, led by requests that share few words: their causes may differ too."""
    words = [
        set(re.findall(r"[^\W\d]+", texts.get(one.request.case, "").lower())) for one in failures
    ]
    leaders, likeness = [0], []
    while True:
        last = words[leaders[-1]]
        likeness.append([len(one & last) / (len(one | last) or 1) for one in words])
        nearest = np.max(likeness, axis=0)
        nearest[leaders] = np.inf
        if len(leaders) == count or nearest.min() >= 1:
            break
        leaders.append(int(nearest.argmin()))
    groups = [[failures[leader]] for leader in leaders]
    for at, one in enumerate(failures):
        if at not in leaders:
            best = max(range(len(groups)), key=lambda to: (likeness[to][at], -len(groups[to])))
            groups[best].append(one)
    return groups


def _labels_tell(evidence: Evidence, targets: Sequence[str | None]) -> bool:
    failures = [[one for one in ones if one.score < 1] for ones in evidence.by_case]
    cases = Counter(label for ones in failures for label in {one.mode for one in ones})
    failed = sum(map(bool, failures))
    if len(cases) < 2 or sum(count for count in cases.values() if count > 1) <= failed / 5:
        return False
    counts = Counter(one.mode for ones in failures for one in ones)
    chance = sum(count**2 for count in counts.values()) / counts.total() ** 2
    agreements = [
        one.mode == other.mode
        for ones in failures
        for one, other in pairwise(ones)
        if not any(targets[edit] in (one.mode, other.mode) for edit in one.edits ^ other.edits)
    ]
    pairs = len(agreements)
    # It starts at a half, with the weight of eight pairs.
    return (sum(agreements) - chance * pairs + 4) / ((1 - chance) * pairs + 8) > LEAST_AGREEMENT
