"""`scripts/bench_data.py`, on a scripted model."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from scripted import by_words, last, say

TOPICS = {"card": "my card is lost", "loan": "I want to borrow money"}
SPLITS = ["train"] * 4 + ["val"] * 2 + ["test"] * 2


@pytest.fixture
def bench(server, in_tmp, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    script = importlib.import_module("bench_data")
    monkeypatch.setattr(script, "embed", lambda _, texts: np.array([by_words(t) for t in texts]))

    def run(cases, words):
        Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        script.main(f"cases.jsonl --model small --base-url {server.url} {words}".split())
        rows = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines()]
        return {row[0]: row[1:] for row in rows if len(row) > 1}

    return run


def labelled():
    return [
        {"input": f"{text} in {split} {n}", "expected": label, "split": split}
        for label, text in TOPICS.items()
        for n, split in enumerate(SPLITS)
    ]


def topic(request):
    label = "card" if "card is" in last(request) else "loan"
    return say(json.dumps({"answer": label}) if "response_format" in request else label)


def test_methods_run_apart_on_the_same_cases_and_are_not_repeated(server, bench):
    server.model("small", topic)
    first = bench(labelled(), "--methods search,classifier")
    assert first["embeddings and logistic regression"][:3] == ["4", "100.0%", "100.0%"]
    server.requests.clear()
    rows = bench(labelled(), "--peer-cases 3 --k 2 --methods search,knn")
    assert rows["harness-search"] == first["harness-search"]
    assert rows["dspy KNNFewShot"][:3] == ["3", "100.0%", "100.0%"]
    assert [len(request["messages"]) for request in server.requests] == [1 + 2 * 2 + 1] * 3
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["answer"]["enum"] == ["card", "loan"]


def test_the_random_search_is_cut_off_and_never_sees_a_test_case(server, bench):
    server.model("small", topic)
    rows = bench(labelled(), "--methods random --seconds 0.3 --split val")
    cases, score, *_, learning_s, _, _ = rows["dspy BootstrapFewShotWithRandomSearch"]
    assert (cases, score) == ("4", "100.0%") and float(learning_s) <= 5
    assert "in test" not in json.dumps(server.requests)
    assert not any("in val" in json.dumps(one["messages"][:-1]) for one in server.requests)


def test_calls_are_held_to_the_tools_schemas_and_graded_with_their_arguments(server, bench):
    def log(number, split):
        arguments = {"order": number} | ({"fast": True} if number == 0 else {})
        function = {"name": "find", "arguments": json.dumps(arguments)}
        made = {"id": "a", "type": "function", "function": function}
        request = {"role": "user", "content": f"Where is order {number}"}
        return {"messages": [request, {"role": "assistant", "tool_calls": [made]}], "split": split}

    answer = {"calls": [{"name": "find", "arguments": {"order": 7}}]}
    server.model("small", lambda _: say(json.dumps({"answer": answer})))
    rows = bench([log(*one) for one in enumerate(SPLITS)], "--methods knn")
    assert rows["dspy KNNFewShot"][:2] == ["2", "50.0%"]
    schema = json.dumps(server.requests[0]["response_format"])
    assert '"fast": {"type": "boolean"}' in schema and '"required": ["order"]' in schema
