"""A user's own proposer and strategy, and the keywords that searches and evaluations share."""

import inspect
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted import last, say, text_of

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")

DOCS = Path(__file__).parents[2] / "docs"
ROWS = [
    {
        "id": f"{split}{n}",
        "input": f"my {topic} {split}-{n + 10}",
        "expected": label,
        "split": split,
    }
    for split in ("train", "val", "test")
    for n, (topic, label) in enumerate([("invoice", "billing"), ("parcel", "delivery")] * 2)
]
RULE = "Route by topic."


def small(request):
    if RULE in text_of(request) or len(request["messages"]) > 2:
        return say("billing" if "invoice" in last(request) else "delivery")
    return say("unsure")


@pytest.fixture
def search(server):
    model = server.model("small", small)
    task = hs.Task("Label it.", ROWS)
    return lambda **options: hs.optimize(task, model=model, run_dir="run", **options)


def updating(**update):
    return lambda brief: brief.harness.model_copy(update=update)


def strategy(steps):
    return SimpleNamespace(steps=steps)


def test_a_function_reads_train_failures_and_may_return_lists_and_dicts(search):
    seen = []

    def propose(brief):
        seen.extend((one.case.split, one.trajectory.answer) for one in brief.failures)
        decoding = brief.harness.decoding.model_copy(update={"answer_choices": []})
        brief.harness.skills["tone"] = {"text": "Be brief."}
        return brief.harness.model_copy(update={"rules": [RULE], "decoding": decoding})

    run = search(proposer=propose)
    assert set(seen) == {("train", "unsure")} and (run.before, run.after) == (0, 1)
    assert run.best == hs.Harness(rules=[RULE], skills={"tone": {"text": "Be brief."}})
    assert run.start == hs.Harness() and RULE in run.edits[0].summary


@pytest.mark.parametrize("name", ["racing", "pareto"])
@pytest.mark.parametrize(("misses", "after"), [(4, 1), (5, 0)])
def test_five_misses_in_a_row_end_the_search(name, misses, after, search):
    replies = [None] * misses + [hs.Harness(rules=[RULE])]
    run = search(proposer=lambda _: replies.pop(0), strategy=name, workers=1)
    assert run.after == after and ("no more edits" in run.stop_reason) == (not after)


def test_a_wide_search_ends_with_the_batch_that_holds_the_fifth_miss(search):
    asked = []
    run = search(proposer=asked.append, workers=8)
    assert 5 <= len(asked) <= 6 and "no more edits" in run.stop_reason


@pytest.mark.parametrize(
    ("update", "only", "cause"),
    [
        ({"decoding": {"answer_choices": ["billing"]}}, None, "rules out the answer 'delivery'"),
        ({"rules": [RULE, "train-10 is billing."]}, None, "copies 'train-10'"),
        ({"rules": [RULE]}, ["tools"], "locks rules"),
        ({"tools": {"allow": ["nothing"]}}, None, "not a tool"),
    ],
)
def test_the_critic_judges_a_functions_edits(update, only, cause, search):
    run = search(proposer=updating(**update), only=only, strategy="pareto")
    assert run.best == hs.Harness() and cause in run.warnings[0]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lambda _: 1 / 0, r"raised ZeroDivisionError.*test_extension.py, line \d+"),
        (lambda _: {"rules": [RULE]}, "not an hs.Harness or None"),
        (updating(rules=RULE), "rules: should be a list"),
        (updating(rulez=[RULE]), "rulez: there is no such key"),
        (updating(decoding={"answer_schema": {"default": object()}}), "invalid harness"),
    ],
)
def test_a_broken_function_loses_nothing(broken, message, search, server):
    replies = [updating(rules=["Be kind."]), broken, updating(rules=[RULE])]
    options = {"proposer": lambda brief: replies.pop(0)(brief), "strategy": "pareto"}
    with pytest.raises(hs.BadInput, match=message) as raised:
        search(**options)
    run = search(**options)
    assert raised.value.run_dir == "run" and run.best.rules == (RULE,)
    assert len(server.requests) == len(set(map(text_of, server.requests)))


