import csv
import json
import math
from dataclasses import replace

import pytest
import shop
from made_up_runs import MODELS, USAGE, right, write_run
from markdown_it import MarkdownIt
from scripted import Raw, last, say

import harness_search as hs
from harness_search.cli import main
from harness_search.common.statistics import Comparison
from harness_search.reports.verdicts import gaps
from harness_search.runs.entries import Rates

pytestmark = pytest.mark.usefixtures("in_tmp")
CLOSED = {"start": right(30, 100), "best": right(92, 100), "baseline": right(90, 100)}


def decide(folder, margin=None, **run):
    (decision,) = hs.report(write_run(folder, **run), margin=margin).decisions
    return decision


@pytest.mark.parametrize(
    ("best", "margin", "verdict"),
    [
        (92, None, "switch"),
        (70, None, "stay"),
        (87, None, "not enough cases"),
        (87, 0.15, "switch"),
    ],
)
def test_the_verdict_follows_the_gap_and_the_margin(tmp_path, best, margin, verdict):
    decision = decide(tmp_path, margin, **CLOSED | {"best": right(best, 100)})
    assert decision.verdict == verdict
    assert decision.gap.difference.value == pytest.approx((best - 90) / 100)
    assert bool(decision.gap.more_cases) == (verdict == "not enough cases")
    assert decision.gain.improved


def test_cases_of_one_group_are_not_independent_evidence(tmp_path):
    assert decide(tmp_path, group_size=10, **CLOSED).verdict == "not enough cases"


def test_a_model_that_saves_nothing_is_no_reason_to_switch(tmp_path):
    decision = decide(tmp_path, usage=USAGE | {"model": USAGE["baseline"]}, **CLOSED)
    assert (decision.verdict, decision.gap.closed, decision.cases_to_repay) == ("stay", True, None)


def test_claims_are_corrected_across_pairs(tmp_path):
    barely = {"start": right(83, 100), "best": right(90, 100), "baseline": right(90, 100)}
    alone = decide(tmp_path / "a", task="a", **barely)
    assert (alone.verdict, alone.gain.improved) == ("switch", True)
    for task in "bcd":
        write_run(tmp_path / task, task=task, **barely)
    together = hs.report(tmp_path)
    assert {(d.verdict, d.gain.improved) for d in together.decisions} == {
        ("not enough cases", False)
    }
    assert (together.averages[0].tasks, together.averages[0].chosen) == (4, pytest.approx(0.9))


def test_costs_at_list_price_as_billed_and_per_success(tmp_path):
    decision = decide(tmp_path, **CLOSED)
    cost = decision.baseline.cost
    assert (cost.list_per_case, cost.billed_per_case) == pytest.approx((0.003, 0.0016))
    assert cost.per_success == pytest.approx(0.0016 / 0.9)
    assert (decision.list_cost_ratio, decision.cost_ratio) == pytest.approx((1 / 15, 1 / 8))
    assert decision.spent_by_role == {"model": 0.25, "meta-model": 1.0}
    assert decision.cases_to_repay == 893  # $1.25 at $0.0014 saved a case


@pytest.mark.parametrize(("best", "is_promised"), [(92, True), (87, False), (70, False)])
def test_only_a_switch_promises_a_saving(tmp_path, best, is_promised):
    hs.report(write_run(tmp_path / "run", **CLOSED | {"best": right(best, 100)}), markdown="r.md")
    text = (tmp_path / "r.md").read_text().replace("\\", "")
    assert ("saves 87.5% of the cost, about $1.40 for 1,000 cases" in text) == is_promised
    assert ("repays it in about 893 cases" in text) == ("repay" in text) == is_promised


def test_a_server_of_ones_own_is_paid_by_the_hour(tmp_path):
    models = MODELS | {"model": Rates("small", (0, 0), usd_per_hour=2.0)}
    decision = decide(tmp_path, models=models, **CLOSED)
    assert decision.small.cost.per_case == pytest.approx(2.0 * 1.8 / 3600 / 4)
    assert decision.spent_by_role["model"] == pytest.approx(200 * decision.small.cost.per_case)
    with pytest.raises(hs.BadInput, match="usd_per_hour"):
        hs.Model("small", usd_per_hour=-1)


