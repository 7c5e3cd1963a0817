"""What a search knows of each edit, from every time that it was put in or left out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness_search.search.strategies.racing.belief import Belief
from harness_search.search.strategies.racing.evidence import DIGITS, Array
from harness_search.search.strategies.racing.states import normalized
from harness_search.search.strategies.racing.tree import Node

FADING, MOST_FADING = 0.03, 0.09
"""The chance that an edit acts otherwise, for each other edit that has come or gone since."""


@dataclass
class _History:
    target: str | None
    shown: Sequence[int]
    moves: list[Node] = field(default_factory=list)
    verdict: str = ""


class Edits:
    def __init__(self, belief: Belief) -> None:
        self._belief = belief
        self._histories: dict[int, _History] = {}

    def __iter__(self) -> Iterator[int]:
        return iter(self._histories)

    def add(self, edit: int, target: str | None, shown: Sequence[int]) -> None:
        self._histories[edit] = _History(target, shown)

    def latest(self, edit: int) -> Node:
        return self._histories[edit].moves[-1]

    def gains(self, edit: int) -> Array:
        """By kind: what having the edit added to accuracy when it was last raced."""
        move = self.latest(edit)
        return move.gains if edit in move.candidate else -move.gains

    def gain(self, edit: int) -> float:
        return float(self.latest(edit).kind_posterior @ self.gains(edit))

    def doubtful(self, head: Node, losses: Mapping[str | None, float], above: float) -> list[int]:
        """The edits whose toggling would gain more than `above` if we knew when to, most first."""
        room = {edit: losses[history.target] for edit, history in self._histories.items()}
        edits = [edit for edit in self if edit in head.candidate or room[edit] > above]
        if not edits:
            return []
        gains = np.array([self.gains(edit) for edit in edits])
        inside = np.array([[edit in head.candidate] for edit in edits])
        gains = np.where(inside, -gains, np.minimum(gains, [[room[edit]] for edit in edits]))
        hopes = np.vecdot(self._kinds(edits, head)[0], np.maximum(gains, 0)).round(DIGITS)
        return [edits[at] for at in np.argsort(-hopes, kind="stable") if hopes[at] > above]

    def toggle(self, edit: int, head: Node) -> Node:
        """The move between `head` and the harness that differs from it by this edit."""
        history = self._histories[edit]
        candidate = tuple(sorted(set(head.candidate) ^ {edit}))
        if head.parent and head.parent.candidate == candidate:
            return head
        for child in head.children:
            if child.candidate == candidate:
                return child
        if history.moves:
            [kinds], [changed] = self._kinds([edit], head)
            if edit in candidate:
                node = self._belief.grow(head, candidate, history.target, history.shown, kinds)
            else:
                added = next(node for node in reversed(head.lineage()) if _adds(node, edit))
                node = self._belief.undo(head, candidate, added, kinds, changed)
        else:
            node = self._belief.grow(head, candidate, history.target, history.shown)
        history.moves.append(node)
        return node

    def combine(self, edits: Sequence[int], head: Node) -> Node:
        shown = [case for edit in edits for case in self._histories[edit].shown]
        return self._belief.grow(head, tuple(sorted({*head.candidate, *edits})), None, shown)

    def note_verdict(self, edit: int) -> None:
        points = round(100 * self.gain(edit))
        self._histories[edit].verdict = f"an estimated {points:+d} points of accuracy"

    def verdicts(self, head: Node) -> tuple[tuple[int, str], ...]:
        return tuple(
            (edit, f"{'kept' if edit in head.candidate else 'left out'}: {history.verdict}")
            for edit, history in self._histories.items()
        )

    def _kinds(self, edits: Sequence[int], head: Node) -> tuple[Array, Array]:
        """By edit and kind: its chance at `head`, and the share of that which is owed to change.

        Edits clash and need one another, so old evidence fades as the harness changes.
        """
        prior, company = self._belief.kind_prior, set(head.candidate)
        kinds, fading = np.tile(prior, (len(edits), 1)), np.empty((len(edits), 1))
        for row, edit in enumerate(edits):
            for move in self._histories[edit].moves[-10:]:
                kinds[row] *= move.likelihood
            changes = company.symmetric_difference(self.latest(edit).candidate) - {edit}
            fading[row] = min(FADING * len(changes), MOST_FADING)
        faded = (1 - fading) * normalized(kinds) + fading * prior
        return faded, fading * prior / faded


def _adds(node: Node, edit: int) -> bool:
    return node.parent is not None and edit not in node.parent.candidate
