"""Measure how much budget an optimizer needs to match gepa on simulated problems.

    python bench.py OPTIMIZER.py [--seeds 200] [--families FILE.json]

OPTIMIZER.py defines `optimize(landscape, seed) -> frozenset[int]`. gepa's own
engine runs beside it, with the paper's Pareto sampling and with its greedy
selector. The last line gives:

    vs_pareto, vs_greedy  the budget ratio against each: 3.0 means that the optimizer
                          reaches gepa's test accuracy on a third of the budget
    worst                 the lowest such ratio in any family, at any budget
    gain                  test accuracy above the better gepa at the largest budget
    drop                  the most accuracy lost by raising the budget
"""

from __future__ import annotations

import argparse
import json
import runpy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean

import gepa
import numpy as np
from landscape import Family, Harness, Landscape, OutOfBudget

Optimizer = Callable[[Landscape, int], Harness]

FAMILIES = {
    "paper": Family(),
    "few-modes": Family(modes=4),
    "cheap-proposer": Family(proposal_cost=2, good=0.25, harmful=0.25, overfit=0.2),
    "poor-diagnosis": Family(misdiagnosis=0.5),
}
GEPA_BUDGETS = (400, 800, 1600)  # $20 buys about 400 rollouts in the paper
OUR_BUDGETS = (50, 100, 200, 400, 800, 1600)


class GepaAdapter:
    """Holds a harness in one text component, as the paper holds it in one file."""

    def __init__(self, landscape: Landscape) -> None:
        self.landscape = landscape

    def evaluate(self, batch, candidate, capture_traces=False):
        outcomes = [self.landscape.rollout(decode(candidate), case) for case in batch]
        return gepa.EvaluationBatch(outcomes, [o.score for o in outcomes], outcomes)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"edits": [{"outcome": outcome} for outcome in eval_batch.trajectories]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        try:
            edit = self.landscape.propose([row["outcome"] for row in reflective_dataset["edits"]])
        except OutOfBudget:  # gepa would retry for ever, so end the run at its next rollout
            self.landscape.spent = self.landscape.budget
            return candidate
        return {"edits": f"{candidate['edits']} {edit}"}


class Silent:
    def log(self, message: str) -> None: ...


def decode(candidate: dict[str, str]) -> Harness:
    return frozenset(map(int, candidate["edits"].split()))


def run_gepa(landscape: Landscape, seed: int, selector: str) -> Harness:
    best: Harness = frozenset()

    def remember_best(state) -> bool:
        nonlocal best
        scores = state.program_full_scores_val_set
        best = decode(state.program_candidates[scores.index(max(scores))])
        return False

    with suppress(OutOfBudget):
        gepa.optimize(
            {"edits": ""},
            landscape.train,
            landscape.val,
            adapter=GepaAdapter(landscape),
            candidate_selection_strategy=selector,
            stop_callbacks=remember_best,
            logger=Silent(),
            seed=seed,
        )
    return best


def accuracy(optimizer: Optimizer, family: Family, budget: int, seeds: range) -> float:
    def one(seed: int) -> float:
        landscape = Landscape(family, seed, budget)
        return landscape.true_accuracy(frozenset(optimizer(landscape, seed)))

    return fmean(map(one, seeds))


def budget_to_reach(target: float, curve: list[float]) -> float:
    """Interpolate in log budget. A target that is never reached counts as twice the largest."""
    if target > max(curve):
        return 2.0 * OUR_BUDGETS[-1]
    return float(np.exp(np.interp(target, np.maximum.accumulate(curve), np.log(OUR_BUDGETS))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimizer", type=Path)
    parser.add_argument("--seeds", type=int, default=200, help="fewer is quicker, and noisy")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--families", type=Path, help="JSON: {name: {Family field: value}}")
    args = parser.parse_args()
    optimizer = runpy.run_path(str(args.optimizer))["optimize"]
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    families = FAMILIES
    if args.families:
        families = {k: Family(**v) for k, v in json.loads(args.families.read_text()).items()}

    ratios: dict[str, list[float]] = {"pareto": [], "current_best": []}
    gains, drops = [], []
    for name, family in families.items():
        curve = [accuracy(optimizer, family, budget, seeds) for budget in OUR_BUDGETS]
        print(
            f"{name}\n  {'optimizer':18}",
            *(f"{b}:{a:.3f}" for b, a in zip(OUR_BUDGETS, curve, strict=True)),
        )
        finals = []
        for selector, found in ratios.items():
            cells = []
            for budget in GEPA_BUDGETS:
                theirs = accuracy(partial(run_gepa, selector=selector), family, budget, seeds)
                found.append(budget / budget_to_reach(theirs, curve))
                cells.append(f"{budget}:{theirs:.3f} ({found[-1]:.1f}x)")
            finals.append(theirs)
            print(f"  gepa {selector:13}", *cells, flush=True)
        gains.append(curve[-1] - max(finals))
        drops.append(float((np.maximum.accumulate(curve) - curve).max()))
    print(
        json.dumps(
            {
                "vs_pareto": round(geometric_mean(ratios["pareto"]), 2),
                "vs_greedy": round(geometric_mean(ratios["current_best"]), 2),
                "worst": round(min(min(found) for found in ratios.values()), 2),
                "gain": round(fmean(gains), 3),
                "drop": round(max(drops), 3),
            }
        )
    )


if __name__ == "__main__":
    main()
