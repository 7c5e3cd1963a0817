"""What racing owes its driver on any problem, checked on seeded random ones."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from harness_search.search.strategies import make_strategy
from harness_search.search.strategies.protocol import UNGRADED, Proposal, Propose, Result, Searcher

pytestmark = pytest.mark.filterwarnings("error")

KINDS = ("cure", "idle", "harm", "memorise", "ungraded", "examples", "some examples", "none")
LABELS = {
    "cause": lambda case, cause: f"cause {cause}",
    "one": lambda case, cause: "wrong answer",
    "none": lambda case, cause: None,
    "unique": lambda case, cause: case,
    "some": lambda case, cause: f"cause {cause}" if cause % 2 else None,
}


@dataclass
class Faults:
    """A case has one fault or none. An edit is of a random kind, for the first failure shown."""

    seed: int
    kinds: tuple[str, ...] = ("cure",)
    sizes: tuple[int, int] = (20, 20)
    causes: int = 3
    faulty: float = 0.6
    label: Callable[[str, int], str | None] = LABELS["one"]
    flaky: float = 0.0
    ungraded: float = 0.0
    failed_score: float = 0.0
    cost: float = 1.0
    price: float = 10.0
    must_gain: bool = False
    most_edits: int = 6
    edits: list = field(default_factory=list)
    """The kind of each, and the cases that its proposer read."""

    def __post_init__(self):
        self.train = [f"t{i}" for i in range(self.sizes[0])]
        self.val = [f"v{i}" for i in range(self.sizes[1])]
        self._rng = random.Random(self.seed)

    def draw(self, *key):
        return random.Random(repr((self.seed, key))).random()

    def cause(self, case):
        return int(self.draw("cause", case) * self.causes)

    def rollout(self, candidate, case, trial=0):
        fails = self.draw("faulty", case) < self.faulty
        is_broken = self.flaky and self.draw(candidate, case, trial) < self.flaky
        for edit in candidate:
            kind, read = self.edits[edit]
            if kind == "ungraded":
                return UNGRADED
            if kind == "cure" and self.cause(case) == self.cause(read[0]):
                fails = False
            if kind in ("memorise", "harm") and case in read:
                fails = False
            elif kind == "harm" and self.draw(edit, case) < 0.3:
                is_broken = True
        if self.ungraded and self.draw("ungraded", candidate, case) < self.ungraded:
            return UNGRADED
        if fails or is_broken:
            return Result(self.failed_score, self.label(case, self.cause(case)), self.cost)
        return Result(1.0, None, self.cost)

    def examples(self, edit):
        kind, read = self.edits[edit]
        return frozenset({"examples": self.train, "some examples": read}.get(kind, ()))

    def kind(self, read):
        return self._rng.choice(self.kinds)

    def offer(self, ask):
        if len(self.edits) >= self.most_edits:
            return Proposal(None, exhausted=True)
        read = [one.case for one in ask.shown]
        if (kind := self.kind(read)) == "none":
            return Proposal(None, cost=self.price)
        self.edits.append((kind, read))
        edit = len(self.edits) - 1
        return Proposal(edit, self.examples(edit), self.price, must_gain=self.must_gain)


def random_problem(seed):
    pick = random.Random(seed).choice
    problem = Faults(
        seed,
        kinds=tuple(pick(KINDS) for _ in range(3)),
        sizes=pick([(1, 1), (1, 12), (12, 1), (5, 5), (16, 16)]),
        faulty=pick([0.1, 0.6, 0.6, 1]),
        label=pick(list(LABELS.values())),
        flaky=pick([0, 0, 0.15]),
        ungraded=pick([0, 0, 0, 0.3, 0.3, 1]),
        failed_score=pick([0.0, 0.0, 0.5, 0.99]),
        cost=pick([0.0, 1.0]),
        price=pick([0.0, 10.0]),
        must_gain=pick([False, False, True]),
    )
    options = {"width": pick([1, 2, 8, 32, 256]), "greedy": pick([False, True])}
    return problem, options | {"proposes_at_once": pick([False, True])}


def race(problem, **options):
    """Run a search to its end, and check each step."""
    strategy = make_strategy(
        "racing", train=problem.train, val=problem.val, seed=problem.seed, **options
    )
    steps, answers, results, batches = strategy.steps(), None, {}, []
    while True:
        assert len(batches) < 3000, "the search does not end"
        try:
            batch = steps.send(answers)
        except StopIteration as stop:
            batch, reason = None, stop.value
        graded = [r for ask, r in results.items() if ask.candidate == strategy.best and r.is_graded]
        assert graded or not strategy.best, "the best harness never ran"
        assert 0 <= strategy.best_score <= 1 if graded else strategy.best_score is None
        if batch is None:
            return Search(strategy, reason, results, batches)
        assert batch
        batches.append(list(batch))
        answers = []
        for ask in batch:
            if isinstance(ask, Propose):
                assert ask.shown and all(one.case in problem.train for one in ask.shown)
                assert all(results[one].is_graded and results[one].score < 1 for one in ask.shown)
                assert ask.target in (None, results[ask.shown[0]].mode)
                answers.append(problem.offer(ask))
            else:
                assert ask not in results, "a rollout is asked for twice"
                assert not any(ask.case in problem.examples(edit) for edit in ask.candidate)
                results[ask] = problem.rollout(ask.candidate, ask.case, ask.trial)
                answers.append(results[ask])


@dataclass
class Search:
    strategy: Searcher
    reason: str
    results: dict
    batches: list


@pytest.mark.parametrize("seed", range(40))
def test_any_search_ends_and_keeps_to_the_protocol(seed):
    problem, options = random_problem(seed)
    search = race(problem, **options)
    if search.reason == "validation is perfect":
        passed = {ask.case for ask, result in search.results.items() if result.score == 1}
        assert passed >= set(problem.val)


@pytest.mark.parametrize("seed", range(60, 65))
def test_a_replay_makes_the_same_requests(seed):
    first, again = (
        race(problem, **options) for problem, options in map(random_problem, (seed, seed))
    )
    assert (first.batches, first.strategy.best) == (again.batches, again.strategy.best)
