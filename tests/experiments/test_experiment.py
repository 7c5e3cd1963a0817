import json
import re
from pathlib import Path

import pytest
import shop
from filelock import FileLock
from scripted import call, error, finish, last, say

import harness_search as hs
from harness_search.api.probes import idle, reference, run_probe
from harness_search.cli import main
from harness_search.common.data import digest
from harness_search.common.paths import BUNDLED
from harness_search.experiments.diversity import diversity, reference_routes
from harness_search.experiments.plan import Variant, bundled_experiments, read_plan
from harness_search.task.inputs.cases import load_cases

pytestmark = pytest.mark.usefixtures("in_tmp")

TASK = """
import shop
import harness_search as hs

def task(held_out=False):
    rows = [
        {"input": f"Where is order A{n}?", "expected": shop.STATUSES[n % 3], "split": split}
        for split, numbers in {
            "train": [100, 102, 103],
            "val": [105, 106],
            "test": [301, 303] if held_out else [201, 202, 204, 205, 208, 210, 211, 213, 207, 218],
        }.items()
        for n in numbers
    ]
    return hs.Task(shop.task.instructions, rows, shop.task.tools)
"""
PLAN = {
    "version": "1",
    "title": '"Shop"',
    "tasks": '["orders.py"]',
    "models": '["small"]',
    "baseline": '"big"',
    "search": "{ budget_usd = 0.05, max_rollouts = 16 }",
}


def big_model(request):
    if status := re.search(r'"status": "(\w+)', last(request)):
        return finish(status[1])
    return call("find_order", order_id=re.search(r"A\d+", last(request))[0])


@pytest.fixture
def plan(server, in_tmp):
    scripts = {"small": shop.small_model, "dull": lambda _: finish("lost"), "big": big_model}
    entry = '[{0}]\nname = "{0}"\nbase_url = "{1}"\nprice = [1, 2]\nsettings.max_tokens = 50\n'
    for name, script in (scripts | {"meta": shop.meta_model}).items():
        server.model(name, script)
    models = "".join(entry.format(name, server.url) for name in server.scripts)
    (in_tmp / "models.toml").write_text(models)
    (in_tmp / "orders.py").write_text(TASK)

    def write(**changes):
        lines = (f"{key} = {value}\n" for key, value in (PLAN | changes).items())
        (in_tmp / "plan.toml").write_text("".join(lines))
        return "plan.toml"

    return write


def rows(result, title):
    (table,) = (table for table in result.tables if table.title == title)
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def asked_about(server, model, order):
    """The first requests of rollouts on the starting harness."""
    starts = [r for r in server.sent_to(model) if len(r["messages"]) == 2 and len(r["tools"]) > 2]
    return sum(order in last(request) for request in starts)


def test_searches_share_their_measurements_and_a_repeat_is_free(plan, server, in_tmp):
    file = plan(searches=2, trials=2, tables='["main", "edits", "ablation", "ability"]')
    result = hs.experiment(file, budget_usd=1)

    (scores,) = rows(result, "Test scores")
    assert [scores[name] for name in ("cases", "start", "adapted", "baseline")] == [10, 10, 90, 100]
    (claims,) = rows(result, "Gain and remaining gap")
    assert (claims["improved"], claims["gap closed"]) == ("yes", "not shown")
    assert claims["against baseline"].startswith("-10.0 (")
    assert rows(result, "Base ability and gain")[0]["gain"] == 80
    (edit,) = rows(result, "Ablation")
    assert (edit["without it"], edit["it adds"]) == (10, claims["gain"])
    assert [r for r in rows(result, "Failure classes and kinds of edit") if r["edits"]] == [
        {"failure class": edit["class"], "edits": 1, "context": 1, "tools": 1, "orchestration": 0}
    ]
    assert asked_about(server, "small", "A201") == asked_about(server, "big", "A201") == 2
    assert asked_about(server, "big", "A10") == 0
    assert result.spent_usd == pytest.approx(server.billed_usd)

    stored = json.loads((in_tmp / "runs/plan/experiment.json").read_text())
    assert (stored["version"], stored["chosen"]) == (1, ["orders/small/search-1"])
    assert stored["margin"] == 0.05
    assert stored["tables"][1]["rows"] == [list(scores.values())]
    search = json.loads((in_tmp / "runs/plan/orders/small/search-2/result.json").read_text())
    assert (search["after"], search["measurements"]["baseline"]["accuracy"]["value"]) == (0.9, 1)

    sent = len(server.requests)
    assert hs.experiment(file, budget_usd=result.spent_usd).tables == result.tables
    assert len(server.requests) == sent


