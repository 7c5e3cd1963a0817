"""What every strategy owes its driver. `drive` checks each request against the protocol."""

import random
import subprocess
import sys
from pathlib import Path

import pytest
from strategies.ladders import LADDERS, Ladder, drive, search

from harness_search.common.errors import BadInput
from harness_search.search.strategies import STRATEGIES, make_strategy
from harness_search.search.strategies.protocol import Proposal, Result

each_strategy = pytest.mark.parametrize("name", STRATEGIES)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(BadInput, match=r"'best'.*racing, pareto"):
        make_strategy("best", train=["a"], val=["b"], seed=0)


@each_strategy
def test_an_empty_split_is_refused(name):
    with pytest.raises(BadInput, match="add cases"):
        make_strategy(name, train=["a"], val=[], seed=0)


@each_strategy
@pytest.mark.parametrize("sizes", [(1, 1), (2, 1), (1, 30), (30, 1)])
@pytest.mark.parametrize("flaky", [0.0, 0.2])
def test_tiny_splits_end_by_themselves(name, sizes, flaky):
    for seed in range(2):
        _, run = search(name, Ladder(**LADDERS["small steps"], seed=seed, sizes=sizes, flaky=flaky))
        assert len(run.results) < 3000


@each_strategy
def test_a_perfect_start_asks_for_no_edit(name):
    ladder = Ladder(("filter",), lambda on: 2.0)
    strategy, run = search(name, ladder)
    assert (run.reason, strategy.best_score, ladder.edits) == ("validation is perfect", 1, [])


@each_strategy
def test_it_stops_once_validation_is_perfect(name):
    ladder = Ladder(("filter", "plan"), lambda on: 0.1 + 2 * ("filter" in on))
    strategy, run = search(name, ladder)
    assert (run.reason, ladder.on(strategy.best)) == ("validation is perfect", {"filter"})


@each_strategy
def test_it_stops_when_the_proposer_is_exhausted(name):
    strategy, run = search(name, Ladder((), lambda on: 0.3))
    assert (run.reason, strategy.best) == ("the proposer has no more edits", ())


@each_strategy
def test_a_proposer_that_finds_nothing_is_not_asked_for_ever(name):
    ladder, asked = Ladder((), lambda on: 0.3), []
    ladder.propose = lambda parent: asked.append(parent) or Proposal(None, cost=10.0)
    search(name, ladder)
    assert 3 <= len(asked) <= 25


@each_strategy
def test_endless_useless_edits_end_in_a_stall(name):
    ladder = Ladder(tuple(map(str, range(1000))), lambda on: 0.3, churn=0.0, price=10.0)
    search(name, ladder)
    assert len(ladder.edits) <= 50


def trace(name):
    ladder = Ladder(**LADDERS["small steps"], flaky=0.1, label=lambda case: f"mode {case[-1]}")
    return repr(search(name, ladder)[1].batches)


def test_requests_do_not_depend_on_string_hashes():
    code = "from strategies.test_contract import *; print([trace(n) for n in STRATEGIES])"
    printed = subprocess.check_output(
        [sys.executable, "-c", code],
        env={"PYTHONHASHSEED": "12345", "PYTHONPATH": str(Path(__file__).parents[1])},
        text=True,
    )
    assert printed.strip() == str([trace(name) for name in STRATEGIES])


@each_strategy
def test_the_seed_changes_the_requests(name):
    def first_proposal_and_before(seed):
        ladder = Ladder(**LADDERS["one big edit"])
        strategy = make_strategy(name, train=ladder.train, val=ladder.val, seed=seed)
        return drive(strategy, ladder).batches[:3]

    assert first_proposal_and_before(0) != first_proposal_and_before(1)


@each_strategy
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_results_that_are_pure_noise_break_nothing(name, seed):
    """Any score, endless modes and zero costs; fixed per case, per harness or not at all."""

    def rollout(candidate, case, trial=0):
        rng = random.Random(repr((seed, case, candidate, trial)[: 2 + seed % 3]))
        score = rng.choice([0.0, 1.0, rng.random()])
        mode = None if score == 1 else str(rng.randrange(1 + 20 * (seed % 2)))
        return Result(score, mode, rng.random() * (seed % 4))

    ladder = Ladder(("examples", "filter"), None, seed, (3 + seed, 4), price=seed // 4)
    ladder.rollout = rollout
    strategy, _ = search(name, ladder)
    assert 0 <= strategy.best_score <= 1
    assert set(strategy.best) <= set(range(len(ladder.edits)))
