import time

import pytest
import shop
from scripted import Raw, finish, in_turn

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")


def slow(request):
    time.sleep(0.01)
    return shop.small_model(request)


def models(server):
    short = {"settings": {"max_tokens": 64}}
    return {
        "model": server.model("small", slow, **short),
        "proposer": "meta",
        "meta_model": server.model("meta", shop.meta_model, **short),
        "baseline": server.model("big", slow, **short),
    }


@pytest.mark.parametrize("strategy", ["pareto", "racing"])
def test_a_search_stays_within_its_budget_and_still_affords_its_test(server, strategy):
    run = hs.optimize(shop.task, **models(server), budget_usd=0.14, workers=32, strategy=strategy)
    assert server.billed_usd <= 0.14
    assert run.spent_usd == pytest.approx(server.billed_usd)
    assert set(run.spent_by_role) == {"model", "meta-model", "baseline"}
    assert run.baseline.cases == run.measurements["best"].cases > 20


def test_the_budget_holds_across_resumes_and_is_nearly_used_up(server):
    def dear(request):
        time.sleep(0.01)
        return finish() | {"usage": {"prompt_tokens": 5000, "completion_tokens": 64}}

    small = server.model("small", dear, settings={"max_tokens": 64})
    for budget in (0.05, 0.05, 0.12, 0.2):
        with pytest.raises(hs.BudgetExhausted, match="raise --budget-usd") as stop:
            hs.evaluate(
                shop.task, model=small, split="all", budget_usd=budget, workers=32, run_dir="r"
            )
        assert budget - 0.007 < server.billed_usd <= budget
        assert stop.value.spent_usd == pytest.approx(server.billed_usd)
    assert hs.evaluate(shop.task, model=small, split="all", budget_usd=1, run_dir="r").cases == 60
    assert len(server.requests) == 60


def test_max_rollouts_includes_the_final_test(server):
    run = hs.optimize(shop.task, **models(server), limit=10, max_rollouts=45, strategy="pareto")
    started = [r for r in server.requests if r["model"] != "meta" and len(r["messages"]) == 2]
    assert len(started) == run.rollouts <= 45
    assert run.stop_reason == "max rollouts"


def test_a_limit_too_small_for_the_test_is_refused_before_any_call(server):
    with pytest.raises(hs.BudgetExhausted, match="final test alone takes 30"):
        hs.optimize(shop.task, **models(server), limit=10, max_rollouts=29)
    assert server.requests == []


def test_a_model_without_a_price_is_not_free(server):
    small = server.model("small", shop.small_model, price=None)
    with pytest.raises(hs.BadInput, match="no known price"):
        hs.evaluate(shop.task, model=small, budget_usd=1)
    assert server.requests == []
    result = hs.evaluate(shop.task, model=small, limit=2)
    assert result.spent_usd is result.measurements["harness"].usd_per_case is None
    assert hs.evaluate(shop.task, model=small, price=(0, 0), budget_usd=1, limit=2).spent_usd == 0


def test_cached_input_is_billed_at_its_own_price(server):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 800},
    }
    small = server.model("small", in_turn(finish() | {"usage": usage}), price=(10, 20, 1))
    assert hs.evaluate(shop.task, model=small, limit=1).spent_usd == pytest.approx(0.0048)


@pytest.mark.parametrize("first", [Raw(None), Raw(200, '{"choi'), finish() | {"usage": None}])
def test_a_call_of_unknown_cost_counts_at_its_greatest(server, first):
    small = server.model("small", in_turn(first, finish()))
    assert hs.evaluate(shop.task, model=small, limit=1).spent_usd > 4096 * 2 / 1e6


def test_a_judge_is_within_the_budget_and_is_never_the_model_under_test(server, in_tmp):
    small, judge = (
        server.model("small", shop.small_model),
        server.model("judge", in_turn({"content": "1"})),
    )
    entry = f'base_url = "{server.url}"\nprice = [1, 2]\n'
    (in_tmp / "models.toml").write_text(
        f'[j]\nname = "{judge.name}"\n{entry}[same]\nname = "small"\n{entry}'
    )

    def judged_by(name):
        return hs.Task("Help.", shop.CASES, grade=lambda c, o: float(o.ask(name, o.answer)))

    result = hs.evaluate(judged_by("j"), model=small, limit=3, budget_usd=1)
    assert result.accuracy == 1 and result.spent_usd == pytest.approx(server.billed_usd)
    with pytest.raises(hs.BadInput, match="cannot judge its own"):
        hs.evaluate(judged_by("same"), model=small, limit=3)


@pytest.mark.parametrize("budget", [0.02, 0.03, 0.045, 0.07])
def test_a_search_never_chooses_a_harness_whose_test_it_cannot_afford(server, budget):
    small = models(server)["model"]  # the miner's examples make a rollout ten times as dear
    run = hs.optimize(shop.task, model=small, budget_usd=budget, workers=32)
    assert run.spent_usd == pytest.approx(server.billed_usd) and server.billed_usd <= budget
    assert run.measurements["best"].cases == run.measurements["start"].cases
