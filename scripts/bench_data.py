"""Our default search beside a plain classifier and dspy's optimizers, on files of labels or logs.

    uv run python scripts/bench_data.py FILE [FILE ...] [--methods search,classifier,knn,random]

Every method learns from the train and validation cases, and has the same model and grader. With
`--split val` the test cases are dropped: the validation cases are measured, and a quarter of the
train cases stand in for them. "Learning" never includes the final test or loading the model.
dspy may learn for as long as our search did. A case's seconds are those of one worker; a local
model has two. Results are kept in `--out`, and are not made twice: delete one to make it again.
"""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.linear_model import LogisticRegression

import harness_search as hs
from harness_search.common.data import as_text, digest
from harness_search.models.client import ModelClient
from harness_search.models.content import text_of
from harness_search.models.embeddings import default_embedding_model, embed
from harness_search.models.ledger import DEFAULT_BUDGET_USD, Ledger
from harness_search.models.local.server import REPLICAS
from harness_search.models.model import resolve_model
from harness_search.runs.journal import Journal
from harness_search.runs.run import WORKERS
from harness_search.task.inputs.cases import load_cases
from harness_search.task.labels import called_in, is_closed

METHODS = ("search", "classifier", "knn", "random")
COLUMNS = (
    *("Method", "Cases", "Score", "Ours, same cases", "Tokens a case", "Model decides"),
    *("Learning, s", "Test, s a case", "Note"),
)


@dataclass(frozen=True)
class Data:
    task: hs.Task
    train: list
    val: list
    measured: list
    labels: list

    @classmethod
    def load(cls, file, args):
        task = hs.load_task(file, instructions=args.instructions)
        cases = load_cases(task)
        if args.split == "val":
            cases = without_test(cases)
            task = replace(task, cases=cases)
        answers = [] if cases[0].step_kind else [as_text(case.expected) for case in cases]
        if answers and (task.tools or not is_closed(answers)):
            raise hs.BadInput(f"{file} has neither labels nor logged steps; name a file of those")
        splits = ([case for case in cases if case.split == one] for one in ("train", "val", "test"))
        return cls(task, *(split[: args.limit] for split in splits), sorted(set(answers)))

    @property
    def has_steps(self):
        return not self.labels

    def embed(self, texts):
        return embed(default_embedding_model([case.input for case in self.train]), texts)


def without_test(cases):
    train = [case for case in cases if case.split == "train"]
    held = set(sorted({case.group or case.id for case in train}, key=digest)[::4])
    inner = [replace(c, split="val") if (c.group or c.id) in held else c for c in train]
    return inner + [replace(case, split="test") for case in cases if case.split == "val"]


def search(data, model, folder, args):
    started, test_started = time.monotonic(), []

    def watch(progress):
        if progress.activity.startswith("measuring"):
            test_started.append(time.monotonic())
        if progress.news:
            print(f"  {progress.news}", file=sys.stderr)

    run_dir = tempfile.mkdtemp(prefix="run-", dir=folder)  # a resumed search would seem quick
    run = hs.optimize(data.task, model=model, limit=args.limit, run_dir=run_dir, on_progress=watch)
    whole_s, best = time.monotonic() - started, run.measurements["best"]
    rows = [
        row_of("harness-search", best)
        | {"learning_s": test_started[0] - started}
        | {"note": f"{whole_s:.0f} s with the test of the starting and the best harness"}
    ]
    if run.no_model and run.no_model.measurement:
        rows.append(row_of("harness-search, no model", run.no_model.measurement))
    return rows


def row_of(method, measured):
    return {
        "method": method,
        "scores": dict(measured.scores),
        "tokens": measured.tokens_per_case,
        "model_share": measured.model_share,
        "test_s": measured.seconds_per_case,
    }


def classifier(data):
    """Embeddings of the last two messages, and a logistic regression with a validated penalty."""

    def features(cases):
        if not data.has_steps:
            return data.embed([case.input for case in cases])
        said = [["-", *(text_of(m) for m in c.messages if m["role"] != "system")] for c in cases]
        return np.hstack([data.embed([texts[at] or "-" for texts in said]) for at in (-1, -2)])

    def classes(cases):
        if not data.has_steps:
            return [as_text(case.expected) for case in cases]
        return [" ".join(sorted(called_in(case) or ())) for case in cases]

    def fit(cases, penalty):
        return LogisticRegression(alpha=penalty, max_iter=1000).fit(features(cases), classes(cases))

    def validated(penalty):
        return fit(data.train, penalty).score(features(data.val), classes(data.val))

    started = time.monotonic()
    fitted = fit(data.train + data.val, max((0.001, 0.01, 0.1, 1.0), key=validated))
    learnt = time.monotonic()
    right = fitted.predict(features(data.measured)) == classes(data.measured)
    row = {
        "method": "embeddings and logistic regression",
        "scores": {case.id: float(one) for case, one in zip(data.measured, right, strict=True)},
        "tokens": 0,
        "model_share": 0,
        "learning_s": learnt - started,
        "test_s": (time.monotonic() - learnt) / len(data.measured),
        "note": "the choice of tool only: it writes no arguments" if data.has_steps else "",
    }
    return [row]


