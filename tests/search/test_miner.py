"""The miner on workflows of different shapes, given no successful rollout to copy."""

import json
import time
from dataclasses import replace

import pytest
import shop

import harness_search as hs
from harness_search.agents.rollout import Rollout
from harness_search.harness.schema import Example
from harness_search.harness.trajectory import Event, Trajectory
from harness_search.models.usage import Usage
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief, PastEdit
from harness_search.search.proposers.miner import Miner
from harness_search.search.proposers.miner.keywords import keyword_skills
from harness_search.task.inputs.cases import load_cases
from harness_search.task.labels import labels_of


def all_edits(task, failures=(), teacher=None, harness=None, earlier=()):
    """Everything that the miner offers for one parent, in its order."""
    train = {case.id: case for case in load_cases(task) if case.split == "train"}
    first, harness = next(iter(train)), harness or hs.Harness()
    shown = [Rollout(first, 0, trajectory, hs.Score(0)) for trajectory in failures]
    labels = labels_of(load_cases(task))
    miner, attempts = Miner(0), []
    brief = Brief(
        task, harness, train, shown, None, attempts, 1, lambda: earlier, None, labels=labels
    )
    brief = replace(brief, teacher=teacher or {})
    brief = replace(brief, writes=Writes.of(brief))
    while True:
        if (offer := miner.propose(brief)).exhausted:
            return [attempt.edit for attempt in attempts]
        attempts.append(PastEdit(offer.edit, harness.hash))


def first_harness(task, **given):
    return all_edits(task, **given)[0].apply(hs.Harness())


def routes(harness):
    return {tuple(call.name for call in example.calls) for example in harness.examples}


def harmless(*functions):
    return [hs.tool(function, side_effects=False) for function in functions]


def as_train(rows):
    return [row | {"split": "train"} for row in rows]


def test_labels_become_examples_choices_and_hints():
    rows = [{"input": f"my parcel {n} is late", "expected": "delivery"} for n in range(5)]
    rows += [{"input": f"my card {n} was charged", "expected": "billing"} for n in range(5)]
    edits = all_edits(hs.Task("Label.", as_train(rows)))
    harness = edits[1].apply(edits[0].apply(hs.Harness()))
    assert len(harness.examples) == 10
    assert harness.decoding.answer_choices == ("billing", "delivery")
    assert set(harness.skills["hint_billing"].keywords) == {"billing", "card", "charged"}


@pytest.mark.parametrize(
    ("late", "keywords"),
    [
        (["order 1 for ana", "order 2 for ana"], {"late"}),
        (["order 1 for ana"] * 8, {"late"}),
        ([f"order {n}, overdue. Ana Peña" for n in range(8)], {"late", "overdue"}),
    ],
    ids=["a coincidence", "one request many times", "a regular customer"],
)
def test_a_keyword_needs_more_evidence_than_chance_and_is_no_name(late, keywords):
    others = [
        f"please send order {n} for {name}" for n in range(3) for name in ("tom", "zoe", "sam")
    ]
    hint = keyword_skills({"late": late, "send": others})[0]
    assert set(hint.skill.keywords) == keywords


def test_keywords_of_thousands_of_requests_are_found_quickly():
    topics = [f"topic{letter}" for letter in "abcdefghij"]
    requests = {topic[-1]: [f"order {n} account {topic}" for n in range(400)] for topic in topics}
    began = time.process_time()
    assert [hint.skill.keywords for hint in keyword_skills(requests)] == [(one,) for one in topics]
    assert time.process_time() - began < 2


def test_answers_that_never_repeat_are_not_made_choices():
    rows = [{"input": f"{n} + {n}", "expected": str(2 * n)} for n in range(12)]
    assert first_harness(hs.Task("Add.", as_train(rows))).decoding.answer_constraint is None


def test_json_answers_get_a_schema():
    rows = [{"input": f"n {n}", "expected": {"n": n, "odd": bool(n % 2)}} for n in range(6)]
    schema = first_harness(hs.Task("Read.", as_train(rows))).decoding.answer_schema
    assert schema["properties"] == {"n": {"type": "number"}, "odd": {"type": "boolean"}}


def test_it_finds_the_one_action_that_the_grader_wants():
    harness = first_harness(hs.load_task("support"))
    assert len(harness.examples) == 20 and len(harness.tools.allow) == 5
    assert all(e.calls[0].arguments["order_id"] in e.input for e in harness.examples)
    assert harness.hooks["done"].tools == harness.tools.allow


def test_an_answer_that_a_tool_reveals_is_looked_up_and_not_guessed():
    harness = first_harness(shop.task)
    assert routes(harness) == {("find_order",)}


