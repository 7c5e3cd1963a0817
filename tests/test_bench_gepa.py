"""`scripts/bench_gepa.py`, on a scripted model."""

import importlib
import json
from pathlib import Path

import pytest
from scripted import last, say

from harness_search.harness.difference import operations_between

LABELS = ["card", "loan", "rate"]
SPLITS = ["train"] * 2 + ["val"] * 2 + ["test"]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return importlib.import_module("bench_gepa")


@pytest.fixture
def bench(script, server, in_tmp, capsys):
    cases = [
        {"input": f"{label} in {split} {n}", "expected": label, "split": split}
        for label in LABELS
        for n, split in enumerate(SPLITS)
    ]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    server.model("small", knows_the_labels_of_its_examples)

    def run(edits, words=""):
        Path("pool.yaml").write_text(json.dumps({"start": {}, "edits": edits}))
        model = f"--model small --base-url {server.url}"
        script.main(f"cases.jsonl --pool pool.yaml --memo memo --seeds 1 {model} {words}".split())
        first, *table = capsys.readouterr().out.splitlines()
        return json.loads(first.removeprefix("seed 0")), table

    return run


def knows_the_labels_of_its_examples(request):
    texts, label = [message["content"] for message in request["messages"]], last(request).split()[0]
    return say(label if label in texts and "Refuse" not in texts[0] else "no")


def example(label):
    return [{"op": "set_examples", "keep": True, "examples": [{"input": "Hi", "answer": label}]}]


def test_the_sides_run_apart_and_ours_keeps_to_half(server, bench):
    edits = {label: example(label) for label in LABELS[:2]}
    edits["harm"] = [{"op": "change_rules", "add": ["Refuse."]}]
    theirs, _ = bench(edits, "--sides gepa")
    assert theirs["gepa"] == len(theirs["gepa_edits"]) / 3 > 0
    assert theirs["no_edit"] == theirs["all_edits"] == 0
    searched = [request for request in server.requests if " in test " not in last(request)]
    assert theirs["gepa_found_at"] <= theirs["gepa_rollouts"] == len(searched)

    both, table = bench(edits)
    assert both.items() >= theirs.items()
    assert 0 < both["half_rollouts"] <= theirs["gepa_rollouts"] // 2 < both["end_rollouts"]
    assert (both["end"], sorted(both["end_edits"])) == (2 / 3, LABELS[:2])
    assert table[-1].startswith(f"| Mean | {theirs['gepa']:.1%} | {len(searched)} |")

    server.requests.clear()
    assert bench(edits)[0] == both  # the stored replies change no count
    assert not server.requests


def test_gepa_ends_if_it_finds_no_train_failure(server, bench):
    server.model(
        "small", lambda asked: say(last(asked).split()[0] * ("train" in last(asked)) or "no")
    )
    row, _ = bench({"card": example("card")}, "--sides gepa")
    assert (row["gepa_edits"], row["gepa_rollouts"]) == ([], 12)


def test_each_edit_of_the_pool_adds_to_all_the_others(script):
    pool = script.Pool.load(script.POOL)
    without = {pool.harness(n for n in pool.edits if n != left_out).hash for left_out in pool.edits}
    assert len(without) == len(pool.edits) >= 12
    assert len({tuple(pool.order(seed)) for seed in range(5)}) == 5


def test_each_edit_of_the_pool_means_the_same_when_a_function_makes_it(script):
    pool = script.Pool.load(script.POOL)
    for name, edit in pool.edits.items():
        parent = pool.harness(other for other in pool.edits if other != name)
        assert operations_between(parent, edit.apply(parent)) == edit.operations
