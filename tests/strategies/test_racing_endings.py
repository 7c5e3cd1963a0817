"""What racing does before it gives up."""

from itertools import count

import pytest
from strategies.test_racing_properties import LABELS, Faults, race

from harness_search.search.strategies.protocol import Proposal
from harness_search.search.strategies.racing.evidence import MOST_UNGRADED
from harness_search.search.strategies.racing.strategy import FEWEST_CASES, PATIENCE


@pytest.mark.parametrize("seed", [66, 130])
def test_a_cure_that_ran_beside_a_harmful_edit_is_taken_back(seed):
    problem = Faults(seed, ("cure", "harm"), causes=6, label=LABELS["cause"], most_edits=8)
    best = race(problem, greedy=True).strategy.best
    cures = {edit: read[0] for edit, (kind, read) in enumerate(problem.edits) if kind == "cure"}
    assert all(problem.rollout(best, case).score for case in cures.values())


def test_a_left_out_edit_runs_on_other_cases_in_place_of_its_examples():
    search = race(Faults(5, ("some examples",), most_edits=3), greedy=True)
    for edit in range(3):
        assert sum(ask.candidate == (edit,) for ask in search.results) >= FEWEST_CASES


def test_an_edit_under_which_nothing_is_graded_is_not_tried_again():
    search = race(Faults(0, ("ungraded",), most_edits=1), greedy=True)
    assert sum(bool(ask.candidate) for ask in search.results) == MOST_UNGRADED


def test_a_proposer_that_takes_over_has_the_whole_patience():
    problem = Faults(0, ("idle",), most_edits=100)
    offer, numbers = problem.offer, count()
    problem.offer = lambda ask: (
        Proposal(None, ends_ties=True) if next(numbers) == 10 else offer(ask)
    )
    assert race(problem, greedy=True).reason == "accuracy has stopped rising"
    assert len(problem.edits) == 10 + PATIENCE