def test_an_unknown_price_is_not_free(tmp_path):
    unpriced = {
        "models": MODELS | {"model": Rates("small", None)},
        "usage": USAGE | {"model": replace(USAGE["model"], cost_usd=None)},
    }
    report = hs.report(write_run(tmp_path / "run", **unpriced, **CLOSED), markdown="r.md")
    assert report.decisions[0].cost_ratio is report.decisions[0].cases_to_repay is None
    assert "accuracy alone" in (tmp_path / "r.md").read_text()


def test_a_search_is_chosen_on_validation_or_by_the_experiment_and_never_on_test(tmp_path):
    for n, (validation, test) in enumerate([(0.5, 9), (0.8, 6), (0.6, 3)], 1):
        scores = {"start": right(1, 10), "best": right(test, 10)}
        write_run(tmp_path / f"search-{n}", validation=validation, **scores)
    (decision,) = hs.report(tmp_path).decisions
    assert (decision.run, decision.verdict) == ("search-2", "no baseline")
    assert (decision.spread.mean, decision.spread.deviation) == pytest.approx((0.6, 0.3))
    assert decision.spent_usd == pytest.approx(3 * 1.25)

    write_run(tmp_path / "variants/prompt/search-1", start=right(1, 10), best=right(2, 10))
    table = {"title": "Ablation", "note": "", "columns": ["edit", "loss"], "rows": [["one", 2.5]]}
    experiment = {"version": 1, "title": "RQ4", "tables": [table], "chosen": ["search-3"]}
    (tmp_path / "experiment.json").write_text(json.dumps(experiment))
    report = hs.report(tmp_path, markdown="r.md", html="r.html")
    assert [d.run for d in report.decisions] == ["search-3"]
    assert json.loads(json.dumps(report.as_json()))["tables"] == [table]
    assert "| one | 2.5 |" in (tmp_path / "r.md").read_text()
    assert "<h2>Ablation</h2>" in (tmp_path / "r.html").read_text()


def write_experiment(folder, margin):
    """Fresh validation chose the second search, though the first thought more of itself."""
    write_run(folder / "search-1", validation=0.9, **CLOSED)
    write_run(folder / "search-2", validation=0.8, **CLOSED | {"best": right(70, 100)})
    write_run(folder / "variants/prompt/search-1", **CLOSED)
    stored = {"version": 1, "chosen": ["search-2"], "margin": margin}
    (folder / "experiment.json").write_text(json.dumps(stored))


def test_an_experiment_is_judged_alike_from_a_folder_above_it(tmp_path):
    write_experiment(tmp_path / "runs/rq1", 0.02)
    report = hs.report("runs")
    assert [(d.run, d.verdict) for d in report.decisions] == [("rq1/search-2", "stay")]
    assert report.margin == 0.02


def test_of_several_experiments_margins_the_strictest_holds(tmp_path):
    write_experiment(tmp_path / "a", 0.4)
    write_experiment(tmp_path / "b", 0.02)
    assert hs.report("a", "b").margin == hs.report("b", "a").margin == 0.02


def test_a_baseline_on_other_cases_is_pointed_out(tmp_path):
    write_run(tmp_path / "search", start=CLOSED["start"], best=CLOSED["best"])
    write_run(tmp_path / "eval", harness=right(20, 20), models={"model": MODELS["baseline"]})
    hs.report(tmp_path, baseline="frontier", markdown="r.md")
    assert "only the 20 cases that both ran" in (tmp_path / "r.md").read_text()


def test_an_evaluation_can_serve_as_the_baseline_of_its_own_task(tmp_path):
    for task in ("refunds", "other"):
        write_run(tmp_path / task, task=task, start=CLOSED["start"], best=CLOSED["best"])
    large = {"models": {"model": MODELS["baseline"]}, "usage": {"model": USAGE["baseline"]}}
    write_run(tmp_path / "eval", harness=CLOSED["baseline"], **large)
    found = {d.task: d.verdict for d in hs.report(tmp_path, baseline="frontier").decisions}
    assert found == {"refunds": "switch", "other": "no baseline"}


