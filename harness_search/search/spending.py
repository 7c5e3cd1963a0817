"""What a strategy's requests have cost. Unlike the ledger, it is the same in a resumed search."""

import math

from harness_search.models.usage import Usage
from harness_search.runs.roles import MODEL
from harness_search.runs.run import Run
from harness_search.search.strategies.protocol import Result, Try


class Spending:
    def __init__(self, run: Run) -> None:
        self.results: dict[Try, Result] = {}
        self.proposals = 0
        self.cost = 0.0
        """In the unit of `comparable_cost`."""
        self.usd = 0.0
        self._run = run

    def add_rollout(self, ask: Try, result: Result, usd: float) -> None:
        if ask not in self.results:
            self.results[ask] = result
            self.cost += result.cost
            self.usd += usd

    def add_proposal(self, cost: float, usd: float) -> None:
        self.proposals += 1
        self.cost += cost
        self.usd += usd

    def share(self) -> float:
        """Of the rollouts or of the dollars, whichever is larger."""
        run = self._run
        rollouts = (run.limits.max_rollouts or math.inf) - run.held_back_rollouts
        return max(len(self.results) / max(rollouts, 1), self.usd / (run.budget_usd or math.inf))


def comparable_cost(run: Run, usage: Usage, role: str) -> float:
    """In dollars or, where the model under test costs nothing known, in tokens."""
    small, own = (run.client.admit(run.models[r]).price for r in (MODEL, role))
    if small and small.at_most(1, 1) > 0:
        return (own or small).cost(usage)
    return usage.input_tokens + usage.output_tokens
