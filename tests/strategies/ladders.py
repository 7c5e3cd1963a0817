"""Small problems that behave like a real small model with the miner, and a driver for them.

Decoding is greedy, proposals are free and few, and every edit reshuffles the borderline cases.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from harness_search.search.strategies import make_strategy
from harness_search.search.strategies.protocol import Proposal, Propose, Result


def one_big_edit(on):
    shots = 0.45 if "few examples" in on else 0.65 * ("examples" in on)  # the later one overrides
    return 0.1 + shots + 0.05 * ("filter" in on) + 0.12 * ("choices" in on) - 0.2 * ("plan" in on)


def stepping_stones(start):
    def skill(on):
        ready = {"filter", "choices"} <= on
        gate = (0.12 if ready else -0.15) * ("gate" in on)
        return start + (0.8 - start) * (ready and "examples" in on) + gate

    return skill


def small_steps(on):
    steps = {"filter": 0.2, "plan": -0.1, "choices": 0.15, "examples": 0.25, "gate": 0.1}
    return 0.2 + sum(steps.get(lever, 0) for lever in sorted(on))


@dataclass
class Ladder:
    levers: tuple[str, ...]
    skill: Callable[[frozenset[str]], float]
    """About the accuracy of a harness with these levers."""
    seed: int = 0
    sizes: tuple[int, int] = (22, 22)
    partial: bool = False
    churn: float = 0.05
    flaky: float = 0.0
    label: Callable[[str], str | None] = lambda case: "wrong answer"
    price: float = 0.0
    edits: list[str] = field(default_factory=list)
    offered: set = field(default_factory=set)

    def __post_init__(self):
        self.train = [f"t{i}" for i in range(self.sizes[0])]
        self.val = [f"v{i}" for i in range(self.sizes[1])]

    def on(self, candidate):
        return frozenset(self.edits[edit] for edit in candidate)

    def rollout(self, candidate, case, trial=0):
        on = self.on(candidate)
        cost = 1.0 + ("examples" in on) + ("padding" in on)
        if "examples" in on and case in self.train:
            return Result(1.0, None, cost)
        acting = sorted(on - {"padding"})
        wobble = self.churn * random.Random(f"{self.seed}{case}{acting}").gauss()
        short = random.Random(f"{self.seed}{case}").random() - self.skill(on) * (1 + wobble)
        if random.Random(f"{self.seed}{case}{candidate}{trial}").random() < self.flaky:
            short = 1.0
        if short < 0:
            return Result(1.0, None, cost)
        if self.partial:
            return Result(0.5, "right", cost) if short < 0.3 else Result(0.0, "looked up", cost)
        return Result(0.0, self.label(case), cost)

    def propose(self, parent):
        on = self.on(parent)
        left = [x for x in self.levers if x not in on and (on, x) not in self.offered]
        if not left:
            return Proposal(None, exhausted=True)
        lever = min(left, key=self.edits.count)
        self.offered.add((on, lever))
        self.edits.append(lever)
        return Proposal(
            len(self.edits) - 1, frozenset(self.train if lever == "examples" else ()), self.price
        )

    def accuracy(self, candidate):
        return sum(self.rollout(candidate, f"test{i}").score for i in range(200)) / 200


LADDERS = {
    "one big edit": {
        "levers": ("examples", "choices", "plan", "filter", "padding", "few examples"),
        "skill": one_big_edit,
    },
    "stones from zero": {
        "levers": ("filter", "gate", "choices", "examples", "padding"),
        "skill": stepping_stones(0.0),
    },
    "stones from a quarter": {
        "levers": ("filter", "gate", "choices", "examples", "padding"),
        "skill": stepping_stones(0.25),
    },
    "small steps": {
        "levers": ("filter", "plan", "choices", "padding", "examples", "gate"),
        "skill": small_steps,
    },
    "partial credit": {
        "levers": ("filter", "plan", "choices", "padding", "examples", "gate"),
        "skill": small_steps,
        "partial": True,
    },
}


@dataclass
class Run:
    reason: str = ""
    results: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)
    bests: list = field(default_factory=list)
    """Before each batch and at the end: the rollouts so far, and the best harness."""


def drive(strategy, ladder):
    """Run a search to its end, and hold it to the protocol."""
    run, steps, answers = Run(), strategy.steps(), None

    def answer(request):
        if not isinstance(request, Propose):
            assert list(request.candidate) == sorted(set(request.candidate))
            run.results[request] = ladder.rollout(request.candidate, request.case, request.trial)
            return run.results[request]
        assert all(shown.case in ladder.train for shown in request.shown)
        failed = [run.results[shown] for shown in request.shown if run.results[shown].score < 1]
        assert any(request.target in (None, result.mode) for result in failed)
        return ladder.propose(request.parent)

    while not run.reason:
        assert len(run.batches) < 5000, "the search does not end"
        try:
            batch = steps.send(answers)
        except StopIteration as stop:
            batch, run.reason = None, stop.value
        run.bests.append((len(run.results), strategy.best))
        if batch is not None:
            assert batch
            run.batches.append(list(batch))
            answers = [answer(request) for request in batch]
    return run


def search(name, ladder, **options):
    strategy = make_strategy(name, train=ladder.train, val=ladder.val, seed=ladder.seed, **options)
    return strategy, drive(strategy, ladder)
