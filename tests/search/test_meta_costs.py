"""What the meta-model is sent, and when it is not asked."""

import json
import re
import threading

import pytest
import shop
from scripted import call, error, finish, in_turn, say, text_of

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")
GOOD_RULE = {"op": "change_rules", "add": ["Use find_order."]}
SPLIT = [
    case | {"split": {0: "val", 1: "test"}.get(n, "train")} for n, case in enumerate(shop.CASES)
]
FIFTY_LEFT = {"task": hs.Task("Help.", SPLIT, shop.task.tools), "limit": None, "max_rollouts": 53}
"""Beside the test and the rollout that the strategy shows."""


class Asks:
    """Asks for edits in batches whatever it is told, and keeps the first of each."""

    def __init__(self, rounds, width=1, keeps=True):
        self.rounds, self.width, self.keeps, self.proposals = rounds, width, keeps, []

    def steps(self, state):
        for _ in range(self.rounds):
            shown = hs.Try(state.best, state.train[0])
            yield [shown]
            made = yield [hs.Propose(state.best, (shown,))] * self.width
            self.proposals += made
            if self.keeps and made[0].edit is not None:
                state.best = (*state.best, made[0].edit)
        yield [hs.Try(state.best, state.train[0])]


def search(server, meta, strategy, task=shop.task, small=shop.small_model, **settings):
    models = {"model": server.model("small", small), "meta_model": server.model("meta", meta)}
    settings = {"proposer": "meta", "limit": 6, "embedding_model": "none"} | settings
    return hs.optimize(task, **models, strategy=strategy, **settings)


@pytest.mark.parametrize("reply", [finish("No more edits."), say("No more edits.")])
@pytest.mark.parametrize(
    ("strategy", "proposer"),
    [("racing", None), ("pareto", "meta"), (Asks(rounds=5, width=8), "meta")],
)
def test_a_model_that_declines_gets_at_most_six_requests(server, reply, strategy, proposer):
    settings = {"proposer": proposer, "diagnosis_model": "none", "workers": 8}
    run = search(server, lambda _: reply, strategy, small=lambda _: finish("lost"), **settings)
    assert 1 <= len(server.sent_to("meta")) <= 2
    assert run.meta_share_without_edit == 1


def test_the_result_has_the_share_of_the_bill_that_gave_no_edit(server):
    def meta(request):
        return finish("None.") if "edit-1:" in text_of(request) else shop.submit(GOOD_RULE)

    run = search(server, meta, asks := Asks(4), run_dir="run")
    edited, declined = (proposal.cost for proposal in asks.proposals)
    assert asks.proposals[-1].exhausted
    assert run.meta_share_without_edit == pytest.approx(declined / (edited + declined), abs=1e-3)
    again = search(server, meta, Asks(4), run_dir="run")
    assert again.as_json()["meta_share_without_edit"] == run.meta_share_without_edit


@pytest.mark.parametrize(("keeps", "requests"), [(True, 1), (False, 2)])
def test_after_a_last_edit_it_is_asked_only_if_that_is_dropped(server, keeps, requests):
    words = {"summary": "s", "failure_class": "planning", "prediction": "p"}
    last = call("submit_edit", **words, operations=[GOOD_RULE], last=True)
    meta = in_turn(last, finish("None."))
    search(server, meta, Asks(3, keeps=keeps))
    assert len(server.sent_to("meta")) == requests


@pytest.mark.parametrize(("end", "rules"), [(say("Done."), 1), (finish("It is no good."), 0)])
def test_a_draft_is_submitted_unless_the_model_withdraws_it(server, end, rules):
    run = search(server, in_turn(call("draft_edit", operations=[GOOD_RULE]), end), Asks(1))
    assert len(run.best.rules) == rules


def test_a_draft_is_submitted_when_the_budget_runs_out(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 600_000}
    dear = call("draft_edit", operations=[GOOD_RULE]) | {"usage": usage}
    run = search(server, in_turn(dear), Asks(1), budget_usd=2)
    assert run.best.rules == ("Use find_order.",) and len(server.sent_to("meta")) == 1


def wordy_task():
    def tool(number):
        def look_up(order_id: str, région: str = "", verbose: bool = False) -> str:
            return "Nothing."

        look_up.__name__, look_up.__doc__ = f"look_up_record_{number}", "Looks it up. " * 30
        return hs.tool(look_up, side_effects=False)

    cases = [{"input": f"{n}" + ' "é"\n' * 200, "expected": f"Answer {n}."} for n in range(30)]
    return hs.Task("Aidez à répondre. " * 2000, cases, [tool(number) for number in range(100)])


