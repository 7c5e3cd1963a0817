"""Finds the failures that a proposer should read, and the label that it should aim at."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from harness_search.search.strategies.protocol import Steps, Try
from harness_search.search.strategies.racing.evidence import Edits, Evidence, Observation
from harness_search.search.strategies.racing.race import Race

FEWEST_SHOWN, MOST_SHOWN = 3, 5
"""Without a label to aim at, a proposer reads several failures to find their commonest cause."""
CHOOSY_BATCHES = 3
"""After so many batches without the failures that are wanted, any failure will do."""
SEEN = 0.3
"""A factor on the appeal of a case that has run under the head, and again if it failed."""
FREE_MISSES, AFTER_A_MISS = 5, 0.7
"""A label counts for less with each further edit that aimed at it and is not kept."""
LEAST_AGREEMENT = 0.1
"""Labels are used while a case's failures agree on one, by this much of Cohen's kappa."""

type Group = tuple[str | None, list[Observation]]
"""What one proposal aims at, and what it reads."""


class Failures:
    def __init__(
        self,
        evidence: Evidence,
        race: Race,
        run: Callable[[list[Try]], Steps[None]],
        width: int,
        texts: Mapping[str, str],
    ) -> None:
        self._evidence, self._race, self._run = evidence, race, run
        self._width, self._texts = width, texts
        self._shares: dict[str, float] = {}
        self._aims = Counter[str | None]()

    def find(self, proposals: int) -> Steps[Edits]:
        """Run train cases until the head fails enough of them, and return that head."""
        evidence, effects = self._evidence, self._race.effects
        for batch in range(3 * len(evidence.cases)):
            if is_choosy := batch < CHOOSY_BATCHES:  # later, the head must hold still
                head = self._race.head
                self._fit_shares(head)
            shares, failures = self._shares, self.of(head)
            label = max(shares, key=shares.__getitem__) if shares and is_choosy else None
            found = [one for one in failures if label in (None, one.mode)]
            wanted = (1 if shares else FEWEST_SHOWN) + proposals - 1
            has_searched = not is_choosy or (batch and self._width > CHOOSY_BATCHES)
            if found and found[0].edits == head and (len(found) >= wanted or has_searched):
                break
            if label is None:
                risks = 1 - effects.scores.chances(head)
            else:
                risks = effects.cures(label).strikes(head)
            risks *= evidence.is_train * np.where(evidence.can_run(head), 1, SEEN)
            risks[[one.case for one in failures]] *= SEEN
            has_failed = any(one.score < 1 for one in evidence.by_harness[head])
            times = 3 if has_failed and not evidence.is_deterministic else 1
            count = max(self._width, min(batch + 1, 8))
            if not (tries := evidence.requests(head, risks, count, times)):
                break
            yield from self._run(tries)
        return head

    def of(self, head: Edits) -> list[Observation]:
        """One failure for each train case that the head fails: its own first, the latest first.

        Once it has one, a case also counts that last failed under the head with further edits,
        unless outcomes are deterministic and the case has ever passed.
        """
        evidence, failures = self._evidence, dict[int, Observation]()
        for one in reversed(evidence.by_harness[head]):
            if one.score < 1 and evidence.is_train[one.case]:
                failures.setdefault(one.case, one)
        if not failures:
            return []
        latest = {one.case: one for one in evidence.observations if one.edits >= head}
        for one in reversed(latest.values()):
            others = evidence.by_case[one.case] if evidence.is_deterministic else [one]
            if evidence.is_train[one.case] and all(other.score < 1 for other in others):
                failures.setdefault(one.case, one)
        return list(failures.values())

    def across_labels(self, head: Edits) -> list[int]:
        """The cases that last failed under the head or a part of it, taking turns by label."""
        ranks, seen = {}, Counter[str | None]()
        for case, ran in enumerate(self._evidence.by_case):
            if (own := [one for one in ran if one.edits <= head]) and own[-1].score < 1:
                seen[own[-1].mode] += 1
                ranks[case] = seen[own[-1].mode]
        return sorted(ranks, key=ranks.__getitem__)

    def groups(self, head: Edits, count: int) -> list[Group]:
        """For up to `count` proposals. Each group begins with a failure of the head itself."""
        read = Counter(case for cases in self._race.shown for case in cases)
        failures = sorted(self.of(head), key=lambda one: (one.edits != head, read[one.case]))
        if not (own := [one for one in failures if one.edits == head]):
            return self._failed_examples(head)
        groups: list[Group] = []
        for label in sorted(self._shares, key=lambda label: -self._shares[label]):
            if len(groups) < count and (one := next((f for f in own if f.mode == label), None)):
                groups.append((label, [one]))
                self._aims[label] += 1
        if groups:
            return groups
        count = min(count, math.ceil(len(own) / 2))
        alike = _unlike_groups(own, self._texts, count) if count > 1 else [failures]
        return [(None, group[:MOST_SHOWN]) for group in alike]

    def _failed_examples(self, head: Edits) -> list[Group]:
        """A harness cannot be run on its own examples, so their earlier failures must do."""
        evidence = self._evidence
        is_example = ~evidence.can_run(head, math.inf) & evidence.is_train
        failed = (one for one in evidence.observations if one.score < 1 and is_example[one.case])
        latest = list({one.case: one for one in failed}.values())[-MOST_SHOWN:]
        return [(None, latest)] if latest else []

    def _fit_shares(self, head: Edits) -> None:
        """For each label of a train failure: about the share of the head's rollouts with it.

        There are none if the labels do not tell causes apart.
        """
        evidence, effects, self._shares = self._evidence, self._race.effects, {}
        if not _labels_recur(evidence):
            return
        evidence.label_agreement = _label_agreement(evidence, effects.targets)
        if evidence.label_agreement <= LEAST_AGREEMENT:
            return
        misses = self._aims - Counter(effects.targets[edit] for edit in head)
        for label in dict.fromkeys(evidence.mode_column[evidence.is_train[evidence.case_column]]):
            if label is not None:
                (cures := effects.cures(label)).fit()
                discount = AFTER_A_MISS ** max(0, misses[label] - FREE_MISSES)
                self._shares[label] = discount * float(cures.strikes(head).mean())


def _unlike_groups(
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


def _labels_recur(evidence: Evidence) -> bool:
    """There are several, and a fair share of the failed cases have one that another has too."""
    labels = [{one.mode for one in ones if one.score < 1} for ones in evidence.by_case]
    cases = Counter(label for of_case in labels for label in of_case)
    shared = sum(count for count in cases.values() if count > 1)
    return len(cases) > 1 and shared > sum(map(bool, labels)) / 5


def _label_agreement(evidence: Evidence, targets: Sequence[str | None]) -> float:
    """Between a case's successive failures, unless an edit for either label came between."""
    failures = [[one for one in ones if one.score < 1] for ones in evidence.by_case]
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
    return (sum(agreements) - chance * pairs + 4) / ((1 - chance) * pairs + 8)
