"""What the meta-agent sees of train cases, and how it patches and tries a draft."""

import json
import re
from pathlib import Path

import pytest
import shop
from scripted import call, finish, in_turn, say, text_of, together, tool_names

import harness_search as hs
from harness_search.harness.difference import operations_between
from harness_search.harness.edit import apply_operations
from harness_search.search.proposers.patches import changed, read_changes

pytestmark = pytest.mark.usefixtures("in_tmp")
HOOK = 'def before_finish(answer, calls):\n    call_tool("get_weather", city="Oslo")'
ORDERS = hs.Task(
    "Say what has become of the order.",
    [
        case | {"id": f"c{n}", "split": ["train", "val", "test"][n // 6]}
        for n, case in enumerate(shop.CASES[:18])
    ],
    shop.task.tools,
)


class Keeps:
    def __init__(self, rounds=1):
        self.rounds = rounds

    def steps(self, state):
        for _ in range(self.rounds):
            shown = hs.Try(state.best, state.train[0])
            yield [shown]
            [proposal] = yield [hs.Propose(state.best, (shown,))]
            if proposal.edit is not None:
                state.best = (*state.best, proposal.edit)
        yield [hs.Try(state.best, state.train[0])]


def converse(server, *moves, task=ORDERS, small=shop.small_model, rounds=1, **settings):
    """The run, and the results of the last conversation's calls."""
    meta = server.model("meta", in_turn(*moves))
    settings = {"proposer": "meta", "strategy": Keeps(rounds), "embedding_model": "none"} | settings
    run = hs.optimize(task, model=server.model("small", small), meta_model=meta, **settings)
    messages = server.sent_to("meta")[-1]["messages"]
    return run, [message["content"] for message in messages if message["role"] == "tool"]


def draft(*operations):
    return call("draft_edit", operations=list(operations))


def test_it_sees_each_train_case_and_what_an_earlier_edit_changed(server):
    rule = {"op": "change_rules", "add": ["Use find_order."]}
    converse(server, shop.submit(rule), finish("None."), rounds=2)
    first, second = map(text_of, server.sent_to("meta"))
    assert "2 of 6 pass" in first and "2 expected packed, got lost" in first
    assert "c0 0 | Where is order A100? | want packed | got lost" in first
    assert "c1 1 | Where is order A101?" in first and "A106" not in first
    assert "6 of 6 pass" in second
    assert "fixed 4 (" in second and "and broke 0 of 6 train cases" in second


def test_a_beginning_that_all_requests_share_is_shown_once(server):
    start = "You are writing to the help desk of a shop that sells garden tools."
    cases = [case | {"input": f"{start} {case['input']}"} for case in ORDERS.cases]
    converse(server, finish("None."), task=hs.Task("Help.", cases), small=lambda _: say("lost"))
    seen = text_of(server.sent_to("meta")[0])
    assert seen.count(start) == 1 and "c0 0 | A100? | want packed" in seen


def test_code_that_acts_on_the_answer_or_hands_over_can_be_tried(server):
    source = """def after_answer(answer, calls):
    if answer == "lost":
        hand_over("not my work")
    return call_tool("find_order", order_id=REQUEST.split()[-1][:-1])["status"]"""
    _, told = converse(
        server,
        draft({"op": "set_hook_code", "name": "h", "source": source}),
        call("try_calls", case="all", calls=[{"tool": "finish", "arguments": {"message": "go"}}]),
        call("try_with_model"),
        finish("No."),
    )
    assert "Mean score: 1.000 on 6" in told[1]
    assert "broke 2" in told[2] and "handed the case over: not my work" in told[2]
    assert "| the model said lost |" in told[2]


def test_a_try_of_several_cases_says_why_a_hook_crashed(server):
    source = "def after_answer(answer, calls):\n    return {}[answer]"
    hook = {"op": "set_hook_code", "name": "h", "source": source}
    _, told = converse(server, draft(hook), call("try_with_model"), finish("No."))
    assert told[1].count("KeyError") == 6


def hook(source):
    return {"op": "set_hook_code", "name": "h", "source": source}


def test_a_try_of_logged_steps_says_why_a_hook_crashed(server):
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    found = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    reply = {"role": "assistant", "tool_calls": [found]}
    logs = [
        {"tools": tools, "messages": [{"role": "user", "content": f"Order A{n}"}, reply]}
        for n in range(20)
    ]
    Path("logs.jsonl").write_text("\n".join(map(json.dumps, logs)))
    drafted = draft(hook("def before_call(n, a, calls): return 1 / 0"))
    replies = drafted, call("try_with_model"), finish("No.")
    _, told = converse(server, *replies, task="logs.jsonl", small=lambda _: call("find"))
    assert told[1].count("ZeroDivisionError") > 1


def test_a_try_says_why_a_hook_crashed_in_a_subagent(server):
    def small(request):
        if "aide" in tool_names(request):
            return call("aide", request="x")
        return call("find_order", order_id="A100") if "AIDE" in text_of(request) else say("no")

    crashing = hook("def before_call(name, a, calls): return {}[name] if name != 'aide' else None")
    aide = {"description": "d", "prompt": "AIDE", "tools": ["find_order"]}
    drafted = draft(crashing, {"op": "set_subagent", "name": "aide", "subagent": aide})
    _, told = converse(server, drafted, call("try_with_model"), finish("No."), small=small)
    assert "KeyError" in told[1]


def test_a_hook_that_crashes_in_a_new_way_does_not_fail_as_before(server):
    source = "def after_answer(answer, calls): return "
    start = hs.Harness(code={"hooks": {"h": source + "{}[answer]"}})
    drafted = draft(hook(source + "1 / 0"))
    _, told = converse(server, drafted, call("try_with_model"), finish("No."), harness=start)
    assert "ZeroDivisionError" in told[1]


def test_it_is_told_of_a_low_step_limit_and_that_cases_have_no_answers(server):
    cases = [{key: case[key] for key in ("input", "split")} for case in ORDERS.cases]
    task = hs.Task("Help.", cases, grade=lambda _, got: got == "yes", max_steps=3)
    _, told = converse(
        server, call("read", name="answers"), finish("No."), task=task, small=lambda _: say("no")
    )
    assert "## Step limit\n3 a turn" in text_of(server.sent_to("meta")[0])
    assert "The cases hold no answers" in told[0]


def test_it_tries_a_draft_on_many_cases_and_on_its_own_requests(server):
    example = {"input": "Where is order B1?", "answer": "lost"}
    run, told = converse(
        server,
        draft(
            {"op": "set_examples", "examples": [example]},
            {"op": "set_hook_code", "name": "h", "source": HOOK},
        ),
        call("try_with_model", case="failed"),
        call("try_with_model", case="c0", requests=True),
        call("try_with_model", inputs=["Has A300 come?"]),
        *(call("try_with_model", case=f"c{number}") for number in range(6)),
        shop.submit(),
    )
    assert "4 of 4 pass" in told[1] and "fixed 4 (" in told[1]
    assert "--- Request 1 to the model" in told[2] and "user: Where is order B1?" in told[2]
    assert "made 1 calls:\nget_weather(city='Oslo') -> Sunny." in told[2]
    assert "Request: Has A300 come?" in told[3] and "Answer: shipped" in told[3]
    assert all("Score: 1" in text for text in told[4:]) and len(told) == 10
    assert [one.written for one in hs.Harness.load(run.best_dir).examples] == [True]


def test_its_examples_teach_the_router_and_are_marked_in_the_saved_bank(server):
    def rows(split, *texts):
        return [{"input": text, "expected": label, "split": split} for text, label in texts]

    common = [
        (f"{text} {n}", label)
        for n in range(6)
        for text, label in (("my parcel is late", "post"), ("reset my password", "login"))
    ]
    cases = rows("train", *common) + rows("val", ("parcel lost", "post"))
    cases += rows("test", ("my authenticator is late", "login"))
    written = [
        {"input": f"{word} authenticator is late", "answer": "login"}
        for word in ("the", "our", "an")
    ]
    faulty = [{"input": "my parcel is late 1", "answer": "post"}, {"input": "x", "answer": "other"}]
    router = {"op": "set_router", "router": {"decide_above": 0}}
    own = call("try_with_model", inputs=["my authenticator is late"])
    run, told = converse(
        server,
        draft(router),
        own,
        draft({"op": "change_bank", "add": written + faulty}),
        draft({"op": "change_bank", "remove": [one["input"] for one in faulty]}),
        own,
        shop.submit(),
        task=hs.Task("Sort it.", cases),
        small=lambda _: say("post"),
    )
    assert "Answer: post" in told[1] and "Answer: login" in told[4]
    assert "is a train case" in told[2] and "not a label" in told[2] and told[3] == "Drafted."
    saved = hs.Harness.load(run.best_dir)
    assert [step.request for step in saved.bank.steps if step.written] == [
        one["input"] for one in written
    ]
    assert saved == run.best and not saved.bank_examples and run.after == 1


class Subsets:
    """Asks for each edit on top of the earlier ones, runs these subsets, and asks once more."""

    def __init__(self, edits, subsets):
        self.edits, self.subsets, self.proposals, self.results = edits, subsets, [], []

    def steps(self, state):
        for count in range(self.edits):
            self.proposals += yield [hs.Propose(tuple(range(count)), ())]
        self.results = yield [hs.Try(one, case) for one in self.subsets for case in state.train]
        yield [hs.Propose(self.subsets[-1], ())]


def test_an_edit_is_judged_by_any_two_harnesses_that_differ_in_it(server):
    rules = [{"op": "change_rules", "add": [text]} for text in ("Hi.", "Use find_order.", "Bye.")]
    strategy = Subsets(3, [(2,), (1, 2)])
    converse(server, *map(shop.submit, rules), finish("None."), strategy=strategy)
    seen = text_of(server.sent_to("meta")[-1])
    assert re.search(r"edit-2: .* fixed 4 .* broke 0 of 6", seen)
    assert re.search(r"edit-1: .* fixed 0 and broke 0 of 6", seen)


def test_patches_and_bank_changes_run_without_the_edits_before_them(server):
    tool = 'def look() -> str:\n    """Looks."""\n    return "old"'
    own = [{"input": f"Is parcel {name} here?", "answer": "lost"} for name in ("one", "two")]
    first = [
        {"op": "set_tool_code", "name": "look", "source": tool},
        {"op": "set_examples", "examples": [{"input": "old", "calls": [{"name": "look"}]}]},
        {"op": "set_similar", "similar": {}},
        {"op": "change_bank", "add": own},
    ]
    second = [
        {"op": "patch", "old": "parcel one", "new": "parcel 1"},
        {"op": "patch", "old": "input: old", "new": "input: new"},
    ]
    third = [
        {"op": "patch", "file": "tools/look.py", "old": "old", "new": "new"},
        {"op": "change_bank", "remove": ["Is parcel two here?"]},
    ]
    strategy = Subsets(3, [(1,), (2,), (1, 2), (0, 2), (0, 1, 2)])
    moves = (shop.submit(*operations) for operations in (first, second, third))
    converse(server, *moves, finish("None."), strategy=strategy)
    assert [one.edit for one in strategy.proposals] == [0, 1, 2]
    assert len(strategy.results) == 30 and {one.score for one in strategy.results} == {0, 1}


def test_a_case_that_an_example_for_the_bank_copies_does_not_judge_the_edit(server):
    copy = {"input": "Tell me, where is order A100?", "answer": "packed"}
    operations = [{"op": "set_similar", "similar": {}}, {"op": "change_bank", "add": [copy]}]
    strategy = Subsets(1, [(0,)])
    converse(server, shop.submit(*operations), finish("None."), strategy=strategy)
    assert strategy.proposals[0].examples == {"c0"}


def test_failures_of_an_earlier_harness_are_not_shown(server):
    class ShowsOlder:
        def steps(self, state):
            yield [older := hs.Try((), "c0")]
            yield [hs.Propose((), (older,))]
            yield [hs.Propose((0,), (older,))]

    rule = {"op": "change_rules", "add": ["Use find_order."]}
    converse(server, shop.submit(rule), finish("None."), strategy=ShowsOlder())
    first, second = map(text_of, server.sent_to("meta"))
    assert "- c0: score 0" in first and "- c0: score 0" not in second and "c0 1 |" in second


HARNESS = hs.Harness(
    rules=["Say lost if it is lost."],
    examples=[{"input": "a", "answer": "lost"}, {"input": "b", "answer": "packed"}],
    code={"hooks": {"h": HOOK}},
)


def patched(*changes):
    return changed(HARNESS, read_changes(list(changes)), "Be kind.")


def test_code_may_be_broken_between_two_patches():
    edited = patched(
        {"op": "patch", "old": "call_tool(", "new": "print(call_tool("},
        {"op": "patch", "old": '"Oslo")', "new": '"Oslo"))'},
    )
    assert edited.code.hooks["h"].endswith('print(call_tool("get_weather", city="Oslo"))')


def test_a_syntax_error_quotes_its_line():
    with pytest.raises(hs.BadInput, match=r'h.py: line 2: .*: `call_tool\("get_weather", city=\)`'):
        patched({"op": "patch", "old": '"Oslo"', "new": ""})


MISPLACED = draft({"op": "patch", "old": "nowhere", "new": ""})


@pytest.mark.parametrize(
    "drafts",
    [
        [MISPLACED],
        [MISPLACED, draft({"op": "change_rules", "add": ["Old."]})],
        [call("draft_edit", operation=[])],
    ],
    ids=["alone", "before one that works", "with a wrong argument"],
)
def test_after_a_failed_draft_that_reply_does_not_try_or_submit_the_old_one(server, drafts):
    run, told = converse(
        server,
        draft({"op": "change_rules", "add": ["Old."]}),
        together(*drafts, call("try_with_model"), shop.submit()),
        shop.submit({"op": "change_rules", "add": ["New."]}),
    )
    assert ["Not run" in text for text in told] == [False] * (1 + len(drafts)) + [True, True]
    assert run.best.rules == ("Old.", "New.")


def test_one_reply_may_draft_and_try_twice(server):
    first, second = (draft({"op": "set_prompt", "text": text}) for text in ("Help.", "Be kind."))
    trying = call("try_with_model")
    _, told = converse(server, together(first, trying, second, trying), shop.submit())
    assert ["of 6 pass" in text for text in told] == [False, True, False, True]


def test_patches_change_only_what_they_name():
    edited = patched(
        {"op": "patch", "old": "lost", "new": "gone", "all": True},
        {"op": "patch", "file": "hooks/h.py", "old": "Oslo", "new": "Rome"},
        {"op": "patch", "file": "prompt.md", "old": "kind", "new": "brief"},
        {"op": "remove_examples", "inputs": ["b"]},
    )
    assert edited == hs.Harness(
        prompt="Be brief.",
        rules=["Say gone if it is gone."],
        examples=[{"input": "a", "answer": "gone"}],
        code={"hooks": {"h": HOOK.replace("Oslo", "Rome")}},
    )
    assert apply_operations(HARNESS, operations_between(HARNESS, edited)) == edited


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"op": "patch", "old": "lost", "new": ""}, "occurs 3 times"),
        ({"op": "patch", "old": "Paris", "new": "", "all": True}, "occurs 0 times"),
        ({"op": "patch", "file": "../x", "old": "a", "new": ""}, "no file"),
        ({"op": "patch", "old": "rules:", "new": "laws:"}, "harness draft: laws"),
        ({"op": "patch", "old": "calls):", "new": ""}, "hooks/h.py"),
        ({"op": "remove_examples", "inputs": ["c"]}, "no worked example"),
    ],
)
def test_a_faulty_patch_names_its_cause(change, cause):
    with pytest.raises(hs.BadInput, match=cause):
        patched(change)
