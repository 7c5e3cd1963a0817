from strategies.ladders import LADDERS, Ladder, search

from harness_search.search.strategies.protocol import Propose


def test_it_follows_the_papers_steps():
    ladder = Ladder(("filter",), lambda on: 2.0 * ("filter" in on))
    _, run = search("pareto", ladder)
    start, parent, [ask], child, validation = run.batches
    assert [one.case for one in start] == [one.case for one in validation] == ladder.val
    assert isinstance(ask, Propose)
    assert list(ask.shown) == parent
    assert [(one.candidate, one.case) for one in child] == [((0,), one.case) for one in parent]
    assert len(parent) == 3


def test_stepping_stones_are_crossed_only_by_keeping_ties():
    def accuracy(keep_ties):
        ladder = Ladder(**LADDERS["stones from zero"])
        return ladder.accuracy(search("pareto", ladder, keep_ties=keep_ties)[0].best)

    assert accuracy(False) == 0
    assert accuracy(True) > 0.7


def test_it_gives_up_after_25_iterations_without_improvement():
    ladder = Ladder(tuple(map(str, range(99))), lambda on: 0.0)
    _, run = search("pareto", ladder)
    assert (run.reason, len(ladder.edits)) == ("no improvement in 25 iterations", 25)
