import json
import re

import pytest
import shop
from scripted import call, finish, last, say, text_of

import harness_search as hs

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
    return strategy.modes, targets[0]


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


@pytest.mark.parametrize(
    ("answer", "options", "is_diagnosed"),
    [("text {}", {}, True), ("text {}", {"diagnosis_model": "none"}, False), ("bug", {}, False)],
)
def test_the_meta_model_diagnoses_only_failures_that_look_alike(
    server, answer, options, is_diagnosed
):
    def meta(request):
        if not request.get("tools"):
            return doctor(request)
        return shop.submit({"op": "change_rules", "add": [f"Be {'so ' * len(server.requests)}."]})

    splits = ["train"] * 8 + ["val"] * 8 + ["test"]
    cases = [
        {"input": f"Item {n}", "expected": answer.format(n), "split": split}
        for n, split in enumerate(splits)
    ]
    run = hs.optimize(
        hs.Task("Answer.", cases),
        model=server.model("small", lambda _: say("no")),
        meta_model=server.model("meta", meta),
        max_rollouts=120,
        workers=1,
        **options,
    )
    diagnoses = [text_of(one) for one in server.sent_to("meta") if not one.get("tools")]
    assert bool(diagnoses) == is_diagnosed
    assert run.spent_usd == pytest.approx(server.billed_usd)
