import os
import pickle
import runpy
import secrets
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace

import pytest
import shop
import wide_search
from scripted import Raw, Server, say

import harness_search as hs
from harness_search.runs.journal import Journal
from harness_search.runs.ray.task_bundle import TaskBundle
from harness_search.runs.sent_requests import read_requests
from harness_search.search.driver import COST_PROBES
from harness_search.task.inputs.cases import load_cases

pytestmark = pytest.mark.usefixtures("in_tmp")
KEY = "SHOP_NODE"
MAX_TOKENS = 256


@pytest.fixture
def cluster(monkeypatch):
    """Two nodes of one CPU. Each has its name as its key, so the server sees who is calling."""
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # short, as it holds sockets
        environment = {
            # Binds to loopback. Otherwise Ray finds its address by a route to a public server.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # as the product sets before it imports Ray
            "RAY_worker_niceness": "0",  # on a busy machine a niced worker never gets to start
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": folder,
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        import ray
        from ray._private import node, ray_constants
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its settings"
        # That process asks the clouds' metadata services where it is, even with the dashboard
        # and usage statistics off.
        monkeypatch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
        options = {
            "node_ip_address": "127.0.0.1",
            "resources": {"TPU": 0},  # looking for one can also ask a metadata service
            "include_dashboard": False,
            "include_log_monitor": False,
            "no_monitor": True,
        }
        config = {
            "enable_metrics_collection": False,
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 500,
        }
        nodes = Cluster()
        try:
            monkeypatch.setenv(KEY, "head")
            nodes.add_node(**options, _system_config=config)
            monkeypatch.setenv(KEY, "second")
            nodes.add_node(**options)
            monkeypatch.setenv(KEY, "driver")
            monkeypatch.setenv("RAY_ADDRESS", nodes.address)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


def callers(server):
    return {request["_key"].removeprefix("Bearer ") for request in server.sent_to("small")}


def small(server, script=shop.small_model, *, nodes=2):
    """Its replies after the first few wait until all nodes have called, so none misses the run."""
    all_called = threading.Event()

    def reply(request):
        if len(callers(server)) == nodes:
            all_called.set()
        if len(server.requests) > COST_PROBES:  # a search's first batch may all go to one node
            all_called.wait(120)
        return script(request)

    return server.model("small", reply, api_key_env=KEY, settings={"max_tokens": MAX_TOKENS})


def search(task, server, model, executor):
    meta = server.model("meta", shop.meta_model)
    limits = {"limit": 12, "max_rollouts": 90, "workers": 4}
    run = hs.optimize(
        task,
        model=model,
        proposer="meta",
        meta_model=meta,
        strategy="pareto",
        executor=executor,
        **limits,
    )
    scores = {name: one.scores for name, one in run.measurements.items()}
    with Journal.reading(run.run_dir) as journal:
        sent = {key: read_requests(journal, key) for key in journal.all_graded()}
    assert all(sent.values())
    return (run.best, run.rollouts, run.stop_reason, scores, sent), run


@pytest.mark.ray
def test_a_search_on_two_nodes_ends_as_a_local_one_even_if_a_node_is_killed(cluster):
    with Server() as here:
        expected, local = search(shop.__file__, here, small(here, nodes=1), "local")
    assert local.after > local.before and callers(here) == {"driver"}

    with Server() as server:
        found, run = search(shop.__file__, server, small(server), "ray")
    assert found == expected and callers(server) == {"head", "second"}
    assert len(server.requests) == len(here.requests)
    assert run.spent_usd == pytest.approx(server.billed_usd) == local.spent_usd

    with Server() as server, pytest.raises(hs.BudgetExhausted) as stop:
        limits = {"budget_usd": 0.008, "workers": 4, "split": "all"}
        hs.evaluate(shop.__file__, model=small(server), executor="ray", **limits)
    assert callers(server) == {"head", "second"} and 0.005 < server.billed_usd <= 0.008
    assert stop.value.spent_usd == pytest.approx(server.billed_usd)

    lost, over = [], threading.Event()

    def fatal_halfway(request):
        is_late = len(server.requests) > len(here.requests) / 2
        is_midway = request["messages"][-1]["role"] == "tool"  # its first step is asked again
        if request["_key"].endswith("second") and (lost or (is_late and is_midway)):
            with server.lock:
                lost.append(request)
                first = len(lost) == 1
            if first:
                cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
            over.wait(120)
            return Raw(None)
        return shop.small_model(request)

    in_main = runpy.run_path(shop.__file__, run_name="__main__")["task"]
    with Server() as server:
        found, run = search(in_main, server, small(server, fatal_halfway), "ray")
        over.set()
    assert found == expected and lost
    assert len(server.requests) == len(here.requests) + len(lost)
    assert server.billed_usd == pytest.approx(local.spent_usd)
    assert run.spent_usd - server.billed_usd > len(lost) * MAX_TOKENS * 2 / 1e6


@pytest.mark.ray
@pytest.mark.usefixtures("cluster")
def test_a_wide_search_fills_its_workers_and_ends_as_a_local_one():
    with Server() as here:
        expected = wide_search.search(here)
    together = threading.Barrier(wide_search.WORKERS - COST_PROBES, timeout=120)

    def first_batch_meets(request):
        if COST_PROBES < len(server.requests) <= wide_search.WORKERS:
            together.wait()
        return wide_search.small(request)

    with Server() as server:
        model = server.model("small", first_batch_meets, api_key_env=KEY)
        assert wide_search.search(server, model=model, executor="ray") == expected
    assert callers(server) == {"head", "second"} and not together.broken
    assert server.billed_usd == pytest.approx(here.billed_usd)


@pytest.mark.ray
def test_a_worker_fits_the_bank_that_it_is_sent(cluster, server):
    steps = [{"messages": [{"role": "user", "content": "Where is it?"}], "answer": "on its way"}]
    harness = hs.Harness(bank={"steps": steps}, similar={})
    model = server.model("small", shop.small_model)
    hs.evaluate(shop.__file__, harness, model=model, executor="ray", limit=2, workers=1)
    assert server.requests and all("on its way" in str(request) for request in server.requests)


@pytest.mark.ray
def test_a_worker_runs_the_agent_that_was_asked_for(cluster, server):
    def grade(case, outcome):
        return os.environ[KEY] != "driver" and "openhands.sdk" in sys.modules

    task = replace(hs.load_task(shop.__file__, agent="openhands"), grade=grade)
    model = server.model("small", shop.small_model)
    assert hs.evaluate(task, model=model, executor="ray", limit=2, workers=1).accuracy == 1


def test_without_ray_the_error_says_how_to_install_it(server, monkeypatch, in_tmp):
    monkeypatch.setattr("harness_search.common.extras.find_spec", lambda name: None)
    model = server.model("small", shop.small_model)
    with pytest.raises(hs.BadInput, match=r"pip install 'harness-search\[ray\]'"):
        hs.evaluate(shop.task, model=model, executor="ray")
    with pytest.raises(hs.BadInput, match="choose from local, ray"):
        hs.evaluate(shop.task, model=model, executor="slurm")
    assert not any(in_tmp.iterdir())


CALL_THERE = """
import pickle, sys
from harness_search.task.session import Session
bundle, case = pickle.load(sys.stdin.buffer)
with Session(bundle.open(), case) as session:
    call = session.call("note", {})
    print(call.error or call.text)
"""
BY_PATH = """
import threading
import harness_search as hs

lock, seen = threading.Lock(), ["start"]

def history() -> str:
    return " ".join(seen)

def task(word="default"):
    def note() -> str:
        with lock:
            seen.append(word)
        return history()

    server = hs.MCP(server=hs.MCP.build_server("notes", [note]))
    return hs.Task("Help.", [{"input": "a", "expected": "b"}], [server])
"""


@pytest.fixture
def by_path(in_tmp):
    (in_tmp / "notes.py").write_text(BY_PATH)
    return hs.load_task(in_tmp / "notes.py", word="chosen")


def test_a_task_arrives_with_its_options_its_shared_state_and_a_server_in_use(by_path):
    assert list(by_path.specs) == ["note"]
    sent = pickle.dumps((TaskBundle.of(by_path), load_cases(by_path)[0]))
    done = subprocess.run([sys.executable, "-c", CALL_THERE], input=sent, capture_output=True)
    assert done.stdout.decode().strip() == "start chosen", done.stderr.decode()


def test_a_stale_file_and_what_cannot_be_sent_are_named(by_path, in_tmp):
    bundle, lock = TaskBundle.of(by_path), threading.Lock()
    (in_tmp / "notes.py").write_text(BY_PATH + "# changed")
    with pytest.raises(hs.BadInput, match=r"notes\.py is missing or differs"):
        bundle.open()
    with pytest.raises(hs.BadInput, match=r"cannot send notes .*lock"):
        TaskBundle.of(replace(by_path, grade=lambda case, outcome: lock.locked()))


@pytest.mark.ray
@pytest.mark.usefixtures("cluster")
def test_logs_conversations_and_programs_run_on_a_cluster(server, in_tmp):
    model = server.model("small", lambda _: say("yes"), api_key_env=KEY)
    frontier = server.model("frontier", lambda _: say("VERDICT: PASS"))
    made = {"id": "a", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Is it there?"},
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "a", "content": "found"},
        {"role": "assistant", "content": "It is."},
    ]
    keywords = {"model": model, "executor": "ray", "workers": 1, "split": "all"}
    steps = hs.evaluate(hs.Task("", [{"messages": messages}]), judge=frontier, **keywords)
    assert steps.by_kind == {"call": 0, "text": 1}

    user = hs.SimulatedUser(server.model("user", lambda _: say("Sure?")))
    talk = hs.Task("Agree.", [{"input": "Hi", "scenario": "Ask."}], user=user, max_turns=2)
    teacher = server.model("teacher", lambda _: say("yes"))
    assert hs.evaluate(talk, teacher=teacher, **keywords).accuracy == 1

    (in_tmp / "agent.py").write_text(
        "import json, os, urllib.request as u\n"
        "body = json.dumps({'model': 'm', 'messages': [{'role': 'user', 'content': input()}]})\n"
        "key = {'Authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']}\n"
        "url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'\n"
        "reply = json.load(u.urlopen(u.Request(url, body.encode(), key)))\n"
        "print(reply['choices'][0]['message']['content'])\n"
    )
    cases = [{"input": "Hi", "expected": "yes"}]
    program = hs.Task("", cases, agent=[sys.executable, "agent.py"], folder=in_tmp)
    assert hs.evaluate(program, **keywords).accuracy == 1
    assert "driver" not in callers(server)
