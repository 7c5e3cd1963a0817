"""The default strategy beside gepa's own engine, on a real model and one pool of edits.

    uv run python scripts/bench_gepa.py banking.csv --memo FOLDER [--sides gepa,ours] [--seeds 5]

- Both searches get the same cases, grader and starting harness. A seed shuffles the pool, and the
  nth proposal of either search is the nth edit, whatever failures it is shown. None comes twice.
- gepa has its defaults and its evaluation cache. It ends once it has judged the last edit, or
  sooner if its choice can no longer change: validation is perfect, or it finds no train failure.
- One counter serves both, the product's: a repeated rollout is free, also in gepa's minibatches,
  which its own cache does not cover. The test is not counted.
- Ours runs twice: under a limit of half of gepa's rollouts, and to its own end.

The model must be greedy. FOLDER keeps its replies, which saves time and changes no count, and
gepa's results, so that the sides can run apart.
"""

import argparse
import json
import random
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from unittest.mock import patch

import gepa
import yaml

import harness_search as hs
from harness_search.api.options import RunOptions
from harness_search.common.data import digest
from harness_search.harness.edit import Edit, apply_all
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import Reply
from harness_search.runs.records import from_json, to_json
from harness_search.runs.run import Job, Subject

POOL = Path(__file__).with_name("bench_gepa_pool.yaml")
IDLE_ITERATIONS = 100
"""gepa asks for no edit while its minibatches pass, and would go on for ever."""
COLUMNS = {
    "gepa": "gepa",
    "gepa_rollouts": "its rollouts",
    "gepa_found_at": "rollouts when it found its best",
    "half": "ours, limited to half",
    "half_rollouts": "its rollouts",
    "end": "ours, to its end",
    "end_rollouts": "its rollouts",
    "no_edit": "no edit",
    "all_edits": "all edits",
}


@dataclass(frozen=True)
class Pool:
    start: hs.Harness
    edits: dict[str, Edit]

    @classmethod
    def load(cls, path):
        data = yaml.safe_load(path.read_text())
        edits = {
            name: Edit(summary=name, failure_class="knowledge", prediction="None", operations=steps)
            for name, steps in data["edits"].items()
        }
        return cls(hs.Harness.model_validate(data["start"]), edits)

    def order(self, seed):
        return random.Random(seed).sample(list(self.edits), len(self.edits))

    def name_of(self, edit):
        """A search gives a function's edits summaries of its own."""
        result = edit.apply(self.start)
        return next((name for name in self.edits if self.harness([name]) == result), edit.summary)

    def harness(self, names):
        return apply_all(self.start, (self.edits[name] for name in names))


def remembered(file, compute):
    """The text in the file, which `compute` gives the first time."""
    if not file.exists():
        text = compute()
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as unfinished:
            unfinished.write(text)
        Path(unfinished.name).replace(file)
    return file.read_text()


def sharing_replies(folder):
    """Below a run's own cache and counter, which therefore see every call."""
    send = Endpoint.send

    def send_once(endpoint, request):
        file = folder / digest(endpoint.model.name, request.as_json, request.settings)
        return from_json(Reply, remembered(file, lambda: to_json(send(endpoint, request))))

    return patch.object(Endpoint, "send", send_once)


@contextmanager
def new_run(options):
    with (
        tempfile.TemporaryDirectory() as folder,
        options.open(options.models({}), {}, folder) as run,
    ):
        yield run


def scores(run, harness, cases):
    subject = Subject(harness)
    return [graded.score for graded in run.measure([Job(subject, case) for case in cases])]


def accuracy_on_test(options, harness):
    with new_run(options) as run:
        return fmean(scores(run, harness, options.select("test")))


class GepaAdapter:
    """A candidate's one component names its edits."""

    def __init__(self, run, pool, seed):
        self.run, self.pool, self.left = run, pool, pool.order(seed)
        self.idle, self.rollouts_at = 0, {}

    def evaluate(self, batch, candidate, capture_traces=False):
        found = scores(self.run, self.pool.harness(candidate["edits"].split()), batch)
        return gepa.EvaluationBatch(found, found, found)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"edits": [{"score": score} for score in eval_batch.scores]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        self.idle = 0
        return {"edits": f"{candidate['edits']} {self.left.pop(0)}"}

    def should_stop(self, state):
        """gepa calls it before each iteration."""
        self.idle += 1
        self.rollouts_at.setdefault(len(state.program_candidates) - 1, self.run.rollouts)
        is_perfect = max(state.program_full_scores_val_set) == 1
        return not self.left or is_perfect or self.idle > IDLE_ITERATIONS


