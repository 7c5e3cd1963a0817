"""What a search knows of each edit, from every time that it was put in or left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness_search.core.search import Candidate
from harness_search.strategies.belief import Belief, Node
from harness_search.strategies.evidence import Array
from harness_search.strategies.states import P, normalized

CLUTTER = 0.003
"""The accuracy that an edit must add to be worth its place."""


@dataclass
class _History:
    target: str | None
    shown: Sequence[int]
    moves: list[Node] = field(default_factory=list)


class Edits:
    def __init__(self, belief: Belief) -> None:
        self._belief = belief
        self._histories: dict[int, _History] = {}

    def __iter__(self) -> Iterator[int]:
        return iter(self._histories)

    def add(self, edit: int, target: str | None, shown: Sequence[int]) -> None:
        self._histories.setdefault(edit, _History(target, shown))

    def target(self, edit: int) -> str | None:
        return self._histories[edit].target

    def latest(self, edit: int) -> Node:
        return self._histories[edit].moves[-1]

    def gains(self, edit: int) -> Array:
        """By kind: what having the edit added to accuracy when it was last raced."""
        move = self.latest(edit)
        return move.gains if edit in move.candidate else -move.gains

    def gain(self, edit: int) -> float:
        return float(self.latest(edit).kinds @ self.gains(edit))

    def hope(self, edit: int, head: Node, room: float) -> float:
        """What toggling the edit would add if we knew when to. It can fix `room` at most."""
        gains = self.gains(edit) - P["pen"]
        gains = -gains if edit in head.candidate else np.minimum(gains, room)
        return float(self._kinds(edit, head)[0] @ np.maximum(gains, 0))

    def toggle(self, edit: int, head: Node) -> Node:
        """The move between `head` and the harness that differs from it by this edit."""
        history = self._histories[edit]
        candidate = tuple(sorted(set(head.candidate) ^ {edit}))
        if head.parent and head.parent.candidate == candidate:
            return head
        for child in head.children:
            if child.candidate == candidate:
                return child
        if not history.moves:
            node = self._belief.grow(head, candidate, history.target, history.shown)
        elif edit in candidate:
            prior, _ = self._kinds(edit, head)
            node = self._belief.grow(head, candidate, history.target, history.shown, prior)
        else:
            added = next(node for node in reversed(head.lineage()) if _adds(node, edit))
            node = self._belief.undo(head, candidate, added, *self._kinds(edit, head))
        history.moves.append(node)
        return node

    def combine(self, edits: Sequence[int], head: Node) -> Node:
        candidate: Candidate = tuple(sorted({*head.candidate, *edits}))
        shown = [case for edit in edits for case in self._histories[edit].shown]
        return self._belief.grow(head, candidate, None, shown)

    def verdicts(self, head: Node) -> tuple[tuple[int, str], ...]:
        return tuple(
            (
                edit,
                f"{'kept' if edit in head.candidate else 'left out'}: about {round(100 * self.gain(edit)):+d} points of accuracy",
            )
            for edit in self
        )

    def _kinds(self, edit: int, head: Node) -> tuple[Array, Array]:
        """The chance of each kind at `head`, and how much of that is owed to a change of company.

        Edits clash and need one another, so old evidence fades as the harness changes.
        """
        moves, prior = self._histories[edit].moves, self._belief.kind_prior
        kinds = prior
        for move in moves:
            kinds = normalized(kinds * move.likelihood)
        distance = len((set(head.candidate) ^ set(moves[-1].candidate)) - {edit})
        fading = 1 - (1 - P["ctx"]) ** min(distance, 3)
        faded = (1 - fading) * kinds + fading * prior
        return faded, fading * prior / faded


def _adds(node: Node, edit: int) -> bool:
    return node.parent is not None and edit not in node.parent.candidate
