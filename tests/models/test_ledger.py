import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Server, in_turn, say

import harness_search as hs
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Reply, Request
from harness_search.models.ledger import Ledger
from harness_search.models.usage import Usage
from harness_search.runs.journal import Journal

# Whole dollars, so that sums are exact. A call is its reservation, its cost and its reply.
calls = st.integers(0, 9).flatmap(
    lambda most: st.tuples(st.just(most), st.integers(0, most), st.none() | st.text())
)
lives = st.lists(st.tuples(st.lists(calls, max_size=6), st.integers(0, 9)), max_size=4)


@settings(max_examples=20)
@given(st.integers(0, 60), lives)
def test_across_kills_nothing_is_forgotten_and_the_budget_is_never_passed(budget, lives):
    spent, replies = 0, {}
    with tempfile.TemporaryDirectory() as folder:
        for life, (finished, in_flight) in enumerate([*lives, ([], 0)]):
            with Journal(Path(folder)) as journal:
                ledger = Ledger(journal, budget)
                assert ledger.spent_usd == spent <= budget
                assert {key: journal.cached_reply(key, "model") for key in replies} == replies
                for number, (most, cost, text) in enumerate(finished):
                    key = f"{life}/{number}"
                    if spent + most > budget:
                        with pytest.raises(hs.BudgetExhausted):
                            ledger.reserve(key, "model", partial(float, most))
                        continue
                    reply = Reply({"content": text}, Usage(1, cost_usd=cost), repairs=("call ids",))
                    replies[key] = None if text is None else reply
                    ledger.settle(
                        ledger.reserve(key, "model", partial(float, most)), cost, replies[key]
                    )
                    spent += cost
                    assert ledger.spent_usd == spent
                if spent + in_flight <= budget:  # killed before the reply came
                    ledger.reserve(f"{life}/lost", "judge", partial(float, in_flight))
                    spent, replies[f"{life}/lost"] = spent + in_flight, None


@given(st.lists(calls, max_size=12), st.integers(0, 40), st.integers(0, 10))
@settings(max_examples=40)
def test_calls_at_once_never_reserve_more_than_is_left(calls, budget, held_back):
    def pay(call):
        most, cost, _ = call
        try:
            ticket = ledger.reserve("key", "model", partial(float, most))
        except hs.BudgetExhausted:
            return 0
        assert sum(journal.spending().values()) <= max(0, budget - held_back)
        ledger.settle(ticket, cost)
        return cost

    with Journal(None) as journal, ThreadPoolExecutor(4) as pool:
        ledger = Ledger(journal, budget)
        ledger.held_back_usd = held_back
        assert sum(pool.map(pay, calls)) == ledger.spent_usd == sum(journal.spending().values())


HELLO = Request([{"role": "user", "content": "Prix de A7 ? é"}])


@pytest.mark.parametrize("role", ["model", "meta", "judge"])
def test_a_reply_that_an_older_run_stored_without_a_role_is_found(server, client, role):
    stored, journal = Reply({"content": "5"}, Usage(1)), client.ledger.store
    journal.close_call(journal.open_call("6b6dfc97f4ed047c18dbacd846bf1d42", role, 0), 0, stored)
    assert client.ask(server.model("small", in_turn(say("6"))), HELLO, role=role, scope=0) == stored


def test_what_a_server_bills_is_remembered_for_it_and_not_for_its_namesake(server):
    runaway = say("5", usage={"prompt_tokens": 10, "completion_tokens": 500_000})  # $1
    with Server() as other, Journal(None) as journal:
        small, large = server.model("m", in_turn(runaway)), other.model("m", in_turn(say("5")))
        ModelClient(Ledger(journal)).ask(small, HELLO, role="model", scope=0)
        resumed = ModelClient(Ledger(journal, 1.5))
        resumed.admit(small)
        assert resumed.ask(large, HELLO, role="baseline", scope=1).text == "5"
        with pytest.raises(hs.BudgetExhausted):
            resumed.ask(small, HELLO, role="model", scope=1)


def test_a_default_budget_limits_priced_models_and_lets_unpriced_ones_run(server):
    unpriced = server.model("small", in_turn(say("5")), price=None)
    priced = server.model("large", in_turn(say("5")), settings={"max_tokens": 20})
    with Journal(None) as journal:
        with pytest.raises(hs.BadInput, match="no known price"):
            ModelClient(Ledger(journal, 1)).admit(unpriced)
        client = ModelClient(Ledger(journal, 0.002, allow_unpriced=True))
        with pytest.raises(hs.BudgetExhausted):
            for scope in range(100):
                client.ask(priced, HELLO, role="meta", scope=scope)
        billed_usd = server.billed_usd
        assert client.ask(unpriced, HELLO, role="model", scope=0).text == "5"
        assert (client.ledger.spent_usd, client.ledger.priced_usd) == (
            None,
            pytest.approx(billed_usd),
        )