def yielding(*batches, **state):
    def steps(given):
        for name, value in state.items():
            setattr(given, name, value)
        for batch in batches:  # noqa: UP028 (a tuple cannot be sent the answers)
            yield batch

    return strategy(steps)


def untried(state):
    [proposal] = yield [hs.Propose(())]
    state.best = [proposal.edit]


VAL = hs.Try((), "val0")


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (yielding([hs.Try((), "test0")]), "'test0', which is not in state.train or state.val"),
        (yielding([hs.Try((0,), "val0")]), "named the edit 0"),
        (yielding([hs.Try(None, "val0")]), "None as candidate"),
        (yielding([hs.Try((), "val0", -1)]), "-1 as trial"),
        (yielding(VAL), "not a list of hs.Try"),
        (yielding([VAL], [hs.Propose((), [VAL])]), "'val0', which is not a train case"),
        (yielding([hs.Propose((), [hs.Try((), "train0")])]), "not an hs.Try that has run"),
        (yielding([VAL], best=(-1,)), "named the edit -1"),
        (yielding([VAL], best_score="high"), "not a number"),
        (yielding(*[[]] * 1000), "would never stop"),
        (strategy(untried), "without trying it"),
        (strategy(lambda _: 1 / 0), "raised ZeroDivisionError"),
        (strategy(lambda _: None), "never yields"),
        (untried, "is not a strategy"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_paid_for(broken, message, search, server):
    with pytest.raises(hs.BadInput, match=message):
        search(strategy=broken, proposer=updating(rules=[RULE]))
    assert len(server.requests) <= 1 and "test-" not in str(server.requests)


def test_a_strategy_that_never_returns_ends_with_the_proposer_or_at_the_limit(search):
    def steps(state):
        [proposal] = yield [hs.Propose(())]
        state.best = (proposal.edit,)
        for trial in range(10**6):
            yield [hs.Try(state.best, state.val[state.seed], trial), hs.Propose(())]

    options = {"strategy": strategy(steps), "proposer": updating(rules=[RULE]), "seed": 3}
    for limit, reason in [(10, "max rollouts"), (10, "max rollouts"), (99, "no more edits")]:
        run = search(max_rollouts=limit, **options)
        assert reason in run.stop_reason and run.after == 1
    assert hs.report("run")
    assert search(**options | {"strategy": yielding([VAL])}).after == 0
    assert hs.report("run")


@pytest.mark.parametrize("function", [hs.optimize, hs.evaluate])
def test_help_lists_and_explains_every_keyword(function):
    task, *names = inspect.signature(function).parameters
    assert task == "task" and {"model", "harness", "budget_usd", "agent"} <= set(names)
    assert [name for name in names if name not in function.__doc__] == []
    with pytest.raises(TypeError, match=f"{function.__name__}.*'budget'"):
        function("mine", model="small", budget=1)
    with pytest.raises(hs.BadInput, match="agent 'nobody'"):
        function(hs.Task("Label it.", ROWS), model="small", agent="nobody")


def test_a_strategy_that_proposes_first_still_gets_a_test_that_fits_the_budget(server):
    def steps(state):
        [proposal] = yield [hs.Propose(())]
        state.best = (proposal.edit,)
        yield [hs.Try(state.best, state.val[0])]

    usage = {"usage": {"prompt_tokens": 500, "completion_tokens": 900}}
    model = server.model("small", lambda request: small(request) | usage)
    rows = ROWS + [ROWS[-1] | {"id": f"more{n}", "input": f"parcel {n}"} for n in range(30)]
    task = hs.Task("Label it.", rows)
    start = hs.Harness(decoding={"max_tokens": 1000})
    run = hs.optimize(task, model=model, harness=start, strategy=strategy(steps), budget_usd=0.06)
    assert run.edits and "covers a final test of only" in run.warnings[-1]


def test_a_function_that_changes_its_brief_changes_nothing_else(search):
    def tidy(brief):
        brief.train.clear()
        return brief.harness.model_copy(update={"rules": [RULE]})

    said = []
    found = search(proposer=tidy, only="prompt,tools", meta_model="unused", on_progress=said.append)
    assert found.after > found.before
    assert any("meta-model is not used" in (progress.news or "") for progress in said)