def test_the_budget_holds_across_runs_and_resumes(plan, server):
    file = plan(searches=2, search="{ budget_usd = 0.008 }", cases="{ test = 4 }")
    stops, budget = [], 0.003
    while True:
        try:
            result = hs.experiment(file, budget_usd=budget)
            break
        except hs.BudgetExhausted as stop:
            assert stop.spent_usd == pytest.approx(server.billed_usd)
            assert server.billed_usd <= budget
            assert stop.run_dir == "runs/plan"
            stops.append(str(stop))
            budget += 0.003
    assert result.spent_usd == pytest.approx(server.billed_usd)
    assert server.billed_usd <= budget
    for purpose in ("next call of orders/big/eval", "$0.008 of orders/small/search-2"):
        assert any(purpose in stop for stop in stops), stops
    assert asked_about(server, "big", "A2") == 4


def test_the_search_is_chosen_on_validation_and_not_on_test(plan, server):
    """The first search's rule is the better on test cases, and the second's on validation."""

    def meta(request):
        return shop.submit({"op": "change_rules", "add": ["red" if next(turn) else "blue"]})

    def small(request):
        prompt = request["messages"][0]["content"]
        order = int(re.search(r"A(\d+)", request["messages"][1]["content"])[1])
        knows = ("red" in prompt.split() and order != 106) or (
            "blue" in prompt.split() and order < 200
        )
        return finish(shop.STATUSES[order % 3] if knows else "unknown")

    turn = iter([True, False])
    server.model("meta", meta)
    server.model("small", small)
    search = '{ strategy = "pareto", max_rollouts = 10, budget_usd = 0.5 }'
    result = hs.experiment(plan(searches=2, meta_model='"meta"', search=search), budget_usd=2)
    assert result.chosen == ["orders/small/search-2"]
    (scores,) = rows(result, "Test scores")
    assert (scores["adapted"], scores["mean"], scores["range"]) == (0, 50, "0.0 to 100.0")


def test_the_tables_that_the_paper_lacks(plan, server, in_tmp):
    file = plan(
        models='["small", "dull"]',
        cases="{ test = 3 }",
        search="{ budget_usd = 0.05, max_rollouts = 12 }",
        tables='["held-out", "transfer", "variants", "controls", "diversity"]',
        variants='{ few = { train = 1, only = ["hooks"] } }',
    )
    estimate = rows(hs.experiment(file, dry_run=True), "Estimate")
    assert not server.requests
    assert not (in_tmp / "runs").exists()
    # Three test cases: start, twice; two chosen and one borrowed. Two held out: start and chosen.
    assert [row["measured rollouts"] for row in estimate] == [19, 19, 11]

    result = hs.experiment(file, budget_usd=1)
    small, dull = rows(result, "Held-out templates")
    assert (small["start"], small["adapted"], small["baseline"], dull["adapted"]) == (
        0,
        100,
        100,
        0,
    )
    borrowing, lending = rows(result, "Transfer")
    assert (borrowing["model"], borrowing["harness of"]) == ("small", "dull")
    assert lending["against start"].startswith("+0.0")
    main_search, few, *_ = rows(result, "Variants")
    assert (main_search["train cases"], few["train cases"]) == (3, 1)
    assert few["score"] < main_search["score"]
    assert (in_tmp / "runs/plan/orders/small/variants/few/search-1/result.json").exists()
    assert rows(result, "Controls")[0]["start run again"].startswith("+0.0")
    assert asked_about(server, "dull", "A2") == 2 * 3
    assert rows(result, "Diversity of tool sequences")[0]["baseline's diversity"] == 0