def test_an_unfinished_test_makes_no_claim(tmp_path):
    decision = decide(tmp_path, finished=False, **CLOSED)
    assert (decision.verdict, decision.gap, decision.gain) == ("unfinished", None, None)


@pytest.mark.parametrize("text", ["=SUM(A1)", "+1", "-1+1", "@cmd", "\t=1", " =1"])
def test_a_formula_stays_text_in_the_csv(tmp_path, text):
    scores = {"start": [0.0, 0.0], "best": [0.0, 1.0], "baseline": [1.0, 1.0]}
    hs.report(write_run(tmp_path / "run", task=text, text=text, **scores), csv="r.csv")
    with (tmp_path / "r.csv").open(newline="") as file:
        _, best, _ = csv.DictReader(file)
    assert best["task"] == f"'{text}"
    assert best["kept_edits"] == f"'{text.strip()}"
    assert best["gap"] == "-0.5"


def test_markup_stays_text_in_the_markdown(tmp_path):
    text = "<script>x</script> | ![a](b) `c` **d**\n# e \\<b>"
    write_run(tmp_path / "run", task=text, text=text, start=[0.0], best=[1.0])
    hs.report("run", markdown="r.md")
    page = MarkdownIt("commonmark").enable("table").render((tmp_path / "r.md").read_text())
    shown = "&lt;script&gt;x&lt;/script&gt; | ![a](b) `c` **d** # e \\&lt;b&gt;"
    assert f"<td>{shown}</td>" in page
    assert not any(tag in page for tag in ("<script", "<img", "<code", "<b>"))


@pytest.mark.parametrize("task", ["2024", "10. Refunds", "12) Refunds"])
def test_a_number_starts_no_list_in_the_markdown(tmp_path, task):
    hs.report(write_run(tmp_path / "run", task=task, harness=[1.0]), markdown="r.md")
    assert f"<p>{task}. " in MarkdownIt("commonmark").render((tmp_path / "r.md").read_text())


