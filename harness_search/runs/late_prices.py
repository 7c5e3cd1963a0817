"""Prices the calls that were made before their model had a price, from their stored tokens.

Only what is shown changes: the journal and the budget still count them as they were.
"""

from dataclasses import dataclass, replace
from typing import Self

from harness_search.models.client import EMBEDDING
from harness_search.runs.entries import About, Rates
from harness_search.runs.journal import Journal
from harness_search.runs.records import Graded


@dataclass(frozen=True)
class LatePrices:
    spending: dict[str, float | None]
    """By role. None where a price is still unknown."""
    _for_rollouts: dict[str, Rates]

    @classmethod
    def of(cls, journal: Journal) -> Self:
        spending = journal.spending()
        models = {role: one for a in journal.entries(About) for role, one in a.models.items()}
        for role, rates in models.items():
            if spending.get(role, 0.0) is None and rates.per_token:
                priced_usd, unpriced = journal.priced_and_not(role)
                spending[role] = priced_usd + (rates.list_usd(unpriced) or 0.0)
        # A rollout's usage does not tell its embeddings from its model's calls.
        return cls(spending, {} if spending.get(EMBEDDING, 0.0) is None else models)

    def priced(self, role: str, graded: Graded) -> Graded:
        usage = graded.usage
        if usage.cost_usd is not None or role not in self._for_rollouts:
            return graded
        usd = self._for_rollouts[role].list_usd(usage)
        return replace(graded, usage=replace(usage, cost_usd=usd))
