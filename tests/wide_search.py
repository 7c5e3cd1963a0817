"""The eight faults of `scripts/bench_width.py`, without its delays."""

import runpy
from pathlib import Path

import harness_search as hs

_bench = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "bench_width.py"))
FAULTS, WORKERS = 8, 32
task = _bench["task_with"](FAULTS, has_labels=False)
small, meta = _bench["small_model"](0, has_labels=False), _bench["meta_model"](0)


def search(server, model=None, meta_model=None, **options):
    """What must not depend on timing, or on where the rollouts run."""
    run = hs.optimize(
        task,
        model=model or server.model("small", small),
        meta_model=meta_model or server.model("meta", meta),
        **{"proposer": "meta", "workers": WORKERS} | options,
    )
    return {"best": run.best, "accuracy": run.after, "rollouts": run.rollouts}
