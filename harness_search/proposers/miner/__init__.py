"""The proposer that needs no model: it derives edits from trajectories and train cases."""

from collections.abc import Mapping
from itertools import chain

from harness_search.core.harness import Example
from harness_search.proposers.brief import Brief, Offer
from harness_search.proposers.critic import Rejected, review
from harness_search.proposers.miner.demonstrations import Demonstrations
from harness_search.proposers.miner.from_failures import edits_against
from harness_search.proposers.miner.from_successes import edits_toward

OFFERS = 2


class Miner:
    """Offers its best guess first. An edit that failed is offered once more, on another parent."""

    def __init__(self, teacher: Mapping[str, Example], seed: int) -> None:
        self._demonstrations = Demonstrations(teacher)
        self._seed = seed

    def propose(self, brief: Brief) -> Offer:
        demos = self._demonstrations.gather(brief)
        ideas = chain(edits_toward(demos, brief, self._seed), edits_against(brief, demos))
        tried = [attempt.edit.operations for attempt in brief.attempts]
        unlocked = (edit for idea in ideas if (edit := idea.without(brief.task.locked)))
        fresh = (edit for edit in unlocked if tried.count(edit.operations) < OFFERS)
        for edit in sorted(fresh, key=lambda edit: tried.count(edit.operations)):
            try:
                return Offer(review(edit, brief))
            except Rejected:
                continue
        return Offer(None, exhausted=True)
