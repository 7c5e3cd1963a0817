"""However a search is broken off, it ends as an unbroken one does."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import cache

import pytest
import shop
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Raw, Server, error
from search_process import WORKERS, Search, without_ids

import harness_search as hs
from harness_search.search.strategies import STRATEGIES

TIMEOUT_S = 0.4
FAULTS = {
    "429": lambda: error(429, Retry_After="0"),
    "500": lambda: error(500),
    "reset": lambda: Raw(None),
    "time-out": lambda: time.sleep(TIMEOUT_S + 1) or Raw(None),
    "broken JSON": lambda: Raw(200, '{"choices": [{"mess'),
}
# An MCP server with no tools, which outlives its input if it finds a file to note its pid in.
LINGERING = """
import json, os, sys, time
if lingers := os.path.exists(sys.argv[1]):
    print(os.getpid(), file=open(sys.argv[1], "a"), flush=True)
for asked in map(json.loads, sys.stdin):
    hello = {"protocolVersion": "2025-03-26", "serverInfo": {"name": "s", "version": "1"}}
    result = hello | {"capabilities": {}, "tools": []}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
time.sleep(120 * lingers)
"""


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    with Search(tmp_path_factory.mktemp("chaos") / "clean") as search:
        assert search.run() == 0
    assert search.result["improved"]
    assert search.result["spent_usd"] == pytest.approx(search.server.billed_usd)
    return search


def repeated_calls(search, clean):
    """Finish the search, compare it with the clean one, and count what it sent again."""
    assert search.run() == 0
    assert hs.Harness.load(search.result["best"]) == hs.Harness.load(clean.result["best"])
    for key in ("before", "after", "improved", "edits", "rollouts", "stop_reason"):
        assert search.result[key] == clean.result[key]
    assert search.server.billed_usd <= search.result["spent_usd"] + 1e-9
    sent, needed = (Counter(map(without_ids, s.server.requests)) for s in (search, clean))
    assert sent.keys() == needed.keys()
    return (sent - needed).total()


def kill(search, clean, times):
    for stop_at in sorted(random.Random(0).sample(range(1, len(clean.server.requests)), times)):
        assert search.run(stop_at=stop_at) == -signal.SIGKILL


def test_a_killed_search_repeats_only_the_calls_in_flight(clean, tmp_path):
    with Search(tmp_path / "killed") as search:
        kill(search, clean, 4)
        assert 4 <= repeated_calls(search, clean) <= 4 * WORKERS


def test_ten_kills_and_a_fifth_of_calls_failing_change_nothing(clean, tmp_path):
    attempts, injected = Counter(), Counter()

    def fault(request):
        attempts[key := without_ids(request)] += 1
        rng = random.Random(f"{key}{attempts[key]}")  # so that threads do not change the draw
        if rng.random() >= 0.2:
            return None
        injected[name := rng.choice(list(FAULTS))] += 1
        return FAULTS[name]()

    with Search(tmp_path / "chaos", fault=fault, timeout_s=TIMEOUT_S) as search:
        kill(search, clean, 10)
        repeated_calls(search, clean)
    assert injected.keys() == FAULTS.keys() and 0.12 < injected.total() / attempts.total() < 0.28


@pytest.mark.parametrize(
    ("mishap", "status", "told"),
    [
        ({"stop_at": 30, "by": signal.SIGINT}, 130, "interrupted"),
        ({"max_file_bytes": 600_000}, 1, "the disk has room"),
    ],
    ids=["Ctrl-C", "full disk"],
)
def test_a_mishap_loses_nothing_and_leaves_no_process(clean, tmp_path, mishap, status, told):
    pids, task = tmp_path / "pids", tmp_path / "task.py"
    pids.touch()
    server = [sys.executable, "-c", LINGERING, str(pids)]
    task.write_text(
        "import dataclasses, shop, harness_search as hs\n"
        f"task = dataclasses.replace(shop.task, tools=[*shop.task.tools, hs.MCP({server!r})])"
    )
    with Search(tmp_path / "stopped", task) as search:
        assert search.run(**mishap) == status
        assert told in search.result["error"] and "--run-dir run" in search.result["error"]
        assert "Traceback" not in (search.folder / "err").read_text()
        assert 0 < len(search.server.requests) < len(clean.server.requests)
        listing = ["ps", "-o", "stat=", "-p", ",".join(pids.read_text().split())]
        states = subprocess.run(listing, capture_output=True, text=True).stdout.split()
        assert pids.read_text() and all(state.startswith("Z") for state in states)
        pids.unlink()  # waiting for a server to end takes seconds
        assert repeated_calls(search, clean) <= WORKERS


@cache
def outcome_after(stops, strategy):
    """A bad key stops the search at each of these requests, and it is resumed."""
    with Server() as server, tempfile.TemporaryDirectory() as folder:

        def stopping(script):
            return lambda request: error(401) if len(server.requests) in stops else script(request)

        options = {"limit": 4, "max_rollouts": 30, "workers": 1, "strategy": strategy}
        options["model"] = server.model("small", stopping(shop.small_model))
        options["proposer"] = "meta"
        options["meta_model"] = server.model("meta", stopping(shop.meta_model))
        for _ in range(len(stops) + 1):
            with suppress(hs.Outage):
                run = hs.optimize(shop.task, run_dir=folder, **options)
                return run.best, run.after, run.rollouts, round(server.billed_usd, 9)
    raise AssertionError("the search never ended")


@settings(max_examples=5)
@given(st.frozensets(st.integers(1, 30), min_size=1, max_size=4), st.sampled_from(STRATEGIES))
def test_the_journal_replays_to_the_same_end_wherever_a_search_stopped(stops, strategy):
    assert outcome_after(stops, strategy) == outcome_after((), strategy)