def test_an_experiment_runs_on_its_agent_and_a_folder_keeps_to_one(plan, server, in_tmp):
    noting = """
import sys, traceback
def grade(case, outcome):
    return outcome.answer == "openhands"

def on() -> str:
    "Say which agent calls this."
    frames = (one for top in sys._current_frames().values() for one in traceback.extract_stack(top))
    return "openhands" if any("openhands/sdk" in one.filename for one in frames) else "other"

plain = task
def task():
    return hs.Task("Which agent?", plain().cases, [on], grade)
"""
    (in_tmp / "orders.py").write_text(TASK + noting)
    for name in ("small", "big"):
        server.model(name, lambda r: finish(last(r)) if r["messages"][2:] else call("on"))
    file = plan(agent='"openhands"', cases="{ train = 1, val = 1, test = 1 }")
    (scores,) = rows(hs.experiment(file, budget_usd=1), "Test scores")
    assert (scores["start"], scores["adapted"], scores["baseline"]) == (100, 100, 100)
    report = hs.report("runs/plan", markdown="report.md")
    assert {one.agent for one in (*report.decisions, *report.measurements)} == {"openhands"}
    assert "It ran on the openhands agent." in (in_tmp / "report.md").read_text()

    file = plan(cases="{ train = 1, val = 1, test = 1 }")
    with pytest.raises(hs.BadInput, match="other agent"):
        hs.experiment(file, budget_usd=1)
    (scores,) = rows(hs.experiment(file, budget_usd=1, run_dir="plain"), "Test scores")
    assert scores["start"] == 0
    hs.report("plain", markdown="report.md")
    assert "It ran on" not in (in_tmp / "report.md").read_text()


def test_a_borrowed_harness_leaves_its_decoding_behind(plan, server):
    decoding = {"temperature": 0.3, "max_tokens": 20, "require_tool_call": True}

    def small(request):
        order = int(re.search(r"A(\d+)", request["messages"][1]["content"])[1])
        return finish(shop.STATUSES[order % 3] if request.get("temperature") == 0.3 else "no")

    def strict(request):
        is_refused = request.get("temperature") == 0.3 or request["max_tokens"] == 20
        return error(400) if is_refused or "tool_choice" in request else big_model(request)

    edit = {"op": "set_decoding", "decoding": decoding}, {"op": "change_rules", "add": ["Be red."]}
    server.model("meta", lambda _: shop.submit(*edit))
    server.model("small", small)
    server.model("dull", strict)
    server.model("big", strict)
    file = plan(
        models='["small", "dull"]',
        meta_model='"meta"',
        cases="{ test = 2 }",
        search='{ strategy = "pareto", max_rollouts = 10, budget_usd = 0.5 }',
        tables='["transfer", "controls"]',
    )
    result = hs.experiment(file, budget_usd=2)
    controls = rows(result, "Controls")[0]
    assert controls["gain"].startswith("+100.0")
    assert controls["baseline's gain"].startswith("+0.0")
    assert [row["score"] for row in rows(result, "Transfer")] == [0, 100]
    for name in ("big", "dull"):
        assert any("Be red." in one["messages"][0]["content"] for one in server.sent_to(name))
    assert len(hs.report("runs/plan").decisions) == 2


@pytest.mark.parametrize("order", ["A202", "A106"])
def test_no_table_rests_on_part_of_the_cases(plan, server, in_tmp, order):
    """A test case has no grade, or a validation case by which one of two searches is chosen."""
    grader = f"""
def grade(case, outcome):
    if outcome.answer == "red" and {order!r} in case.input:
        raise KeyError("no such order")
    return outcome.answer in ("red", "blue", case.expected)

plain = task
def task():
    return hs.Task("Help.", plain().cases, [], grade)
"""
    (in_tmp / "orders.py").write_text(TASK + grader)
    colours = iter(["red"])
    rule = {"op": "change_rules"}
    server.model("meta", lambda _: shop.submit(rule | {"add": [next(colours, "blue")]}))
    server.model("small", lambda request: say(request["messages"][0]["content"].split()[-1]))
    server.model("big", lambda _: say("blue"))
    search = '{ strategy = "pareto", max_rollouts = 10, budget_usd = 0.5 }'
    with pytest.raises(hs.HarnessSearchError, match="no such order"):
        hs.experiment(plan(searches=2, meta_model='"meta"', search=search), budget_usd=2)
    assert not (in_tmp / "runs/plan/experiment.json").exists()


