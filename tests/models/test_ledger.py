import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness_search as hs
from harness_search.core.trajectory import Usage
from harness_search.engine.journal import Journal
from harness_search.models.exchange import Reply
from harness_search.models.ledger import Ledger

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
                assert {key: journal.cached_reply(key) for key in replies} == replies
                for number, (most, cost, text) in enumerate(finished):
                    key = f"{life}/{number}"
                    if spent + most > budget:
                        with pytest.raises(hs.BudgetExhausted):
                            ledger.reserve(key, "model", most)
                        continue
                    reply = Reply({"content": text}, Usage(1, cost_usd=cost), repairs=("call ids",))
                    replies[key] = None if text is None else reply
                    ledger.settle(ledger.reserve(key, "model", most), cost, replies[key])
                    spent += cost
                    assert ledger.spent_usd == spent
                if spent + in_flight <= budget:  # killed before the reply came
                    ledger.reserve(f"{life}/lost", "judge", in_flight)
                    spent, replies[f"{life}/lost"] = spent + in_flight, None


@given(st.lists(calls, max_size=12), st.integers(0, 40), st.integers(0, 10))
@settings(max_examples=40)
def test_calls_at_once_never_reserve_more_than_is_left(calls, budget, held_back):
    def pay(call):
        most, cost, _ = call
        try:
            ticket = ledger.reserve("key", "model", most)
        except hs.BudgetExhausted:
            return 0
        assert sum(journal.spending().values()) <= max(0, budget - held_back)
        ledger.settle(ticket, cost)
        return cost

    with Journal(None) as journal, ThreadPoolExecutor(4) as pool:
        ledger = Ledger(journal, budget)
        ledger.held_back_usd = held_back
        assert sum(pool.map(pay, calls)) == ledger.spent_usd == sum(journal.spending().values())
