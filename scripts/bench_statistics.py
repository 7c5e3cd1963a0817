"""Check by simulation that intervals cover the truth, and that false claims are rare."""

import argparse
import itertools
import sys
from dataclasses import dataclass

import numpy as np

from harness_search.common import statistics
from harness_search.search.strategies import make_strategy
from harness_search.search.strategies.protocol import Proposal, Result, Try

COVERAGE, FALSE_CLAIMS = (0.93, 0.97), 0.05


@dataclass(frozen=True)
class Design:
    groups: int
    size: int = 1
    trials: int = 1
    before: float = 0.5
    after: float = 0.7
    uneven: bool = False

    def __str__(self) -> str:
        shape = f"{self.groups} groups of {self.size}" if self.size > 1 else f"{self.groups} cases"
        shape = shape.replace("of", "of 1 to") if self.uneven else shape
        return f"{shape}, trials {self.trials}, {self.before:.0%} to {self.after:.0%}"

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Both harnesses' scores by group and case. Groups differ in ease and in their gain."""
        before = rng.beta(2 * self.before, 2 * (1 - self.before), (self.groups, 1))
        mended = (self.after - self.before) / (1 - self.before)
        after = before + (1 - before) * (rng.random((self.groups, 1)) < mended)
        first, second = (
            rng.binomial(self.trials, chance, (self.groups, self.size)) / self.trials
            for chance in (before, after)
        )
        return first, second


DESIGNS = [
    Design(30),
    Design(60),
    Design(60, before=0.3, after=0.8),
    Design(60, before=0.85, after=0.9),
    Design(60, trials=3),
    Design(60, trials=3, before=0.85, after=0.9),
    Design(300, trials=3),
    Design(20, size=5),
    Design(20, size=5, trials=3),
    Design(30, size=9, uneven=True),
    Design(8, size=8, trials=3),
]


def coverage(design: Design, repeats: int) -> tuple[float, float]:
    rng, accuracy, gain = np.random.default_rng(0), 0, 0
    for _ in range(repeats):
        before, after = design.draw(rng)
        sizes = rng.integers(1 if design.uneven else design.size, design.size + 1, design.groups)
        scores, gains = (
            [row[:size] for row, size in zip(rows.tolist(), sizes, strict=True)]
            for rows in (after, after - before)
        )
        found = statistics.accuracy(scores)
        accuracy += found.low <= design.after <= found.high
        found = statistics.gain(gains)
        gain += found.low <= design.after - design.before <= found.high
    return accuracy / repeats, gain / repeats


def false_switches(cases: int, fixed: float, repeats: int) -> float:
    """The small model is worse by just the margin, and wins the share `fixed` of cases."""
    margin, rng = statistics.DEFAULT_MARGIN, np.random.default_rng(0)
    chances = [fixed, fixed + margin, 1 - 2 * fixed - margin]
    draws = rng.choice([1.0, -1.0, 0.0], (repeats, cases, 1), p=chances).tolist()
    p_values = (statistics.p_of_non_inferiority(units, margin) for units in draws)
    return sum(p <= statistics.ALPHA for p in p_values) / repeats


def idle_search(strategy: str, seed: int, rollouts: int) -> tuple[bool, bool]:
    """Whether a search keeps an edit, and is called improved, if an edit only redraws the luck."""
    rng, ids = np.random.default_rng(seed), [str(n) for n in range(100)]
    ease = dict(zip(ids, rng.beta(1, 1, len(ids)), strict=True))
    searcher = make_strategy(strategy, train=ids[:20], val=ids[20:40], seed=seed, keep_ties=False)
    results: dict[Try, Result] = {}

    def run(ask: Try) -> Result:
        if ask not in results:
            passed = rng.random() < ease[ask.case]
            results[ask] = Result(float(passed), None if passed else "wrong answer")
        return results[ask]

    steps, edits, answers = searcher.steps(), itertools.count(), None
    try:
        while len(results) < rollouts:
            batch = steps.send(answers)
            answers = [run(ask) if isinstance(ask, Try) else Proposal(next(edits)) for ask in batch]
    except StopIteration:
        pass
    gains = [[run(Try(searcher.best, case)).score - run(Try((), case)).score] for case in ids[40:]]
    improved = statistics.is_improved(statistics.gain(gains), statistics.p_of_gain(gains))
    return bool(searcher.best), improved


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5000, help="for each interval and margin")
    parser.add_argument("--searches", type=int, default=200, help="for each strategy")
    parser.add_argument("--rollouts", type=int, default=150, help="in each search")
    args, met = parser.parse_args(), []
    print(f"{'95% intervals cover':44} accuracy  gain")
    for design in DESIGNS:
        covered = coverage(design, args.repeats)
        met += [COVERAGE[0] <= share <= COVERAGE[1] for share in covered]
        print(f"{design!s:44} {covered[0]:8.1%} {covered[1]:5.1%}")
    print("\nGap called closed, when it is as wide as the margin")
    for cases, fixed in itertools.product((40, 60, 100, 300), (0.0, 0.1)):
        share = false_switches(cases, fixed, args.repeats)
        met.append(share <= FALSE_CLAIMS)
        print(f"{cases} cases, the small model wins {fixed:.0%}: {share:.1%}")
    print("\nSearches over edits that do nothing")
    for strategy in ("racing", "pareto") if args.searches else ():
        searches = [idle_search(strategy, seed, args.rollouts) for seed in range(args.searches)]
        kept, improved = np.mean(searches, axis=0)
        met.append(improved <= FALSE_CLAIMS)
        print(f"{strategy}: {kept:.0%} keep an edit, {improved:.1%} are called improved")
    print(f"\n{sum(met)} of {len(met)} figures meet their target")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