@pytest.fixture
def judged(plan, server, in_tmp):
    """Free models, a billed judge, and no budget."""

    def write(judge_price):
        entry = '[{0}]\nname = "{0}"\nbase_url = "{1}"\nprice = {2}\nsettings.max_tokens = 20\n'
        prices = {"small": [0, 0], "big": [0, 0], "judge": [judge_price] * 2}
        entries = (entry.format(name, server.url, price) for name, price in prices.items())
        (in_tmp / "models.toml").write_text("".join(entries))
        grader = 'shop.task.tools, hs.graders.judge("judge", "It is right."))'
        (in_tmp / "orders.py").write_text(TASK.replace("shop.task.tools)", grader))
        server.model("judge", lambda _: say("VERDICT: FAIL"))
        return plan(search="{ max_rollouts = 12 }")

    return write


def test_a_program_is_refused(plan, in_tmp):
    program = TASK.replace("shop.task.tools", 'agent=["python", "agent.py"]')
    (in_tmp / "orders.py").write_text(program)
    with pytest.raises(hs.BadInput, match="is a program"):
        hs.experiment(plan(), budget_usd=1)


def test_a_cheap_judge_needs_no_budget(judged, server):
    file = judged(1)
    result = hs.experiment(file)
    assert 0 < result.spent_usd < 1
    sent = len(server.requests)
    assert hs.experiment(file).tables == result.tables
    assert len(server.requests) == sent


@pytest.mark.parametrize(("price", "run"), [(3000, "search-1"), (4000, "eval")])
def test_without_a_budget_all_runs_together_stop_at_twenty_dollars(judged, price, run):
    file = judged(price)
    with pytest.raises(hs.BudgetExhausted, match=rf"budget of \$20 .*/small/{run}; raise") as stop:
        hs.experiment(file)
    assert 10 < stop.value.spent_usd <= 20
    assert hs.experiment(file, budget_usd=200).spent_usd >= stop.value.spent_usd


def test_the_command_prints_tables_and_says_how_to_resume(plan, server, capfd):
    file = plan(cases="{ test = 2 }", tokens_per_rollout="[1000, 100]", title='"[red]Shop"')
    assert main(["experiment", file, "--dry-run"]) == 0
    assert "Estimated cost: $0.0572." in capfd.readouterr().out  # a search, and six rollouts

    server.model("big", lambda _: error(401))
    assert main(["experiment", file, "--budget-usd", "1", "--json"]) == 1
    assert json.loads(capfd.readouterr().out)["run_dir"] == "runs/plan"
    assert not server.sent_to("small")

    server.model("big", big_model)
    assert main(["experiment", file, "--budget-usd", "1", "--workers", "1"]) == 0
    shown = capfd.readouterr().out
    assert shown.startswith("[red]Shop")
    assert re.search(r"orders +small +2 .* 100\.0", shown)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": "2"}, "version = 1"),
        ({"title": "["}, "fix .*plan.toml"),
        ({"title": "[" * 20_000}, "fix .*plan.toml"),
        ({"title": repr("x" * 100_000)}, "over the limit"),
        ({"serches": "3"}, "no key `serches` at the top of the file; did you mean `searches`"),
        ({"embedding_model": '"none"'}, "put it under `search`"),
        ({"instructions": '"Help."'}, "put it in an entry of `tasks`"),
        ({"search": "{ trials = 3 }"}, "`trials` under `search`; put it at the top"),
        ({"search": "{ train = 3 }"}, "put it in a variant"),
        ({"tasks": '[{ task = "budget", templates = 3 }]'}, "the keys are task, .*, options$"),
        ({"agent": '"openhand"'}, "no agent 'openhand'"),
        ({"searches": "0"}, "searches"),
        ({"budget_usd": "nan"}, "budget_usd"),
        ({"tables": '["mian"]'}, "tables"),
        ({"tables": '["transfer"]'}, "two models"),
        ({"tables": '["variants"]'}, "variants.NAME"),
        ({"models": '["big"]'}, "share the folder 'big'"),
        ({"tasks": '["orders.py", "other/Orders"]'}, "share the folder 'orders'"),
        ({"tasks": '[{ task = "orders.py", name = "../up" }]'}, "tasks.0.name"),
        ({"tasks": '["orders.py", "absent"]'}, "no file .*absent"),
        ({"tasks": '["support"]', "tables": '["held-out"]'}, "takes no task options"),
        ({"search": '{ only = ["mood"] }'}, "mood"),
        ({"search": '{ proposer = "meta" }'}, "meta_model"),
        ({"models": '["openai/unlisted"]'}, "no known price"),
        ({}, "small is billed; give --budget-usd, such as 1 "),
    ],
)
def test_a_bad_file_is_refused_before_any_call(plan, server, in_tmp, changes, message):
    with pytest.raises(hs.BadInput, match=message):
        hs.experiment(plan(**changes))
    assert not server.requests
    assert not (in_tmp / "runs").exists()