def test_the_command_prints_json_and_leaves_the_run_as_it_was(tmp_path, capfd):
    run = write_run(tmp_path / "odd ?#% name", **CLOSED)
    before = {file: file.read_bytes() for file in run.iterdir()}
    assert main(["report", str(run), "--json", "--csv", "out/r.csv", "--margin", "0.1"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert (printed["verdict"], printed["margin"]) == ("switch", 0.1)
    assert (tmp_path / printed["files"]["csv"]).exists()
    assert {file: file.read_bytes() for file in run.iterdir()} == before


@pytest.mark.parametrize(
    ("folder", "options", "files", "message"),
    [
        ("missing", {}, {}, "not a folder"),
        ("empty", {}, {"empty/file": ""}, "no run in or below"),
        ("new", {}, {"new/journal.sqlite": ""}, "run folder"),
        ("bad", {}, {"bad/journal.sqlite": "no database" * 99}, "run folder"),
        ("run", {"margin": 5}, {}, "such as 0.05"),
        ("run", {"margin": float("nan")}, {}, "such as 0.05"),
        ("run", {"baseline": "other"}, {}, "no finished run measured other"),
        ("run", {"csv": "run"}, {}, "cannot write"),
        ("run", {"csv": "run/journal.sqlite"}, {}, "a file of its own"),
        ("run", {}, {"run/result.json": "[" * 10**5}, "result.json"),
        (".", {}, {"experiment.json": '{"version": 2}'}, "experiment.json.*version"),
    ],
)
def test_bad_input_is_refused_in_one_line(tmp_path, folder, options, files, message):
    write_run(tmp_path / "run", harness=[1.0])
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(hs.HarnessSearchError, match=message) as error:
        hs.report(folder, **options)
    assert "\n" not in str(error.value)


def test_a_search_is_reported_while_it_runs_when_it_ends_and_when_it_is_continued(server, tmp_path):
    during = []

    def watch(progress):
        if (progress.news or "").startswith("Best so far") and not during:
            during.append(hs.report("run", html="during.html"))

    settings = {
        "model": server.model("small", shop.small_model),
        "proposer": "meta",
        "meta_model": server.model("meta", shop.meta_model),
        "baseline": server.model("large", shop.small_model, price=(10, 20)),
        **{"limit": 8, "strategy": "pareto", "run_dir": "run"},
    }
    hs.optimize(shop.task, max_rollouts=38, **settings)
    (stopped,) = hs.report("run").decisions
    result = hs.optimize(shop.task, max_rollouts=70, on_progress=watch, **settings)
    assert (during[0].verdict, during[0].measurements) == ("unfinished", [])
    assert "run (train cases)" in (tmp_path / "during.html").read_text()

    (decision,) = hs.report("run").decisions
    assert decision.small.accuracy == result.measurements["best"].accuracy
    assert decision.gain.difference == result.measurements["best"].gain
    assert decision.spent_usd == pytest.approx(
        server.billed_usd + 0.9 * result.spent_by_role["baseline"]
    )
    (kept,) = (edit for edit in decision.edits if edit.kept)
    assert "+- Use find_order." in kept.diff and kept.outcome.better > kept.outcome.worse
    assert decision.edits[0].outcome.better == 0 and not decision.edits[0].kept
    progress = decision.searches[0].progress
    assert progress[0] == stopped.searches[0].progress[0]  # a replay does not move the past
    assert progress[-1].score > progress[0].score and progress[-1].spent_usd > progress[0].spent_usd


def evaluate_with_fallback(server, small_per_hour=None, large_per_hour=None):
    def small(request):
        """Wrong about 0 and 4, and unsure of them."""
        number = last(request)
        answer, chance = (number, 0.9) if int(number) % 4 else ("no", 0.1)
        tokens = [{"token": answer, "logprob": math.log(chance)}, {"token": "", "logprob": 0}]
        choice = {"message": say(answer), "logprobs": {"content": tokens}}
        usage = {"prompt_tokens": 100, "completion_tokens": 2}
        return Raw(200, {"choices": [choice], "usage": usage})

    cases = [{"input": f"{n}", "expected": n, "split": ("val", "test")[n // 4]} for n in range(8)]
    task = hs.Task("Say the number.", cases)
    large = server.model("large", lambda request: say(last(request)), price=(10, 20))
    hs.evaluate(
        task,
        model=replace(server.model("small", small), usd_per_hour=small_per_hour),
        fallback=replace(large, usd_per_hour=large_per_hour),
        run_dir="run",
    )
    return task


def test_a_fallback_does_not_make_a_server_by_the_hour_free(server):
    evaluate_with_fallback(server, small_per_hour=1e6)
    (decision,) = hs.report("run").decisions
    cost = decision.small.cost
    assert cost.per_case == pytest.approx(
        cost.billed_per_case + 1e6 * cost.seconds_per_case / 3600 / 4
    )
    assert decision.verdict == "stay"

    evaluate_with_fallback(server, large_per_hour=1.0)
    assert hs.report("run").decisions[0].cost_ratio is None


def test_a_named_baseline_comes_before_the_fallback_alone(server):
    task = evaluate_with_fallback(server)
    hs.evaluate(task, model=server.model("today", lambda _: say("4")), run_dir="today")
    (decision,) = hs.report("run", "today", baseline="today").decisions
    assert decision.baseline.model == "today"


def test_a_run_with_a_fallback_is_judged_with_it_against_the_fallback_alone(server, tmp_path):
    evaluate_with_fallback(server)
    report = hs.report("run", html="r.html")
    (decision,) = report.decisions
    assert [one.accuracy.value for one in report.measurements] == [0.75, 1, 1]
    assert (decision.model, decision.baseline.model) == ("small with a fallback", "large")
    assert decision.gap.difference.value == 0 and decision.cost_ratio < 1
    assert "Falling back to large" in (tmp_path / "r.html").read_text()


def test_more_steps_are_asked_for_as_conversations():
    calls = [[0.0, 0.0]] * 9 + [[-1.0, 1.0]]
    both, each = Comparison.complete([unit * 2 for unit in calls]), Comparison.complete(calls)
    [gap] = gaps([both], 0.05, [{"call": each, "text": each}])
    assert gap.more_conversations == math.ceil(gap.more_cases / 4)
