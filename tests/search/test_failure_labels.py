import json
import re
import sqlite3
from contextlib import closing

import pytest
import shop
from scripted import call, error, finish, last, say, text_of

import harness_search as hs
from harness_search.runs.journal import FILE

pytestmark = pytest.mark.usefixtures("in_tmp")


class Reads:
    """Notes each failure's label, and aims a proposal at that of a validation case."""

    def steps(self, state):
        results = yield [hs.Try((), case) for case in (*state.val, *state.train)]
        self.modes = [result.mode for result in results]
        yield [hs.Propose((), (hs.Try((), state.train[0]),), self.modes[0])]


def labels(server, expected, script, tools=(), more=None, **options):
    """The labels, validation first, and the target that the proposer got."""
    cases = [
        {"input": f"Item {n}", "expected": one, "split": ["val", "train", "test"][n // 2]}
        | (more or {})
        for n, one in enumerate(expected)
    ]
    strategy, targets = Reads(), []
    hs.optimize(
        hs.Task("Answer.", cases, tools),
        model=server.model("small", script),
        proposer=lambda brief: targets.append(brief.target),
        strategy=strategy,
        **options,
    )
    return strategy.modes, *targets


RECORDS = [{"kind": "bug", "total": n} for n in range(6)]


@pytest.mark.parametrize(
    ("expected", "answer", "label"),
    [
        (["bug"] * 4 + ["idea"] * 2, "IDEA", "expected bug, got idea"),
        (["bug"] * 6, "It is hard to say.", "expected bug, got no label"),
        ([f"text {n}" for n in range(6)], "text 9", "wrong answer"),
        (RECORDS, json.dumps({"kind": "bug", "total": 9}), "field total: wrong"),
        (RECORDS, json.dumps({"total": 9}), "field kind: missing"),
        (RECORDS, "bug", "expected a JSON object"),
    ],
)
def test_a_label_says_how_the_answer_differs(server, expected, answer, label):
    assert labels(server, expected, lambda _: say(answer)) == ([label] * 4, label)


@pytest.mark.parametrize(
    ("first", "label"),
    [
        (call("find_order", order_id="A2"), "wrong order_id in find_order"),
        (call("get_weather", city="Oslo"), "expected a call of find_order, got get_weather"),
        (finish("no"), "expected a call of find_order, got none"),
    ],
)
def test_a_label_names_the_first_call_that_differs_from_a_solution(server, first, label):
    def model(request):
        return finish("no") if request["messages"][-1]["role"] == "tool" else first

    solution = {"calls": [{"name": "find_order", "arguments": {"order_id": "A1"}}]}
    assert labels(server, ["yes"] * 6, model, shop.task.tools, solution)[0] == [label] * 4


def test_a_validation_answer_does_not_reach_the_proposer_in_a_label(server):
    modes, target = labels(server, ["rare"] * 2 + ["bug"] * 4, lambda _: say("no"))
    assert (modes[0], target) == ("expected rare, got no label", None)


def fields(**values):
    text = "".join(f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in values.items())
    return say(f"{text}[[ ## completed ## ]]")


def doctor(request):
    if "[[ ## known ## ]]" in last(request):
        return fields(same_as=1)
    return fields(step=1, failure_class="knowledge", cause=re.search(r"Item \d+", last(request))[0])


def test_validation_shares_the_diagnosed_modes_and_lends_them_no_text(server):
    model = server.model("doctor", doctor)
    found = labels(server, ["bug"] * 6, lambda _: say("no"), diagnosis_model=model)
    assert found == (["knowledge: cause 1"] * 4, "knowledge: cause 1")


def search(server, answer="text {}", doctor=doctor, small=None, **options):
    """Every case fails, and no edit helps."""

    def meta(request):
        if not request.get("tools"):
            return doctor(request)
        rule = f"Be {'so ' * text_of(request).count('Predicted:')}careful."
        usage = {"prompt_tokens": 10_500, "completion_tokens": 20}  # whatever the request's size
        return shop.submit({"op": "change_rules", "add": [rule]}) | {"usage": usage}

    splits = ["train"] * 8 + ["val"] * 8 + ["test"]
    cases = [
        {"input": f"Item {n}", "expected": answer.format(n), "split": split}
        for n, split in enumerate(splits)
    ]
    return hs.optimize(
        hs.Task("Answer.", cases),
        model=small or server.model("small", lambda _: say("no")),
        proposer="meta",
        meta_model=server.model("meta", meta),
        **{"max_rollouts": 120, "workers": 1} | options,
    )


def diagnoses(server):
    return [last(one) for one in server.sent_to("meta") if "[[ ## trajectory" in last(one)]


@pytest.mark.parametrize(
    ("answer", "options", "is_diagnosed"),
    [("text {}", {}, True), ("text {}", {"diagnosis_model": "none"}, False), ("bug", {}, False)],
)
def test_the_meta_model_diagnoses_only_failures_that_look_alike(
    server, answer, options, is_diagnosed
):
    run = search(server, answer, **options)
    assert bool(diagnoses(server)) == is_diagnosed
    assert run.spent_usd == pytest.approx(server.billed_usd)
    read = "".join(text_of(one) for one in server.sent_to("meta") if one.get("tools"))
    assert not re.search(r"(Item|text) (8|9|1\d)\b", read)


def test_a_meta_model_that_diagnoses_badly_is_asked_three_times_and_stops_nothing(server):
    replies = [
        fields(step="the first", failure_class="knowledge", cause="x"),
        fields(step=1, failure_class="bad luck", cause="x"),
        error(400, "The input was flagged by our content filter."),
    ]
    assert search(server, doctor=lambda _: replies.pop()).stop_reason == "max rollouts"
    assert len(diagnoses(server)) == 3


@pytest.mark.parametrize("workers", [1, 4])
def test_a_refused_default_diagnosis_ends_the_diagnoses_also_for_a_resume(server, workers):
    options = {"run_dir": "run", "workers": workers}
    run = search(server, doctor=lambda _: error(400, "No."), **options)
    refused = diagnoses(server)
    assert run.stop_reason == "max rollouts" and 1 <= len(refused) <= 3
    assert run.spent_usd == pytest.approx(server.billed_usd)
    assert search(server, max_rollouts=145, **options).rollouts > run.rollouts
    assert diagnoses(server) == refused


def test_a_refusal_by_a_named_diagnosis_model_stops_the_search(server):
    with pytest.raises(hs.Outage, match="refused the request"):
        search(server, diagnosis_model=server.model("doctor", lambda _: error(400, "No.")))


def test_an_outage_in_a_default_diagnosis_stops_the_search_and_a_resume_diagnoses(server):
    with pytest.raises(hs.Outage, match="no valid key"):
        search(server, doctor=lambda _: error(401), run_dir="run")
    before = len(diagnoses(server))
    search(server, run_dir="run")
    assert len(diagnoses(server)) >= before + 3


def test_a_free_models_tokens_buy_no_diagnoses(server):
    def harmed_by_edits(request):
        number = int(re.search(r"Item (\d+)", last(request))[1])
        is_right = number % 2 and "careful" not in text_of(request)
        usage = {"prompt_tokens": 100_000, "completion_tokens": 20}
        return say(f"text {number}" if is_right else "no", usage=usage)

    def dear(request):
        return doctor(request) | {"usage": {"prompt_tokens": 20_000, "completion_tokens": 20}}

    small = server.model("small", harmed_by_edits, price=(0, 0))
    search(server, doctor=dear, small=small, max_rollouts=60)
    assert len(diagnoses(server)) == 3


def test_the_limit_does_not_change_what_is_diagnosed(server):
    """Else a search that goes on under a higher limit would leave the path that it paid for."""
    search(server)
    short = diagnoses(server)
    search(server, max_rollouts=145)
    assert short and diagnoses(server)[len(short) :][: len(short)] == short


def test_pareto_pays_for_no_diagnosis_of_a_validation_case(server):
    model = server.model("doctor", doctor)
    search(server, strategy="pareto", diagnosis_model=model, max_rollouts=20)
    read = re.findall(r"Item (\d+)", "".join(map(last, server.sent_to("doctor"))))
    assert read and max(map(int, read)) < 8


def test_a_search_that_the_release_began_keeps_its_labels(server):
    def modes():
        return labels(server, ["bug"] * 6, lambda _: say("no"), run_dir="run")[0]

    assert modes() == ["expected bug, got no label"] * 4
    with closing(sqlite3.connect(f"run/{FILE}")) as journal, journal:
        journal.execute("DELETE FROM notes WHERE key = 'width'")  # the release noted none
    assert modes() == ["wrong answer"] * 4
