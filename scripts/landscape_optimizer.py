"""Drives the product's strategies on the simulated problems of search_bench.

python scripts/search_bench/bench.py scripts/landscape_optimizer.py
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness_search.search.strategies import make_strategy
from harness_search.search.strategies.protocol import Proposal, Propose, Result, Searcher, Try

if TYPE_CHECKING:
    from landscape import Harness, Landscape, Outcome


def optimize(landscape: Landscape, seed: int) -> Harness:
    train, val = splits(landscape)
    return drive(make_strategy("racing", train=train, val=val, seed=seed), landscape)


def splits(landscape: Landscape) -> tuple[list[str], list[str]]:
    return list(map(str, landscape.train)), list(map(str, landscape.val))


def drive(strategy: Searcher, landscape: Landscape) -> Harness:
    """Answer batches until the strategy stops or one does not fit the budget."""
    outcomes: dict[Try, Outcome] = {}

    def price(request: Try | Propose) -> float:
        return landscape.proposal_cost if isinstance(request, Propose) else request not in outcomes

    def answer(request: Try | Propose) -> Result | Proposal:
        if isinstance(request, Propose):
            target = None if request.target is None else int(request.target)
            edit = landscape.propose([outcomes[shown] for shown in request.shown], target)
            return Proposal(edit, cost=landscape.proposal_cost)
        if request not in outcomes:
            outcomes[request] = landscape.rollout(frozenset(request.candidate), int(request.case))
        outcome = outcomes[request]
        return Result(outcome.score, None if outcome.mode is None else str(outcome.mode))

    steps = strategy.steps()
    try:
        batch = next(steps)
        while landscape.spent + sum(map(price, batch)) <= landscape.budget:
            batch = steps.send([answer(request) for request in batch])
    except StopIteration:
        pass
    return frozenset(strategy.best)