def with_dspy(method, data, model, client, args, seconds):
    from dspy_peers import Peer  # slow to import

    ask = partial(client.ask, model, role="model", scope=method)
    workers = REPLICAS if model.is_local else WORKERS
    peer, cases = Peer(data, ask, workers), data.measured[: args.peer_cases]
    started = time.monotonic()
    if method == "knn":
        name, (program, note) = "KNNFewShot", peer.knn(args.k, data.embed)
    else:
        name = "BootstrapFewShotWithRandomSearch"
        program, note = peer.random_search(seconds, args.dspy_val)
    learnt = time.monotonic()
    scores, tokens = peer.measure(program, cases)
    row = {
        "method": f"dspy {name}",
        "scores": scores,
        "tokens": tokens / len(cases),
        "model_share": 1,
        "learning_s": learnt - started,
        "test_s": (time.monotonic() - learnt) / len(cases) * min(workers, len(cases)),
        "note": note,
    }
    return [row]


def bench(file, model, client, args):
    data = Data.load(file, args)
    same = digest(model.identity, data.task.instructions, data.train, data.val, data.measured)
    folder = args.out / f"{Path(file).stem}-{args.split}-{same[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    files = {method: folder / f"{method}.json" for method in METHODS}
    kept = {name: json.loads(one.read_text()) for name, one in files.items() if one.exists()}
    for method in (one for one in METHODS if one in args.methods):
        seconds = args.seconds or ("search" in kept and kept["search"]["rows"][0]["learning_s"])
        settings = {
            "knn": [args.peer_cases, args.k],
            "random": [args.peer_cases, args.dspy_val, seconds],
        }.get(method)
        if method in kept and kept[method]["settings"] == settings:
            continue
        if method == "random" and not seconds:
            raise hs.BadInput("dspy gets our search's time: run `search` first, or give --seconds")
        print(f"{file}: {method}", file=sys.stderr)
        if method != "classifier":
            client.admit(model)  # a local model loads here, outside every method's time
        if method == "search":
            rows = search(data, model, folder, args)
        elif method == "classifier":
            rows = classifier(data)
        else:
            rows = with_dspy(method, data, model, client, args, seconds)
        kept[method] = {"settings": settings, "rows": rows}
        files[method].write_text(json.dumps(kept[method], indent=1))
    ours = kept["search"]["rows"][0]["scores"] if "search" in kept else {}
    print(f"\n{file}: {args.split} split, {model.name}. Kept in {folder}\n")
    lines = [COLUMNS, ["---"] * len(COLUMNS)]
    lines += [cells(row, ours, data) for m in METHODS if m in kept for row in kept[m]["rows"]]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)


def cells(row, ours, data):
    cases = [case for case in data.measured if case.id in row["scores"]]
    return [
        row["method"],
        str(len(cases)),
        mean_text(row["scores"], cases),
        mean_text(ours, cases) if ours.keys() >= row["scores"].keys() else "",
        f"{row['tokens']:,.0f}",
        f"{row['model_share']:.0%}",
        f"{row['learning_s']:.0f}" if "learning_s" in row else "",
        f"{row['test_s']:.2f}",
        row.get("note", ""),
    ]


def mean_text(scores, cases):
    """With each kind of step, where there are both."""
    text, kinds = f"{fmean(scores[c.id] for c in cases):.1%}", {c.step_kind for c in cases}
    if len(kinds) == 1:
        return text
    means = (
        f"{k} {mean_text(scores, [c for c in cases if c.step_kind == k])}" for k in sorted(kinds)
    )
    return f"{text} ({', '.join(means)})"


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE")
    add("--model", default="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    add("--base-url", help="the model's server")
    add("--instructions", help="for every method; by default the file's own")
    add("--split", choices=("val", "test"), default="test", help="the cases to measure")
    add("--limit", type=int, help="use at most this many cases of each split")
    add("--methods", type=lambda text: text.split(","), default=METHODS, help=",".join(METHODS))
    add("--peer-cases", type=int, help="measure dspy on the first so many cases")
    add("--k", type=int, default=8, help="neighbours of KNNFewShot")
    add("--dspy-val", type=int, default=32, help="cases that score each of dspy's candidates")
    add("--seconds", type=float, help="dspy's time to learn, in place of our search's")
    add("--out", type=Path, default=Path("runs/bench-data"))
    args = parser.parse_args(argv)
    if not set(args.methods) <= set(METHODS):
        parser.error(f"choose --methods from {','.join(METHODS)}")
    if any(n is not None and n < 1 for n in (args.limit, args.peer_cases, args.k, args.dspy_val)):
        parser.error("--limit, --peer-cases, --k and --dspy-val must be 1 or more")
    try:
        model = resolve_model(args.model, base_url=args.base_url, folder=Path.cwd())
        with Journal(None) as journal:
            client = ModelClient(Ledger(journal, DEFAULT_BUDGET_USD, allow_unpriced=True))
            for file in args.files:
                bench(file, model, client, args)
    except hs.HarnessSearchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
