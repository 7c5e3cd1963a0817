import random
import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

import pytest
from strategies.ladders import LADDERS, Ladder, search
from threadpoolctl import threadpool_info, threadpool_limits

from harness_search.search.strategies import make_strategy
from harness_search.search.strategies.one_thread import on_one_thread
from harness_search.search.strategies.protocol import Proposal, Propose, Result

SCRIPTS = Path(__file__).parents[2] / "scripts"
SEEDS = range(100, 130)


@cache
def searches(name, kind):
    ladders = [Ladder(**LADDERS[kind], seed=seed) for seed in SEEDS]
    return [(ladder, *search(name, ladder, keep_ties=True)) for ladder in ladders]


def proposals(run):
    return [batch[0] for batch in run.batches if isinstance(batch[0], Propose)]


@pytest.mark.parametrize("kind", LADDERS)
def test_a_third_of_paretos_rollouts_gets_within_five_points_of_it(kind):
    theirs = searches("pareto", kind)
    third = fmean(len(run.results) for _, _, run in theirs) / 3
    ours = fmean(
        ladder.accuracy([best for rollouts, best in run.bests if rollouts <= third][-1])
        for ladder, _, run in searches("racing", kind)
    )
    assert ours > fmean(ladder.accuracy(found.best) for ladder, found, _ in theirs) - 0.05


@pytest.mark.parametrize("kind", LADDERS)
def test_a_whole_search_is_short_and_ends_well(kind):
    found = searches("racing", kind)
    assert fmean(len(run.results) for _, _, run in found) <= 120
    assert fmean(ladder.accuracy(strategy.best) for ladder, strategy, _ in found) > 0.78


def kept_of_edits_that_must_gain(seed, cures):
    """Edit 0 cures three cases in four. Edits 1 and 2 must gain, and only `cures` does."""
    cases = [str(number) for number in range(40)]
    hard = set(random.Random(seed).sample(cases, 10))
    strategy = make_strategy("racing", train=cases[:20], val=cases[20:], seed=seed, greedy=True)
    edits = iter(range(3))

    def answer(ask):
        if isinstance(ask, Propose):
            edit = next(edits, None)
            return Proposal(edit, exhausted=edit is None, must_gain=bool(edit))
        passes = 0 in ask.candidate and (ask.case not in hard or cures in ask.candidate)
        return Result(float(passes), None if passes else "wrong")

    steps, answers = strategy.steps(), None
    with pytest.raises(StopIteration):
        while True:
            answers = [answer(ask) for ask in steps.send(answers)]
    return strategy.best


def test_an_edit_that_must_gain_is_kept_only_on_a_gain_that_was_seen():
    assert {kept_of_edits_that_must_gain(seed, cures=None) for seed in SEEDS} == {(0,)}
    assert {kept_of_edits_that_must_gain(seed, cures=2) for seed in SEEDS} == {(0, 2)}


@pytest.mark.parametrize("seed", range(10, 20))
def test_a_search_that_stops_early_holds_no_edit_that_must_gain_and_has_only_tied(seed):
    cases, rng = [str(number) for number in range(40)], random.Random(seed)
    kinds = {case: rng.randrange(4) for case in cases}
    strategy = make_strategy("racing", train=cases[:20], val=cases[20:], seed=seed)
    edits, idle, tried = iter(range(4)), {0, 2}, []

    def answer(ask):
        if isinstance(ask, Propose):
            edit = next(edits, None)
            return Proposal(edit, exhausted=edit is None, must_gain=edit in idle)
        tried.append(set(ask.candidate))
        passes = kinds[ask.case] in {0} | (set(ask.candidate) - idle)
        return Result(float(passes), None if passes else "wrong")

    steps, answers = strategy.steps(), None
    with pytest.raises(StopIteration):
        while True:
            batch, best = steps.send(answers), set(strategy.best)
            assert not any(best - {edit} in tried for edit in best & idle)
            answers = [answer(ask) for ask in batch]


def test_repeats_stop_once_they_are_seen_to_agree():
    for _, _, run in searches("racing", "small steps"):
        assert 0 < sum(request.trial > 0 for request in run.results) <= 11


def test_examples_never_judge_their_own_harness_and_edits_are_still_asked_for():
    for ladder, _, run in searches("racing", "one big edit"):
        with_examples = [one for one in run.results if "examples" in ladder.on(one.candidate)]
        assert {one.case for one in with_examples} <= set(ladder.val)
        assert any("examples" in ladder.on(ask.parent) for ask in proposals(run))


def test_the_proposer_is_told_how_every_earlier_edit_fared():
    ladder, _, run = searches("racing", "one big edit")[0]
    verdicts = dict(proposals(run)[-1].verdicts)
    assert list(verdicts) == list(range(len(ladder.edits)))
    assert verdicts[0].startswith("kept: an estimated +")


