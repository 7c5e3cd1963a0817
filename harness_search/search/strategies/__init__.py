"""Strategies decide what to run and what to keep. They do no I/O."""

from collections.abc import Mapping, Sequence

from harness_search.common.errors import BadInput
from harness_search.search.strategies.custom import CustomSearcher
from harness_search.search.strategies.pareto import Pareto
from harness_search.search.strategies.protocol import Searcher, SearchState, Strategy

STRATEGIES = ("racing", "pareto")


def make_strategy(
    strategy: str | Strategy,
    *,
    train: Sequence[str],
    val: Sequence[str],
    seed: int,
    keep_ties: bool = False,
    greedy: bool = False,
    width: int = 1,
    proposes_at_once: bool = False,
    texts: Mapping[str, str] | None = None,
) -> Searcher:
    """`keep_ties` is for `pareto`: `racing` decides for itself which ties to build on.

    `greedy` says that a repeated rollout is expected to give the same result. `width` is how
    many requests can be answered at once. With `proposes_at_once` that includes proposals from the
    start, and otherwise once a `Proposal` says so. `texts` holds the train cases' requests.
    """
    if isinstance(strategy, str) and strategy not in STRATEGIES:
        raise BadInput(f"there is no strategy {strategy!r}: choose from {', '.join(STRATEGIES)}")
    if not train or not val:
        raise BadInput(
            f"a search needs a train and a validation case, but has {len(train)} and {len(val)}: "
            "add cases"
        )
    if not isinstance(strategy, str):
        return CustomSearcher(strategy, SearchState(tuple(train), tuple(val), seed))
    if strategy == "pareto":
        return Pareto(train, val, seed, keep_ties=keep_ties)
    from harness_search.search.strategies.racing.strategy import Racing  # numpy is slow to import

    return Racing(
        train, val, seed, greedy=greedy, width=width, proposes_at_once=proposes_at_once, texts=texts
    )