def run_gepa(options, pool, seed):
    with new_run(options) as run:
        adapter = GepaAdapter(run, pool, seed)
        result = gepa.optimize(
            {"edits": ""},
            options.select("train"),
            options.select("val"),
            adapter=adapter,
            cache_evaluation=True,
            stop_callbacks=adapter.should_stop,
            logger=SimpleNamespace(log=lambda message: None),
            seed=seed,
        )
    kept = result.best_candidate["edits"].split()
    return {
        "gepa": accuracy_on_test(options, pool.harness(kept)),
        "gepa_rollouts": run.rollouts,
        "gepa_found_at": adapter.rollouts_at[result.best_idx],
        "gepa_own_count": result.total_metric_calls,
        "gepa_edits": kept,
        "no_edit": accuracy_on_test(options, pool.start),
        "all_edits": accuracy_on_test(options, pool.harness(pool.edits)),
    }


def run_ours(options, pool, seed, name, limit=None):
    searched = 0

    def watch(progress):
        nonlocal searched
        if not progress.activity.startswith("measuring"):
            searched = progress.rollouts

    def propose(brief):
        return edits[brief.number - 1].apply(brief.harness) if brief.number <= len(edits) else None

    edits = [pool.edits[edit] for edit in pool.order(seed)]
    held_for_test = 2 * len(options.select("test"))
    with tempfile.TemporaryDirectory() as folder:
        result = hs.optimize(
            options.task,
            model=options.model,
            base_url=options.base_url,
            workers=options.workers,
            harness=pool.start,
            proposer=propose,
            embedding_model="none",
            seed=seed,
            max_rollouts=None if limit is None else limit + held_for_test,
            run_dir=folder,
            on_progress=watch,
        )
    return {
        name: result.after,
        f"{name}_rollouts": searched,
        f"{name}_edits": [pool.name_of(edit) for edit in result.edits],
    }


def table(rows):
    keys = [key for key in COLUMNS if key in rows[0]]
    mean = {key: fmean(row[key] for row in rows) for key in keys}
    lines = [["Seed", *(COLUMNS[key] for key in keys)], ["---"] * (len(keys) + 1)]
    for name, row in [*enumerate(rows), ("Mean", mean)]:
        cells = (format(row[key], ".0f" if "rollouts" in COLUMNS[key] else ".1%") for key in keys)
        lines.append([str(name), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", type=Path)
    parser.add_argument("--memo", type=Path, required=True, metavar="FOLDER")
    parser.add_argument(
        "--sides",
        choices=["gepa", "gepa,ours"],
        default="gepa,ours",
        help="gepa's side runs only where FOLDER lacks its result",
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--pool", type=Path, default=POOL)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--base-url")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    # One call a rollout, so a reply that is cut off fails.
    task = replace(hs.load_task(args.cases), max_steps=1)
    options = RunOptions(task, model=args.model, base_url=args.base_url, workers=1)
    pool, rows = Pool.load(args.pool), []
    problem = digest(args.model, args.cases.read_text(), yaml.safe_load(args.pool.read_text()))

    def gepa_as_json(seed):
        return json.dumps(run_gepa(options, pool, seed))

    with sharing_replies(args.memo / "replies"):
        for seed in range(args.seeds):
            file = args.memo / f"gepa-{digest(problem, pool.order(seed))[:16]}-{seed}.json"
            row = json.loads(remembered(file, partial(gepa_as_json, seed)))
            if "ours" in args.sides:
                row |= run_ours(options, pool, seed, "half", row["gepa_rollouts"] // 2)
                row |= run_ours(options, pool, seed, "end")
            rows.append(row)
            print(f"seed {seed}", json.dumps(row), flush=True)
    print(table(rows))


if __name__ == "__main__":
    main()
