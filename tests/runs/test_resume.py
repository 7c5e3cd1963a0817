import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
import shop
from scripted import error, finish
from search_process import without_ids

import harness_search as hs
from harness_search.runs.fingerprint import fingerprint
from harness_search.runs.journal import Journal
from harness_search.runs.results import Incomplete

pytestmark = pytest.mark.usefixtures("in_tmp")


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
        "proposer": "meta",
        "meta_model": server.model("meta", shop.meta_model),
    }
    settings = {"limit": 8, "strategy": "pareto", **models}
    stopped = hs.optimize(shop.task, max_rollouts=28, run_dir="run", **settings)
    resumed = hs.optimize(shop.task, max_rollouts=60, run_dir="run", **settings)
    assert stopped.best == hs.Harness() and resumed.best.rules == ("Use find_order.",)
    assert max(Counter(map(without_ids, server.sent_to("small"))).values()) == 1


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"instructions": "Other."}, "instructions"),
        ({"cases": [*shop.CASES[1:], shop.CASES[0] | {"expected": "x"}]}, "cases"),
    ],
)
def test_a_changed_task_is_refused_under_an_old_folder(server, change, named):
    small = server.model("small", shop.small_model)
    hs.evaluate(shop.task, model=small, run_dir="run", limit=2)
    with pytest.raises(hs.BadInput, match=f"other {named};"):
        hs.evaluate(replace(shop.task, **change), model=small, run_dir="run", limit=2)
    with pytest.raises(hs.BadInput, match="other model"):
        hs.evaluate(shop.task, model=replace(small, name="large"), run_dir="run", limit=2)


def test_a_fingerprint_does_not_depend_on_where_objects_lie_in_memory():
    clients = [object() for _ in range(30)]
    task = hs.Task("Answer.", [], grade=partial(max, *clients))
    dice, litter, found = random.Random(0), [], set()
    for _ in range(300):
        litter += [[].__len__ for _ in range(dice.randrange(300))]
        litter = dice.sample(litter, len(litter) * 2 // 3)
        found.add(fingerprint(task, [])["grader"])
    assert len(found) == 1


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
    with pytest.raises(Incomplete, match=r"no such row.*test_resume.py, line") as stop:
        hs.evaluate(task, **settings)
    assert (stop.value.result.accuracy, stop.value.result.cases) == (1, 59)
    broken.clear()
    assert hs.evaluate(task, **settings).cases == len(server.requests) == 60


def test_two_commands_cannot_share_a_folder(in_tmp):
    with Journal(in_tmp), pytest.raises(hs.BadInput, match="another command"), Journal(in_tmp):
        pass


def test_a_run_that_noted_no_agent_resumes_on_the_built_in_one_only(server, in_tmp):
    evaluate = partial(hs.evaluate, model=server.model("small", shop.small_model), run_dir="run")
    evaluate(shop.task, limit=2)
    with Journal(in_tmp / "run") as journal:
        noted = journal.note("fingerprint")
        del noted["agent"]
        journal.set_note("fingerprint", noted)
    with pytest.raises(hs.BadInput, match="other agent;"):
        evaluate(replace(shop.task, agent="openhands"), limit=2)
    assert evaluate(shop.task, limit=2).cases == 2


def test_another_process_is_kept_out_of_a_folder_in_use(server, in_tmp):
    command = [sys.executable, "-m", "harness_search.cli", "eval", shop.__file__, "--run-dir", "."]
    with Journal(in_tmp):
        command += ["--model", "small", "--base-url", server.url]
        done = subprocess.run(command, capture_output=True, text=True)
    assert "another command" in done.stderr and not (in_tmp / "lock").read_bytes()


def test_a_continued_search_replaces_its_own_best_harness_without_a_copy(server, in_tmp):
    small = server.model("small", shop.small_model)
    search = partial(hs.optimize, model=small, run_dir="run", limit=8)
    assert search(shop.task).best != hs.Harness()
    search(replace(shop.task, grade=lambda case, outcome: outcome.answer in shop.STATUSES))
    assert hs.Harness.load("run/best") == hs.Harness()
    assert not (in_tmp / "run/best/.earlier").exists()


def test_trials_are_separate_draws(server):
    result = hs.evaluate(
        shop.task, model=server.model("small", shop.small_model), limit=4, trials=3
    )
    assert (result.cases, result.rollouts, len(server.requests)) == (4, 12, 12)