@pytest.mark.parametrize(
    ("changes", "meant"),
    [
        ({"models": '["smal"]', "tasks": '["absent"]'}, "small"),
        ({"baseline": '"Big"'}, "big"),
        ({"meta_model": '"mtea"'}, "meta"),
        ({"search": '{ diagnosis_model = "bigg" }'}, "big"),
        ({"search": '{ embedding_model = "dul" }'}, "dull"),
    ],
)
def test_a_dry_run_catches_a_mistyped_model(plan, changes, meant):
    with pytest.raises(hs.BadInput, match=f"did you mean {meant}"):
        hs.experiment(plan(**changes), dry_run=True)


def test_an_entry_takes_instructions_and_a_search_its_other_models(plan, server, monkeypatch):
    def load(*_, **__):
        pytest.fail("an embedding model was loaded")

    monkeypatch.setattr("harness_search.models.embeddings.embed", load)
    labels = "".join(f"a {word} {n},{word}\n" for word in ("cat", "dog") for n in range(15))
    Path("pets.csv").write_text(f"input,expected\n{labels}")
    server.model("small", lambda _: say("fish"))
    server.model("big", lambda _: say("cat"))
    file = plan(
        tasks='[{ task = "pets.csv", instructions = "Name the pet." }]',
        search='{ budget_usd = 1, max_rollouts = 30, embedding_model = "none", '
        'diagnosis_model = "dull" }',
    )
    assert "downloads" not in hs.experiment(file, dry_run=True).tables[0].note
    hs.experiment(file, budget_usd=2)
    assert all("Name the pet." in one["messages"][0]["content"] for one in server.sent_to("big"))
    assert server.sent_to("big") and server.sent_to("dull")
    assert Path("runs/plan/pets.csv/small/search-1/no-model").is_dir()


def test_a_stored_search_keeps_the_hash_of_its_settings():
    released = {"strategy": "racing", "proposer": None, "only": None, "budget_usd": 20.0}
    assert Variant().hash == digest(released | {"max_rollouts": None, "train": None})
    assert Variant(embedding_model="none").hash != Variant().hash


def test_a_dry_run_gives_a_figure_or_says_what_is_missing(plan, capfd):
    assert main(["experiment", plan(), "--dry-run"]) == 0
    out, err = capfd.readouterr()
    assert "Estimated cost: $0.230." in out  # a search, and 30 rollouts of 5,000 and 500 tokens
    assert "`tokens_per_rollout = " in out and 'embedding_model = "none"' in out
    assert err.endswith("plan.toml --budget-usd 1\n")

    assert main(["experiment", plan(meta_model='"openai/unlisted"'), "--dry-run"]) == 0
    out, err = capfd.readouterr()
    assert "no known price for openai/unlisted" in out and "To run it" not in err


