"""A batch's requests are answered at once, and timing changes nothing."""

import re
import threading

import pytest
from scripted import error, say, text_of

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")
CASES = [
    {"input": f"Item {n}", "expected": "yes", "split": ["train", "val", "test"][n // 4]}
    for n in range(10)
]


class Wide:
    """Asks for three edits and a rollout in one batch."""

    def steps(self, state):
        shown = [hs.Try((), case) for case in state.train[:3]]
        yield shown
        batch = [hs.Propose((), (one,)) for one in shown]
        *self.proposals, _ = yield [*batch, hs.Try((), state.val[0])]
        state.best = tuple(one.edit for one in self.proposals if one.edit is not None)
        yield [hs.Try(state.best, case) for case in state.val]


def small(request):
    return say("yes" if "Rule" in text_of(request) else "no")


def is_beside(request):
    """The rollout in the batch of the proposals."""
    return re.search("Item [4-7]", text_of(request)) and "Rule" not in text_of(request)


def with_rule(brief, text=None):
    text = text or f"Rule {'abc'[brief.number - 1]}, after {len(brief.attempts)} edits."
    return brief.harness.model_copy(update={"rules": (text,)})


def search(server, proposer, script=small, strategy=None, **options):
    options = {"workers": 4, "run_dir": "run", "strategy": strategy or Wide()} | options
    model = server.model("small", script)
    return hs.optimize(hs.Task("Answer.", CASES), model=model, proposer=proposer, **options)


IN_ORDER = tuple(f"Rule {letter}, after 0 edits." for letter in "abc")


def test_proposals_run_beside_rollouts_and_are_numbered_in_request_order(server):
    together, finished = threading.Barrier(4, timeout=20), [threading.Event() for _ in range(4)]
    finished[3].set()

    def model(request):
        if is_beside(request):
            together.wait()
        return small(request)

    def last_first(brief):
        together.wait()
        assert finished[brief.number].wait(20)
        finished[brief.number - 1].set()
        return with_rule(brief)

    assert search(server, last_first, model).best.rules == IN_ORDER


def test_a_resume_keeps_the_width_and_the_proposals_that_were_made(server):
    asked, all_began = [], threading.Barrier(3, timeout=20)

    def breaks_once(brief):
        asked.append(brief.number)
        if len(asked) <= 3:
            all_began.wait()
            assert brief.number != 1
        return with_rule(brief)

    with pytest.raises(hs.BadInput, match="the proposer raised"):
        search(server, breaks_once)
    assert search(server, breaks_once, workers=1).best.rules == IN_ORDER
    assert sorted(asked) == [1, 1, 2, 3]


def test_with_one_worker_each_proposal_sees_the_last(server):
    assert search(server, with_rule, workers=1).best.rules[-1] == "Rule c, after 2 edits."


def test_equal_edits_of_one_batch_count_once(server):
    search(server, lambda brief: with_rule(brief, "Rule."), strategy=(strategy := Wide()))
    assert [one.edit for one in strategy.proposals] == [0, None, None]


def test_an_outage_beside_proposals_stops_resumably(server):
    def down(request):
        return error(401) if is_beside(request) else small(request)

    with pytest.raises(hs.Outage, match="small"):
        search(server, with_rule, down)
    assert search(server, with_rule).best.rules == IN_ORDER


def test_proposers_in_threads_share_the_limit_on_rollouts(server):
    def tries_on(brief):
        for number in range(100):
            brief.try_case(with_rule(brief, f"Try {number}."), next(iter(brief.train)))

    run = search(server, tries_on, max_rollouts=30)
    assert run.stop_reason == "max rollouts"
    assert run.rollouts == len(server.sent_to("small")) <= 30


def test_progress_counts_the_rollouts_of_the_best_harness(server):
    seen = []
    search(server, with_rule, on_progress=lambda p: seen.append((p.best_passed, p.best_rollouts)))
    assert (0, 3) in seen and seen[-1] == (4, 4)
