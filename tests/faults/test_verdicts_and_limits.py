"""No claim that missing grades could reverse, no bill without a limit, and no work overwritten."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import shop
from scripted import finish, in_turn, last, say

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")


def cases(train, val, test):
    sizes = {"train": train, "val": val, "test": test}
    return [
        {"id": f"{split}{n}", "input": f"{split} question {n}", "expected": "yes", "split": split}
        for split, size in sizes.items()
        for n in range(size)
    ]


def number(request):
    return int(re.search(r"\d+", last(request))[0])


def has_rule(request):
    return request["messages"][0]["content"] != "Answer."


def grade(case, outcome):
    """It cannot read one kind of answer."""
    if outcome.answer == "garbled":
        raise KeyError("verdict")
    return outcome.answer == "yes"


def incomplete(verb, *arguments, **keywords):
    with pytest.raises(hs.HarnessSearchError, match="have no score") as stop:
        verb(*arguments, **keywords, run_dir="run")
    return stop.value.result


@pytest.fixture
def meta(server):
    rules = (shop.submit({"op": "change_rules", "add": [rule]}) for rule in ("Agree.", "Be kind."))
    return server.model("meta", in_turn(*rules))


@pytest.mark.parametrize(("every", "verdict"), [(2, "not enough cases"), (200, "switch")])
def test_no_verdict_that_the_ungraded_cases_could_reverse(server, every, verdict):
    small = server.model("small", lambda r: say("yes" if number(r) % every else "garbled"))
    large = server.model("large", in_turn(say("yes")), price=(10, 20))
    task = hs.Task("Answer.", cases(0, 0, 200), grade=grade)
    incomplete(hs.evaluate, task, model=small, baseline=large)
    assert hs.report("run").verdict == verdict


def test_no_gain_that_the_ungraded_cases_could_reverse(server, meta):
    def small(request):
        if "test" in last(request) and number(request) >= 12:
            return say("garbled" if has_rule(request) else "yes")
        return say("yes" if has_rule(request) else "no")

    task = hs.Task("Answer.", cases(4, 4, 30), grade=grade)
    result = incomplete(
        hs.optimize, task, model=server.model("small", small), proposer="meta", meta_model=meta
    )
    assert result.measurements["best"].gain.value == 1
    assert not result.improved and not hs.report("run").decisions[0].gain.improved


@pytest.mark.parametrize("strategy", ["racing", "pareto"])
def test_a_strategy_takes_no_ungraded_rollout_for_a_failure(server, meta, strategy):
    small = server.model("small", lambda r: say("garbled" if number(r) == 9 else "yes"))
    task = hs.Task("Answer.", cases(10, 10, 4), grade=grade)
    scores = []
    found = hs.optimize(
        task,
        model=small,
        proposer="meta",
        meta_model=meta,
        strategy=strategy,
        on_progress=lambda progress: scores.append(progress.best_score),
    )
    *_, final = (score for score in scores if score is not None)  # earlier ones are estimates
    assert final == 1 and server.sent_to("meta") == []
    assert found.stop_reason != "validation is perfect"
    assert any("the search left out 2 rollouts" in text for text in found.warnings)


def test_no_threshold_is_fitted_on_the_cases_that_happen_to_have_a_grade(server, in_tmp):
    small = server.model(
        "small", lambda r: say("garbled" if "val question 1" in last(r) else "yes")
    )
    hs.Harness().save("harness")
    task = hs.Task("Answer.", cases(0, 3, 2), grade=grade)
    with pytest.raises(hs.HarnessSearchError, match="no threshold can be fitted"):
        hs.evaluate(task, "harness", model=small, fallback=server.model("big", in_turn(say("yes"))))
    assert not (in_tmp / "harness/fallback.json").exists()


def costing(server, name, usd, reply):
    """A model whose every call costs this much."""
    usage = {"prompt_tokens": 100, "completion_tokens": 100}
    script = in_turn(reply | {"usage": usage})
    return server.model(name, script, price=(0, usd * 10_000), settings={"max_tokens": 100})


@pytest.mark.parametrize("price", [(0, 0), None])
def test_an_evaluation_has_a_default_limit_on_its_priced_models(server, price):
    small = server.model("small", in_turn(say("yes")), price=price)
    with pytest.raises(hs.BudgetExhausted, match=r"\$20"):
        hs.evaluate(
            hs.Task("Answer.", cases(0, 0, 30)),
            model=small,
            baseline=costing(server, "big", 1, say("yes")),
        )
    assert len(server.sent_to("big")) in (19, 20)


def test_an_unpriced_model_leaves_the_meta_model_its_default_limit(server):
    small = server.model("small", in_turn(say("no")), price=None)
    rules = (shop.submit({"op": "change_rules", "add": ["Try" + "!" * n]}) for n in range(99))
    usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 100}}
    meta = server.model(
        "meta", lambda _: next(rules) | usage, price=(0, 30_000), settings={"max_tokens": 100}
    )
    found = hs.optimize(
        hs.Task("Answer.", cases(3, 3, 2)),
        model=small,
        proposer="meta",
        meta_model=meta,
        strategy="pareto",
    )
    assert found.stop_reason == "budget" and 0 < found.spent_by_role["meta-model"] <= 20


@pytest.mark.parametrize("strategy", ["racing", "pareto"])
def test_a_search_sizes_its_test_to_the_budget_and_says_so_first(server, strategy):
    small, said = costing(server, "small", 0.3, say("no")), []

    def watch(progress):
        if "test cases" in (progress.news or ""):
            said.append(len(server.requests))

    task = hs.Task("Answer.", cases(10, 50, 150))
    search = partial(hs.optimize, task, model=small, strategy=strategy, run_dir="run")
    found = search(on_progress=watch)
    tested = found.measurements["best"].cases
    assert said == [3] and 10 <= tested < 150 and found.spent_usd <= 20
    assert any(f"only {tested} of the 150" in text for text in found.warnings)
    assert search().as_json() == found.as_json()


def test_a_search_pays_nothing_for_a_task_that_check_rejects(server):
    task = replace(shop.task, grade=lambda case, outcome: True)
    with pytest.raises(hs.BadInput, match="the grader cannot fail"):
        hs.optimize(task, model=server.model("small", shop.small_model), limit=3)
    assert server.requests == []


@pytest.fixture
def search(server):
    small = server.model("small", shop.small_model)
    return partial(hs.optimize, shop.task, model=small, limit=6, run_dir="run")


@pytest.mark.parametrize("name", ["harness.yaml", "prompt.md", "best.diff", "result.json"])
def test_repeating_a_search_keeps_a_persons_edits(search, in_tmp, name):
    first = search()
    file = next(in_tmp.glob(f"run/{name}"), in_tmp / "run/best" / name)
    with file.open("a") as opened:
        opened.write("# my own work\n")
    for _ in range(2):
        again = search()
        assert hs.Harness.load(again.best_dir) == first.best
    kept = [one for one in in_tmp.glob("run/**/*.*") if b"my own work" in one.read_bytes()]
    assert len(kept) == 1 and (kept == [file] or file.parent.name == "run")
    assert not (in_tmp / "run/best-3").exists()


def test_an_evaluation_in_a_searchs_folder_leaves_its_result_and_report(server, search, in_tmp):
    found = search()
    result, report = (in_tmp / "run/result.json").read_text(), hs.report("run").as_json()
    hs.evaluate(shop.task, found.best, model=server.model("small", shop.small_model), run_dir="run")
    assert (in_tmp / "run/result.json").read_text() == result
    assert hs.report("run").as_json() == report


@pytest.mark.parametrize("name", ["result.json", "lock"])
def test_someone_elses_file_is_not_replaced(server, search, in_tmp, name):
    (in_tmp / "run").mkdir()
    (in_tmp / "run" / name).write_text("mine")
    with pytest.raises(hs.BadInput, match="use a new --run-dir"):
        search()
    assert ((in_tmp / "run" / name).read_text(), server.requests) == ("mine", [])


def test_a_second_use_of_the_test_split_is_in_the_result_and_the_report(server, search, in_tmp):
    search = partial(
        search, proposer="meta", meta_model=server.model("meta", shop.meta_model), strategy="pareto"
    )
    first = search(max_rollouts=20)
    for _ in range(2):
        continued = search(max_rollouts=60)
    assert continued.best != first.best == hs.Harness() and continued.best_dir == first.best_dir
    hs.report("run", markdown="report.md")
    assert "test split has been used 2 times" in (in_tmp / "report.md").read_text()
    assert json.loads((in_tmp / "run/result.json").read_text())["test_uses"] == 2


def test_an_evaluation_loads_nothing_that_only_a_search_needs(server, in_tmp):
    server.model("small", in_turn(finish("yes")))
    (in_tmp / "cases.csv").write_text("input,expected\nWell?,yes\n")
    flags = ["--model", "small", "--base-url", server.url, "--price", "1,2", "--split", "all"]
    script = (
        "import sys; from harness_search.cli import main;"
        f"main({['eval', 'cases.csv', *flags]}); print(*sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "100.0%" in ran.stdout
    heavy = {
        "numpy",
        "scipy",
        "harness_search.search.strategies",
        "harness_search.search.proposers",
    }
    assert heavy.isdisjoint(ran.stdout.split())