@pytest.mark.parametrize("make_task", [lambda: shop.task, wordy_task])
def test_first_requests_are_small_and_begin_alike(server, make_task):
    def meta(request):
        rule = f"Be {'very ' * 200 * len(server.sent_to('meta'))}careful."
        return shop.submit({"op": "change_rules", "add": [rule]})

    search(server, meta, Asks(3), make_task(), lambda _: finish("lost"))
    first, *later = requests = server.sent_to("meta")
    assert len(later) == 2 and all(len(json.dumps(one)) < 20_000 for one in requests)
    for request in later:
        assert (request["tools"], request["messages"][0]) == (first["tools"], first["messages"][0])
        assert request["messages"][1] != first["messages"][1]
    assert "stop_after(tools:[str])" in text_of(first) and "## Train cases" in text_of(first)


def test_the_miner_goes_first_and_the_meta_agent_edits_its_result(server):
    def meta(request):
        return finish("None.") if "Be brief." in text_of(request) else shop.submit(brief_rule)

    brief_rule = {"op": "change_rules", "add": ["Be brief."]}
    run = search(server, meta, Asks(12, width=2), proposer=None, workers=2)
    *mined, own = run.edits
    assert mined and own.summary == "an edit"
    # It is asked once until it has made an edit, and then for one whole batch.
    assert ["Be brief." in text_of(one) for one in server.sent_to("meta")] == [False, True, True]
    assert mined[-1].summary[:40] in text_of(server.sent_to("meta")[0])


def test_train_cases_take_a_tenth_of_the_rollouts_and_tries_a_fifth(server):
    meta = in_turn(
        call("draft_edit", operations=[GOOD_RULE]), call("try_with_model"), finish("No.")
    )
    search(server, meta, Asks(1), **FIFTY_LEFT)
    request = server.sent_to("meta")[-1]
    assert " of 6 pass" in request["messages"][1]["content"]
    tried = request["messages"][-1]["content"]
    assert " of 10 pass" in tried and "no room" in tried


def dollars_left(request):
    return float(re.search(r"has about \$([\d.]+) left", text_of(request))[1])


def at_a_dime(request):
    return finish("lost") | {"usage": {"prompt_tokens": 100, "completion_tokens": 50_000}}


def test_the_dollars_left_are_without_tries_and_the_final_test(server):
    billed = []

    def meta(request):
        if request["messages"][-1]["role"] == "tool":
            return shop.submit({"op": "change_rules", "add": [f"Rule {len(billed)}."]})
        billed.append(server.billed_usd)
        return call("try_with_model", inputs=[f"Ask {len(billed)}.{n}" for n in range(5)])

    search(server, meta, Asks(2), FIFTY_LEFT["task"], at_a_dime, limit=None, budget_usd=10)
    told = [dollars_left(one) for one in server.sent_to("meta")[::2]]
    for_test = 2 * 0.1 * 1.25
    assert told == pytest.approx([10 - usd - for_test for usd in billed], abs=0.01)


def test_a_resume_with_a_larger_budget_tells_the_new_one(server):
    with pytest.raises(hs.Outage):
        search(server, lambda _: error(401), Asks(1), budget_usd=1, run_dir="run")
    search(server, lambda _: finish("None."), Asks(1), budget_usd=5, run_dir="run")
    assert dollars_left(server.sent_to("meta")[-1]) > 4.9


def test_a_conversation_that_was_cut_short_is_replayed_from_the_cache(server):
    moves = [call("try_with_model"), call("read", name="Train cases"), shop.submit(GOOD_RULE)]
    settings = FIFTY_LEFT | {"run_dir": "run"}
    with pytest.raises(hs.Outage):
        search(server, in_turn(*moves[:2], error(401)), Asks(1), **settings)
    stopped = server.sent_to("meta")[-1]
    server.requests.clear()
    search(server, in_turn(moves[2]), Asks(1), **settings)
    assert server.sent_to("meta") == [stopped]


def test_the_train_cases_that_are_missing_run_together_once_their_cost_is_known(server):
    class Knows(Asks):
        def steps(self, state):
            yield [hs.Try((), case) for case in state.train[:4]]
            yield from super().steps(state)

    together = threading.Barrier(8, timeout=20)

    def small(request):
        if 4 < len(server.sent_to("small")) <= 12:
            together.wait()
        return finish("lost")

    task = hs.Task("Help.", SPLIT[:14], shop.task.tools)
    search(server, lambda _: finish("None."), Knows(1), task, small, limit=None, workers=8)
    assert " of 12 pass" in text_of(server.sent_to("meta")[0]) and not together.broken