@pytest.mark.parametrize(
    ("rollouts", "stages"),
    [
        ([(0, ["ok"])], []),
        ([(0, [])], [("find_order",), ("finish",)]),
        ([(0, []), (1, ["error"])], []),
    ],
    ids=["fails after the call", "skips the call", "rightly answers after an error"],
)
def test_stages_need_a_failure_that_calls_for_them(rollouts, stages):
    def rollout(score, statuses):
        events = tuple(Event("call", "", "find_order", {}, status=one) for one in statuses)
        return Rollout("other", 0, Trajectory(events, "answered", "lost", Usage()), hs.Score(score))

    task = replace(shop.task, cases=as_train([shop.CASES[0] | {"id": "other"}, *shop.CASES[1:9]]))
    harness = first_harness(task, earlier=[rollout(*one) for one in rollouts])
    assert [stage.tools for stage in harness.tools.stages] == stages


def test_it_follows_an_argument_from_one_result_to_the_next_call():
    def find_user(email: str) -> dict:
        return {"user_id": f"U{len(email)}", "plan": "basic"}

    def unlock(state, user_id: str) -> str:
        state.append(user_id)
        return "ok"

    def ping(host: str) -> str:
        return "pong"

    def grade(case, outcome):
        return outcome.state == [f"U{len(case.input.split()[-1])}"]

    rows = as_train({"input": f"Locked out: {'a' * n}@example.com"} for n in range(1, 7))
    task = hs.Task("Help.", rows, harmless(ping, unlock, find_user), grade, setup=lambda case: [])
    task = replace(task, locked=["code"])  # else the two calls are compiled into one
    harness = first_harness(task)
    assert routes(harness) == {("find_user", "unlock")} and len(harness.examples) == 6


def test_a_decision_that_rests_on_a_record_is_shown_with_its_look_up():
    def decide(order_id: str, verdict: str) -> str:
        return "noted"

    def grade(case, outcome):
        return [c.arguments for c in outcome.calls if c.name == "decide"] == [
            json.loads(case.expected)
        ]

    rows = as_train(
        {"input": f"Refund A{n}", "expected": json.dumps({"order_id": f"A{n}", "verdict": "yes"})}
        for n in range(4)
    )
    task = hs.Task(
        "Decide by the order's status.", rows, [*shop.task.tools, *harmless(decide)], grade
    )
    assert routes(first_harness(task)) == {("find_order", "decide")}


def test_rehearsing_makes_no_side_effect():
    sent = []

    @hs.tool(side_effects=True)
    def email(to: str) -> None:
        sent.append(to)

    rows = as_train({"input": f"Write to u{n}@example.com"} for n in range(3))
    task = hs.Task("Help.", rows, [email], lambda case, outcome: len(outcome.calls) == 1)
    assert routes(first_harness(task)) == {("email",)} and sent == []


def test_a_teachers_trace_is_used_where_nothing_can_be_guessed():
    task = hs.Task(
        "Help.", [{"id": "a", "input": "x", "split": "train"}], shop.task.tools, lambda c, o: 0
    )
    trace = Example(
        input="x", calls=[{"name": "get_weather", "arguments": {"city": "Oslo"}}], case="a"
    )
    assert all_edits(task) == []
    assert first_harness(task, teacher={"a": trace}).examples == (trace,)


def called(name, result="ok", **arguments):
    return Event("call", result, name, arguments)


@pytest.mark.parametrize(
    ("events", "ending", "remedy"),
    [
        ([called("get_weather", city="x")] * 4, "stuck", "refuse a repeated call"),
        ([], "answered", "require a tool call"),
        ([], "answered", "refuse to stop early"),
        (
            [called("find_order", order_id="Z1")],
            "answered",
            "refuse a made-up order_id in find_order",
        ),
        ([called("get_weather", "x" * 9000, city="x")], "answered", "trim long results"),
        ([called("get_weather", city="x")], "context_overflow", "summarise old steps"),
    ],
)
def test_a_hook_is_offered_only_against_a_failure_that_was_seen(events, ending, remedy):
    failure = Trajectory(tuple(events), "", ending, Usage())
    assert remedy in [edit.summary for edit in all_edits(shop.task, [failure])]
    assert remedy not in [edit.summary for edit in all_edits(shop.task)]


def test_locked_parts_are_left_alone():
    task = hs.Task("Help.", shop.CASES, shop.task.tools, locked=["tools", "examples"])
    edits = all_edits(task)
    assert edits and all(edit.parts.isdisjoint(task.locked) for edit in edits)


def test_the_miner_reads_the_failures_that_it_was_not_shown_before_it_gives_up():
    task = hs.Task(
        "Write.", [{"input": "a", "split": "train"}], grade=lambda *_: 0, locked=["examples"]
    )
    train = {case.id: case for case in load_cases(task)}
    cut_off = Rollout(*train, 0, Trajectory((), "", "cut_off", Usage()), hs.Score(0))
    brief = Brief(task, hs.Harness(), train, [], None, [], 1, lambda: [cut_off], None)
    assert Miner(0).propose(brief).edit.summary == "ask for short replies"
    passed = replace(cut_off, score=hs.Score(1))
    assert Miner(0).propose(replace(brief, earlier=lambda: [cut_off, passed])).exhausted
