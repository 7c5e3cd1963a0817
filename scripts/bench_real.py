"""racing beside pareto on a real model, with the same proposer.

    uv run python scripts/bench_real.py TASK [TASK ...] [--seeds 3] [--instructions TEXT]

pareto runs until it stops by itself. racing then gets a third of the rollouts that pareto's search
took. Decoding is greedy, so replies are kept in `--replies` and shared between the runs: that saves
hours, and every run still counts all of its rollouts.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import harness_search as hs
from harness_search.api import measurement
from harness_search.common.data import digest
from harness_search.harness.schema import FITTED_PARTS
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import Reply
from harness_search.runs.records import from_json, to_json
from harness_search.runs.results import measure_all


def share_replies(folder):
    folder.mkdir(parents=True, exist_ok=True)
    send = Endpoint.send

    def remembered(endpoint, request):
        file = folder / digest(endpoint.model.name, request)
        if not file.exists():
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as partial_file:
                partial_file.write(to_json(send(endpoint, request)))
            Path(partial_file.name).replace(file)
        return from_json(Reply, file.read_text())

    Endpoint.send = remembered


def measure_best_only(run, subjects, *others):
    """The starting harness's test score is no part of the comparison, and is the slowest."""
    return measure_all(run, dict.fromkeys(subjects, subjects["best"]), *others)


def search(task, model, seed, strategy, max_rollouts=None):
    """Test accuracy, the search's rollouts, and the final test's."""
    searched = 0

    def watch(progress):
        nonlocal searched
        if not progress.activity.startswith("measuring"):
            searched = progress.rollouts

    with tempfile.TemporaryDirectory() as folder:
        settings = {"seed": seed, "strategy": strategy, "max_rollouts": max_rollouts}
        run = hs.optimize(
            task, model=model, workers=1, run_dir=folder, on_progress=watch, **settings
        )
    return run.after, searched, 2 * run.measurements["best"].cases


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--instructions")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--replies", type=Path, default=Path("runs/replies"))
    args = parser.parse_args()
    share_replies(args.replies)
    measurement.measure_all = measure_best_only
    for source in args.tasks:
        task, rows = hs.load_task(source, instructions=args.instructions), []
        task = replace(task, locked=[*task.locked, *FITTED_PARTS])  # they leave little to search
        for seed in range(args.seeds):
            run = partial(search, task, args.model, seed)
            theirs, their_rollouts, test = run("pareto")
            ours, our_rollouts, _ = run("racing", their_rollouts // 3 + test)
            row = {"pareto": theirs, "pareto_rollouts": their_rollouts}
            rows.append(row | {"racing": ours, "racing_rollouts": our_rollouts})
            print(task.name, f"seed {seed}", json.dumps(rows[-1]), flush=True)
        means = {key: round(fmean(row[key] for row in rows), 3) for key in rows[0]}
        print(task.name, "mean", json.dumps(means), flush=True)


if __name__ == "__main__":
    main()