@pytest.mark.parametrize("seed", range(3))
def test_an_edit_that_only_adds_cost_is_pruned(seed):
    ladder = Ladder(("padding", "filter"), lambda on: 0.7 * ("filter" in on), seed)
    strategy, run = search("racing", ladder)
    assert any("padding" in ladder.on(best) for _, best in run.bests)
    assert ladder.on(strategy.best) == {"filter"}


class Trimming(Ladder):
    def rollout(self, candidate, case, trial=0):
        result = super().rollout(candidate, case, trial)
        return replace(result, cost=0.01 if "trim" in self.on(candidate) else 1.0)


@pytest.mark.parametrize("seed", range(6))
def test_an_edit_that_saves_cost_stays_and_an_idle_one_beside_it_goes(seed):
    levers = ("filter", "trim", "idle")
    ladder = Trimming(levers, lambda on: 0.7 * ("filter" in on), seed, churn=0)
    strategy, _ = search("racing", ladder, greedy=True)
    assert ladder.on(strategy.best) == {"filter", "trim"}


@pytest.mark.parametrize("seed", range(3))
def test_no_edit_is_asked_for_while_the_harness_has_never_failed(seed):
    ladder = Ladder(("tool", "padding"), lambda on: 1.0 * ("tool" in on), seed, (20, 20), churn=0)
    ladder.price, ladder.label = 5, lambda case: "late" if case[-1] in "135" else "stuck"
    strategy, run = search("racing", ladder, greedy=True)
    assert ladder.on(strategy.best) == {"tool"} and len(proposals(run)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_harm_that_was_hidden_at_first_is_undone(seed):
    ladder = Ladder(
        ("plan", "filter"), lambda on: ("filter" in on) * (0.9 - 0.6 * ("plan" in on)), seed
    )
    strategy, run = search("racing", ladder)
    assert any("plan" in ladder.on(ask.parent) for ask in proposals(run))
    assert ladder.on(strategy.best) == {"filter"}


@pytest.mark.parametrize("label", [lambda case: case, lambda case: None], ids=["unique", "none"])
def test_useless_labels_on_large_splits(label):
    accuracies = []
    for seed in range(3):
        ladder = Ladder(**LADDERS["one big edit"], seed=seed, sizes=(2000, 2000), label=label)
        strategy, run = search("racing", ladder)
        accuracies.append(ladder.accuracy(strategy.best))
        assert len(run.results) < 400
        assert max(map(len, run.batches)) <= 32
    assert fmean(accuracies) > 0.7


def test_it_beats_pareto_at_twice_the_budget_on_the_noisy_simulator():
    simulator = runpy.run_path(str(SCRIPTS / "search_bench" / "landscape.py"))
    driver = runpy.run_path(str(SCRIPTS / "landscape_optimizer.py"))

    def accuracy(name, budget, seed):
        landscape = simulator["Landscape"](simulator["Family"](), seed, budget)
        train, val = driver["splits"](landscape)
        strategy = driver["make_strategy"](name, train=train, val=val, seed=seed)
        return landscape.true_accuracy(driver["drive"](strategy, landscape))

    gaps = [accuracy("racing", 250, seed) - accuracy("pareto", 500, seed) for seed in range(16)]
    assert fmean(gaps) > 0.03


@pytest.mark.parametrize("kind", LADDERS)
def test_the_reported_accuracy_is_near_what_the_best_harness_scored(kind):
    for seed in range(3):
        ladder = Ladder(**LADDERS[kind], seed=seed, sizes=(200, 200))
        strategy, run = search("racing", ladder)
        scores = {
            ask.case: result.score
            for ask, result in run.results.items()
            if ask.candidate == strategy.best
        }
        assert abs(strategy.best_score - fmean(scores.values())) <= 4 / (4 + len(scores))


def test_a_noisy_search_does_not_end_by_taking_rejected_edits_back():
    def rollout(candidate, case, trial=0):
        passes = random.Random(f"{candidate}{case}{trial}").random() < 0.6 * 0.8 ** len(candidate)
        return Result(float(passes), None if passes else "wrong")

    ladder = Ladder(tuple(map(str, range(1000))), None, price=2.0)
    ladder.rollout = rollout
    strategy, run = search("racing", ladder)
    assert run.reason == "accuracy has stopped rising"
    assert len(strategy.best) <= max(len(ask.parent) for ask in proposals(run))


def test_numpy_has_one_thread_while_a_strategy_works_and_its_own_number_between():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def steps():
        yield [threads()]

    search("racing", Ladder((), lambda on: 2.0))  # loads numpy
    with threadpool_limits(2, user_api="blas"):
        held = on_one_thread(steps())
        assert (next(held), threads()) == ([{1}], {2})
