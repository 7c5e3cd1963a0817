"""Compare the `pareto` strategy with gepa's own engine, seed by seed.

    python scripts/search_bench/pareto_parity.py [--seeds 200]

The benchmark runs gepa with no cache of rollouts and no stop on a stall. `same settings` is our
strategy run that way, and should differ from gepa by noise alone. `paper's settings` is what
`--strategy pareto` runs. Each cell is a mean difference in test accuracy and its standard error.
"""

import argparse
import math
import runpy
from pathlib import Path
from statistics import fmean, stdev

from bench import FAMILIES, GEPA_BUDGETS, run_gepa
from landscape import Family, Landscape

from harness_search.search.strategies.pareto import Pareto

DRIVER = runpy.run_path(str(Path(__file__).parents[1] / "landscape_optimizer.py"))
SETTINGS = {"same settings": {"redraw": True, "patience": math.inf}, "paper's settings": {}}


def theirs(family: Family, budget: int, seed: int) -> float:
    landscape = Landscape(family, seed, budget)
    return landscape.true_accuracy(run_gepa(landscape, seed, "pareto"))


def ours(family: Family, budget: int, seed: int, settings: dict) -> float:
    landscape = Landscape(family, seed, budget)
    strategy = Pareto(*DRIVER["splits"](landscape), seed, **settings)
    return landscape.true_accuracy(DRIVER["drive"](strategy, landscape))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = range(parser.parse_args().seeds)
    for name, family in FAMILIES.items():
        for budget in GEPA_BUDGETS:
            reference = [theirs(family, budget, seed) for seed in seeds]
            cells = []
            for label, settings in SETTINGS.items():
                gaps = [ours(family, budget, seed, settings) - reference[seed] for seed in seeds]
                cells.append(f"{label} {fmean(gaps):+.3f} ± {stdev(gaps) / len(gaps) ** 0.5:.3f}")
            print(f"{name:15} {budget:5} gepa {fmean(reference):.3f}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
