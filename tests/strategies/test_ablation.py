"""Leaving edits out keeps those that are needed, in few batches where batches are wide."""

from harness_search.search.strategies.protocol import Result
from harness_search.search.strategies.racing.ablation import Ablation
from harness_search.search.strategies.racing.evidence import Evidence

CASES = [str(number) for number in range(40)]


def ablate(edits, passes, width):
    """The edits that are kept, and the batches that it took."""
    evidence = Evidence(CASES, [], seed=0, greedy=True)
    head = frozenset(evidence.add_edit(number, frozenset()) for number in range(edits))

    def run(tries):
        for ask in tries:
            evidence.add(ask, Result(float(passes(set(ask.candidate), int(ask.case))), None))
        yield from [tries] if tries else []

    cases = range(len(CASES))
    list(run([evidence.request(head, case) for case in cases]))
    steps = Ablation(evidence, run, head, width).fewest_edits(frozenset(), {}, cases)
    batches = 0
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value, batches
        batches += 1


def test_idle_edits_go_and_one_of_two_that_do_the_same():
    fixers = [{0}, {2, 3}, {5}, {6, 7}]
    kept, _ = ablate(9, lambda edits, case: bool(edits & fixers[case % 4]), width=32)
    assert all(kept & either for either in fixers) and len(kept) == len(fixers)


def test_a_wide_batch_proves_several_edits():
    kept, batches = ablate(8, lambda edits, case: case % 8 in edits, width=32)
    assert kept == set(range(8)) and batches <= 6
