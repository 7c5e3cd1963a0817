"""Finds the edits that add nothing, by leaving them out. Outcomes must be deterministic."""

from collections.abc import Callable, Sequence
from itertools import compress

from harness_search.search.strategies.protocol import Steps, Try
from harness_search.search.strategies.racing.evidence import Edits, Evidence

LEAST_SAVING = 0.1
"""A case does *worse* than under the head if it scores less, or ties and costs this share more."""


class Ablation:
    def __init__(
        self, evidence: Evidence, run: Callable[[list[Try]], Steps[None]], head: Edits, batch: int
    ) -> None:
        self._evidence, self._run, self._head, self._batch = evidence, run, head, batch

    def fewest_edits(
        self, needed: Edits, fixed: dict[int, list[int]], cases: Sequence[int]
    ) -> Steps[Edits]:
        """`needed` and those of the head's other edits without which one of `cases` does worse.

        `fixed` holds cases that each edit is thought to fix, which are the quickest proof.
        """
        head = self._head
        needed |= yield from self._needed([(edit, one) for edit in fixed for one in fixed[edit]])
        while needed != head and (lost := (yield from self._first_losses(needed, cases))):
            others = sorted(head - needed)
            lost = lost[: max(1, self._batch // len(others))]  # as many as fill a batch
            found = yield from self._needed([(edit, case) for case in lost for edit in others])
            needed |= found or {(yield from self._one_fixer(needed, lost[0], fixed))}
        return needed

    def _one_fixer(self, needed: Edits, case: int, fixed: dict[int, list[int]]) -> Steps[int]:
        """If several edits fix a case, it needs none of them in particular."""
        others = sorted(self._head - needed)
        fixers = [edit for edit in others if case in fixed.get(edit, ())]
        if fixers or len(others) > self._batch:  # finding one is worth a batch, and no more
            return (fixers or others)[0]
        losses = yield from self._losses([(needed | {edit}, case) for edit in others])
        return others[losses.index(min(losses))]

    def _needed(self, checks: Sequence[tuple[int, int]]) -> Steps[Edits]:
        """Of pairs of an edit and a case: the edits without which their case does worse."""
        losses = yield from self._losses([(self._head - {edit}, case) for edit, case in checks])
        return frozenset(edit for (edit, _), lost in zip(checks, losses, strict=True) if lost)

    def _first_losses(self, edits: Edits, cases: Sequence[int]) -> Steps[list[int]]:
        """The cases that do worse, of the first batch that has any."""
        has_run = self._evidence.scores(edits)
        known = [case for case in cases if case in has_run and self._is_worse(edits, case)]
        if len(known) * len(self._head - edits) >= self._batch:  # their checks fill a batch
            return known
        done = 0
        while batch := cases[done : done + max(self._batch, min(done, 32))]:
            losses = yield from self._losses([(edits, case) for case in batch])
            if any(losses):
                return list(compress(batch, losses))
            done += len(batch)
        return []

    def _losses(self, pairs: Sequence[tuple[Edits, int]]) -> Steps[list[bool]]:
        """For each harness and case, whether it does worse or gets no grade."""
        evidence, head = self._evidence, self._head
        both = dict.fromkeys([*pairs, *((head, case) for _, case in pairs)])
        yield from self._run(
            [evidence.request(edits, case) for edits, case in both if evidence.can_run(edits)[case]]
        )
        return [self._is_worse(edits, case) for edits, case in pairs]

    def _is_worse(self, edits: Edits, case: int) -> bool:
        by_harness = {one.edits: one for one in self._evidence.by_case[case]}
        if (to_match := by_harness.get(self._head)) is None:
            return False
        if (own := by_harness.get(edits)) is None:
            return to_match.score > 0
        is_dearer = own.cost > to_match.cost * (1 + LEAST_SAVING)
        return own.score < to_match.score or (own.score == to_match.score > 0 and is_dearer)
