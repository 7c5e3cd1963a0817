import json
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
import shop
from scripted import Server, error, finish

import harness_search as hs
from harness_search.engine.journal import Journal
from harness_search.engine.results import Incomplete

pytestmark = pytest.mark.usefixtures("in_tmp")
WORKERS = 4


def without_ids(request):
    return json.dumps(
        [request["model"], [message.get("content") for message in request["messages"]]]
    )


def search_in_a_process(folder, kill_at=()):
    """Kill it on receiving each of these requests, which is then billed and never answered."""
    command = [sys.executable, "-m", "harness_search.cli", "search", shop.__file__, "--json"]
    command += ["--model", "small", "--meta-model", "meta", "--run-dir", "run", "--budget-usd", "5"]
    command += ["--max-rollouts", "150", "--workers", str(WORKERS)]
    pending = sorted(kill_at)
    with Server() as server:

        def killing(script):
            def reply(request):
                if pending and len(server.requests) >= pending[0] and child.poll() is None:
                    del pending[0]
                    child.kill()
                    child.wait()
                return script(request)

            return reply

        server.model("small", killing(shop.small_model))
        server.model("meta", killing(shop.meta_model))
        folder.mkdir()
        entry = '[{0}]\nname = "{0}"\nbase_url = "{1}"\nprice = [1, 2]\n'
        (folder / "models.toml").write_text(
            "".join(entry.format(n, server.url) for n in server.scripts)
        )
        while True:
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)
            printed, _ = child.communicate()
            if child.returncode >= 0:
                assert child.returncode == 0 and not pending
                return json.loads(printed), server


def test_a_killed_search_ends_as_an_unbroken_one_and_repeats_only_calls_in_flight(in_tmp):
    clean, clean_server = search_in_a_process(in_tmp / "clean")
    kills = random.Random(0).sample(range(1, len(clean_server.requests) - 10), 4)
    killed, server = search_in_a_process(in_tmp / "killed", kills)
    assert clean["improved"] and clean["spent_usd"] == pytest.approx(clean_server.billed_usd)
    assert hs.Harness.load(killed["best"]) == hs.Harness.load(clean["best"])
    for key in ("before", "after", "rollouts", "stop_reason"):
        assert killed[key] == clean[key]
    sent, needed = (Counter(map(without_ids, s.requests)) for s in (server, clean_server))
    assert sent.keys() == needed.keys()
    assert len(kills) <= (sent - needed).total() <= len(kills) * WORKERS
    assert server.billed_usd <= killed["spent_usd"]


def test_repeating_a_finished_search_calls_no_model_and_still_counts_its_cost(server):
    small = server.model("small", shop.small_model)
    first = hs.optimize(shop.task, model=small, run_dir="run", limit=10)
    sent = len(server.requests)
    again = hs.optimize(shop.task, model=small, run_dir="run", limit=10)
    assert len(server.requests) == sent
    assert (again.best, again.rollouts, again.after) == (first.best, first.rollouts, first.after)
    assert again.spent_usd == pytest.approx(server.billed_usd)


def test_a_higher_limit_continues_the_search_where_it_stopped(server):
    models = {
        "model": server.model("small", shop.small_model),
        "meta_model": server.model("meta", shop.meta_model),
    }
    settings = {"limit": 8, "strategy": "pareto", **models}
    stopped = hs.optimize(shop.task, max_rollouts=28, run_dir="run", **settings)
    resumed = hs.optimize(shop.task, max_rollouts=60, run_dir="run", **settings)
    assert stopped.best == hs.Harness() and resumed.best.rules == ("Use find_order.",)
    assert max(Counter(map(without_ids, server.sent_to("small"))).values()) == 1


def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"instructions": "Other."}, "instructions"),
        ({"cases": [*shop.CASES[1:], shop.CASES[0] | {"expected": "x"}]}, "cases"),
        ({"grade": lambda case, outcome: True}, "grader"),
        ({"tools": [find_order, shop.get_weather]}, "tools"),
    ],
)
def test_a_changed_task_is_refused_under_an_old_folder(server, change, named):
    small = server.model("small", shop.small_model)
    hs.evaluate(shop.task, model=small, run_dir="run", limit=2)
    with pytest.raises(hs.BadInput, match=f"other {named};"):
        hs.evaluate(replace(shop.task, **change), model=small, run_dir="run", limit=2)
    with pytest.raises(hs.BadInput, match="other model"):
        hs.evaluate(shop.task, model=replace(small, name="large"), run_dir="run", limit=2)


def test_an_outage_is_not_scored_and_a_resume_pays_only_for_the_rest(server):
    def flaky(request):
        return error(401) if len(server.requests) == 5 else finish("lost")

    settings = {
        "model": server.model("small", flaky),
        "run_dir": "run",
        "split": "all",
        "workers": 1,
    }
    with pytest.raises(hs.Outage):
        hs.evaluate(shop.task, **settings)
    assert hs.evaluate(shop.task, **settings).accuracy == pytest.approx(1 / 3)
    assert len(server.requests) == 61


def test_a_grader_that_fails_on_one_case_leaves_it_out_and_is_asked_again(server):
    broken = {"Where is order A100?"}

    def grade(case, outcome):
        assert case.input not in broken, "no such row"
        return True

    task = replace(shop.task, grade=grade)
    settings = {"model": server.model("small", shop.small_model), "run_dir": "run", "split": "all"}
    with pytest.raises(Incomplete, match="no such row") as stop:
        hs.evaluate(task, **settings)
    assert (stop.value.result.accuracy, stop.value.result.cases) == (1, 59)
    broken.clear()
    assert hs.evaluate(task, **settings).cases == len(server.requests) == 60


def test_two_commands_cannot_share_a_folder(in_tmp):
    with Journal(in_tmp), pytest.raises(hs.BadInput, match="another command"), Journal(in_tmp):
        pass


def test_trials_are_separate_draws(server):
    result = hs.evaluate(
        shop.task, model=server.model("small", shop.small_model), limit=4, trials=3
    )
    assert (result.cases, result.rollouts, len(server.requests)) == (4, 12, 12)
