"""No step is paid for twice."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest
from scripted import call, finish

import harness_search as hs
from harness_search.common.errors import OutOfRollouts
from harness_search.runs.journal import FILE, Journal
from harness_search.runs.roles import MODEL
from harness_search.runs.run import Job, Limits, Subject, open_run
from harness_search.task.inputs.cases import load_cases

pytestmark = pytest.mark.usefixtures("in_tmp")


def read(page: int) -> str:
    """Read a page."""
    return f"text of page {page}"


def pay() -> str:
    """Pay."""
    return "paid"


ROWS = [{"id": name, "input": name, "expected": "done"} for name in ("browse", "buy")]
TASK = hs.Task("Do as asked.", ROWS, [read, pay])
CASES = {case.id: case for case in load_cases(TASK)}
START = hs.Harness()
REMINDS_AFTER_PAY = hs.Harness(
    hooks={"h": {"kind": "reminder", "text": "Check.", "tools": ["pay"]}}
)
NEVER_FIRES = hs.Harness(hooks={"h": {"kind": "no_repeat"}})
STOPS_AFTER_PAY = hs.Harness(hooks={"h": {"kind": "stop_after", "tools": ["pay"]}})


def steps_before(request):
    return sum(message["role"] == "tool" for message in request["messages"])


def five_steps(request):
    """Reads pages; a buyer pays at the third step."""
    done = steps_before(request)
    if done == 2 and request["messages"][1]["content"] == "buy":
        return call("pay")
    return call("read", page=done) if done < 4 else finish()


def jobs(*harnesses, cases=CASES):
    return [Job(Subject(harness), CASES[case]) for harness in harnesses for case in cases]


@pytest.fixture
def opened(server):
    models = {MODEL: server.model("small", five_steps)}

    @contextmanager
    def open_one(folder="run", **limits):
        with open_run(
            TASK, list(CASES.values()), models, {}, folder, Limits(**limits), None
        ) as run:
            yield run

    return open_one


def test_steps_before_an_edit_takes_effect_are_not_sent_again_yet_cost_in_full(server, opened):
    with opened() as run:
        run.measure(jobs(START, cases=["buy"]))
        server.requests.clear()
        (reused,) = run.measure(jobs(REMINDS_AFTER_PAY, cases=["buy"]))
        assert list(map(steps_before, server.requests)) == [3, 4]
        assert run.rollouts == 2
        assert run.ledger.spent_usd == pytest.approx(server.billed_usd)
    server.billed_usd = 0.0
    with opened("fresh") as run:
        run.measure(jobs(REMINDS_AFTER_PAY, cases=["buy"]))
    assert reused.usage.calls == 5
    assert reused.usage.cost_usd == pytest.approx(server.billed_usd)


@pytest.mark.parametrize(
    ("edited", "case"),
    [(NEVER_FIRES, "buy"), (REMINDS_AFTER_PAY, "browse"), (STOPS_AFTER_PAY, "buy")],
)
def test_a_hook_that_changes_no_request_sends_nothing_and_is_no_rollout(
    server, opened, edited, case
):
    with opened() as run:
        run.measure(jobs(START))
        (graded,) = run.measure(jobs(edited, cases=[case]))
        assert graded.score == (edited is not STOPS_AFTER_PAY)  # graded anew all the same
        assert (len(server.requests), run.rollouts) == (10, 2)
    with opened() as resumed:
        assert resumed.rollouts == 2


def test_cost_per_case_counts_a_rollout_that_came_from_the_cache(server):
    settings = {"model": server.model("small", five_steps), "split": "all", "run_dir": "run"}
    first, second = (hs.evaluate(TASK, harness, **settings) for harness in (START, NEVER_FIRES))
    assert second.spent_usd == pytest.approx(first.spent_usd) and second.rollouts == 2
    assert second.measurements["harness"].usd_per_case == pytest.approx(server.billed_usd / 2)


def test_twins_in_one_batch_are_paid_for_and_counted_once(server, opened):
    with opened(workers=4) as run:
        run.measure(jobs(START, NEVER_FIRES))
        assert (len(server.requests), run.rollouts) == (10, 2)


class Killed(BaseException):
    pass


def batches_until_the_limit(opened, folder):
    batches = [jobs(START), jobs(NEVER_FIRES, REMINDS_AFTER_PAY), jobs(STOPS_AFTER_PAY)]
    batches += [jobs(hs.Harness(rules=[rule])) for rule in ("One.", "Two.")]
    with opened(folder, max_rollouts=6, workers=1) as run:
        for number, batch in enumerate(batches):
            try:
                run.measure(batch)
            except OutOfRollouts:
                return number, run.rollouts
    return None


@pytest.mark.parametrize("writes", range(0, 20, 3))
def test_a_kill_at_any_write_leaves_the_count_as_in_an_unbroken_run(opened, monkeypatch, writes):
    """A rollout that was paid for and then lost comes back from the cache, and still counts."""
    left, execute = iter(range(writes)), Journal._sql

    def dying(journal, statement, *values):
        counts = ("INTO requests", "INTO rollouts", "UPDATE requests")
        if any(part in statement for part in counts) and next(left, None) is None:
            raise Killed
        return execute(journal, statement, *values)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Journal, "_sql", dying)
        batches_until_the_limit(opened, "killed")
    assert batches_until_the_limit(opened, "killed") == (4, 5)


def test_an_unbroken_run_stops_at_the_first_batch_that_may_pass_the_limit(opened):
    assert batches_until_the_limit(opened, "run") == (4, 5)


def test_requests_of_one_harness_share_their_prefix(server, opened):
    example = {"input": "look", "answer": "done"}
    skill = {"text": "Mind the price.", "when": "keyword", "keywords": ["buy"]}
    harness = hs.Harness(rules=["Be brief."], examples=[example], skills={"price": skill})
    with opened(workers=1) as run:
        run.measure(jobs(harness))
    shared = len(server.requests[0]["messages"]) - 1
    assert shared == 4  # the system prompt and the example
    openings = {json.dumps([r["tools"], r["messages"][:shared]]) for r in server.requests}
    assert len(openings) == 1
    by_case = {}
    for request in server.requests:
        before = by_case.get(case := request["messages"][shared]["content"], [])
        assert request["messages"][: len(before)] == before
        by_case[case] = request["messages"]
    assert len(by_case) == 2


def test_the_journal_holds_a_result_once_however_often_it_was_sent(server, opened):
    with opened() as run:
        run.measure(jobs(START, cases=["browse"]))
    with closing(sqlite3.connect(run.folder / FILE)) as journal:
        stored = "\n".join(journal.iterdump())
    assert json.dumps(server.requests).count(read(0)) == 4
    assert stored.count(read(0)) == 1