@pytest.mark.parametrize(
    ("changes", "needed"),
    [({}, 73), ({"models": '["small", "dull"]'}, 96), ({"margin": 0.1}, 35), ({"margin": 0.4}, 0)],
)
def test_a_dry_run_says_if_the_gap_cannot_be_closed(plan, changes, needed):
    note = hs.experiment(plan(**changes), dry_run=True).tables[0].note
    said = re.findall(r"needs at least (\d+) .* orders has 10", note)
    assert said == ([str(needed)] if needed else [])


def test_a_folder_that_cannot_be_resumed_is_not_offered(plan, capfd):
    assert main(["experiment", plan(cases="{ test = 2 }"), "--budget-usd", "1"]) == 0
    out, err = capfd.readouterr()
    assert "needs at least 73" in out and "`search.max_rollouts` 16 buys" in err
    assert main(["experiment", plan(cases="{ test = 3 }"), "--budget-usd", "1"]) == 1
    assert capfd.readouterr().err.endswith("undo the change, or use a new --run-dir\n")
    assert main(["experiment", "plan.toml", "--budget-usd", "0", "--run-dir", "new"]) == 1
    assert capfd.readouterr().err.endswith("repeat the command with --run-dir new\n")


def test_a_task_py_is_named_after_its_folder(plan, in_tmp):
    file = plan(tasks='["refunds/task.py", "orders/task.py", "mine/other.py", "task.py"]')
    labels = [task.label for task in read_plan(in_tmp / file).tasks]
    assert labels == ["refunds", "orders", "other", "task"]


def test_two_commands_cannot_share_a_budget(plan, in_tmp):
    with FileLock(in_tmp / "lock"), pytest.raises(hs.BadInput, match="another command"):
        hs.experiment(plan(), budget_usd=1, run_dir=in_tmp)


def test_diversity_is_over_tool_names_and_not_their_letters():
    assert diversity([["find", "pay"], ["find", "pay", "finish"]]) == 0
    assert diversity([["find", "pay"], ["find", "pan"], []]) == pytest.approx((0.5 + 1 + 1) / 3)
    assert diversity([["find"]]) is None


def test_every_shipped_experiment_has_a_small_version_that_is_free():
    files = bundled_experiments()
    full = [name for name in files if not name.endswith("-small")]
    assert {"rq1", "rq2", "rq3", "rq4", "held-out", "train-size", "transfer", "controls"} < {*full}
    for name in full:
        assert read_plan(files[name]).tables == read_plan(files[f"{name}-small"]).tables
        assert read_plan(files[name]).agent == "openhands"
        assert hs.experiment(f"{name}-small", dry_run=True).estimate_usd == 0


def test_rq1_follows_the_papers_protocol():
    *small, baseline = rows(hs.experiment("rq1", dry_run=True), "Estimate")
    assert [(row["searches"], row["their $, at most"]) for row in small] == [(21, 420)] * 3
    assert baseline["measured rollouts"] == 3 * (6 * 60 + 30)


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        ("status.py", {}, 0),
        ("desk.py", {"templates": 1}, 0),
        ("desk.py", {"templates": 3}, 0.8),
        ("desk.py", {"templates": 6}, 0.9),
    ],
)
def test_the_small_workflows_are_solvable_and_differ_in_diversity(file, options, expected):
    task = hs.load_task(BUNDLED / "experiments/workflows" / file, **options)
    cases = [case for case in load_cases(task) if case.split == "test"]
    assert [run_probe(agent(task, cases)).mean for agent in (idle, reference)] == [0, 1]
    assert diversity(reference_routes(task, cases)) == pytest.approx(expected)


def test_a_gap_is_not_closed_where_both_models_fail(plan, server):
    file = plan(margin=0.5)
    for name in ("small", "big"):
        server.model(name, lambda _: finish("?"))
    (claims,) = rows(hs.experiment(file, budget_usd=1), "Gain and remaining gap")
    assert claims["gap closed"] == "both fail"
