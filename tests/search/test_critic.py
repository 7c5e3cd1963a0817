from dataclasses import replace
from pathlib import Path

import pytest
import shop
from hypothesis import given
from hypothesis import strategies as st

import harness_search as hs
from harness_search.harness.difference import operations_between
from harness_search.harness.edit import Edit, apply_operations
from harness_search.harness.pruning import pruned
from harness_search.harness.schema import parts_outside
from harness_search.search.critic.review import Rejected, review_authored
from harness_search.search.proposers.brief import Brief, PastEdit, allowed_edit_chars
from harness_search.task.inputs.cases import load_cases
from harness_search.task.labels import labels_of

CITIES = "Paris Lima Oslo Rome Quito Accra Hanoi Dakar Bern Riga".split()  # noqa: SIM905
INVOICES = [
    hs.Case("row-one", "invoice ZX-4417 on form W-22", "918.40"),
    hs.Case("inv-0072", "invoice QQ-1001 on form W-22, code HS-8471", "3600"),
    hs.Case("row-3", "please send the blue invoice to ann@shop.example", {"total": 77.25}),
    hs.Case("row-4", "what did we pay for the oak desk", "It was paid for in full last May"),
]
CAPITALS = [hs.Case(f"c{n}", f"capital {n}", city) for n, city in enumerate(CITIES)]
LABELLED = [hs.Case(f"c{n}", f"text {n}", "tier_10" if n else "tier_25") for n in range(6)]


def brief_of(cases=INVOICES, **changes):
    task = hs.Task("Total the invoice. HS-8471 is a computer.", [], shop.task.tools)
    train = {case.id: case for case in cases}
    return replace(Brief(task, hs.Harness(), train, [], None, [], 1, list, None), **changes)


def edit_of(*operations):
    return Edit(summary="s", failure_class="knowledge", prediction="p", operations=operations)


def rule(text):
    return {"op": "change_rules", "add": [text]}


def tool(text, name="work"):
    source = f'def {name}():\n    """Work."""\n    return {text!r}'
    return {"op": "set_tool_code", "name": name, "source": source}


def hook(text):
    source = f"def before_finish(answer, calls):\n    return {text!r}"
    return {"op": "set_hook_code", "name": "h", "source": source}


PLACES = [
    rule,
    tool,
    hook,
    lambda text: {"op": "set_prompt", "text": text},
    lambda text: {"op": "set_plan", "steps": [text]},
    lambda text: {"op": "set_skill", "name": "s", "skill": {"text": text}},
    lambda text: {"op": "set_hook", "name": "h", "hook": {"kind": "reminder", "text": text}},
    lambda text: {"op": "describe_tool", "tool": "find_order", "description": text},
    lambda text: {
        "op": "set_subagent",
        "name": "a",
        "subagent": {"description": "d", "prompt": text},
    },
]


@pytest.mark.parametrize("place", PLACES)
def test_a_case_may_not_be_copied_into_any_part(place):
    with pytest.raises(Rejected, match=r"'zx-4417' from the train case row-one"):
        review_authored(edit_of(place("For ZX-4417, answer 918.40.")), brief_of())


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("The total is 918.4", INVOICES),
        ("Case inv-0072 is special.", INVOICES),
        ("Write to Ann@shop.example.", INVOICES),
        ("Say 77.25.", INVOICES),
        ("'What did we pay for the oak desk?' means furniture.", INVOICES),
        ("Say: it was paid for in full last May.", INVOICES),
        ("One is Lima, two is Oslo, three is Rome.", CAPITALS),
    ],
)
def test_what_is_particular_is_rejected(text, cases):
    with pytest.raises(Rejected, match="copies"):
        review_authored(edit_of(rule(text)), brief_of(cases))


@pytest.mark.parametrize(
    ("operation", "cases"),
    [
        (rule("Form W-22 is in cents."), INVOICES),
        (rule("HS-8471 is free of duty."), INVOICES),
        (rule("Ids look like AB-1234."), INVOICES),
        (tool("An hour has 3600 seconds."), INVOICES),
        (rule("Name the city alone, as in Paris."), CAPITALS),
        (rule("Choose tier_10 or tier_25."), LABELLED),
        ({"op": "set_decoding", "decoding": {"answer_choices": CITIES}}, CAPITALS),
    ],
)
def test_what_is_general_passes(operation, cases):
    assert review_authored(edit_of(operation), brief_of(cases)) == edit_of(operation)


@pytest.mark.parametrize(
    "example",
    [
        {"input": INVOICES[0].input},
        {"input": INVOICES[0].input, "case": "row-3"},
        {"input": "Total ZX-4417, please."},
    ],
)
def test_a_worked_example_is_allowed_and_traced_to_its_case(example):
    edit = edit_of({"op": "set_examples", "examples": [example | {"answer": "918.40"}]})
    assert review_authored(edit, brief_of()).example_cases == {"row-one"}


@pytest.mark.parametrize("text", ["<think>so maybe the rule should", "Reply so:\n```json\n{"])
def test_a_text_that_was_cut_off_is_rejected(text):
    with pytest.raises(Rejected, match="cut off"):
        review_authored(edit_of({"op": "set_prompt", "text": text}), brief_of())


def test_a_rejected_edit_may_not_come_again():
    attempt = PastEdit(edit_of(rule("Add up.")), hs.Harness().hash, "left out")
    with pytest.raises(Rejected, match=r"already \(left out"):
        review_authored(edit_of(rule("Add up. ")), brief_of(attempts=[attempt]))


def test_the_allowance_fits_a_long_tool_at_first_and_a_fix_of_it_at_last():
    lines = "".join(f"\n    value = len('{'word ' * 12}') + {n}" for n in range(150))
    long = tool("x") | {"source": tool("x")["source"] + lines}
    harness = review_authored(edit_of(long), brief_of()).apply(hs.Harness())
    late = brief_of(max_edit_chars=allowed_edit_chars(1))
    with pytest.raises(Rejected, match="may add 4,000"):
        review_authored(edit_of(long), late)
    mend = edit_of(long | {"source": long["source"].replace("+ 7\n", "- 7\n")})
    assert review_authored(mend, replace(late, harness=harness)) == mend


@pytest.mark.parametrize(
    ("only", "allowed"),
    [
        (["prompt"], {"rule"}),
        (["tools"], {"tool"}),
        (["hooks", "examples"], {"hook", "example"}),
        (["code"], {"tool", "hook"}),
    ],
)
def test_only_restricts_the_search_space(only, allowed):
    examples = {"op": "set_examples", "examples": [{"input": "x"}]}
    brief = brief_of(task=replace(shop.task, locked=sorted(parts_outside(only))))
    edits = {"rule": rule("x"), "tool": tool("x"), "hook": hook("x"), "example": examples}
    for name, operation in edits.items():
        if name in allowed:
            review_authored(edit_of(operation), brief)
        else:
            with pytest.raises(Rejected, match="locks"):
                review_authored(edit_of(operation), brief)


def test_a_new_tool_passes_the_filter_unless_the_edit_hides_it():
    only = {"op": "filter_tools", "allow": ["find_order"]}
    assert "work" in edit_of(only, tool("x")).apply(hs.Harness()).tools.allow
    with pytest.raises(Rejected, match="hides the new tool"):
        review_authored(edit_of(tool("x"), only), brief_of())


def test_leaving_out_the_edit_that_made_a_tool_leaves_a_sound_harness():
    both = ["work", "find_order"]
    later = edit_of(
        {"op": "filter_tools", "allow": both},
        {"op": "stage_tools", "stages": [{"tools": ["work"], "until": ["work"]}, {"tools": both}]},
        {"op": "describe_tool", "tool": "work", "description": "d"},
        {"op": "set_examples", "examples": [{"input": "x", "calls": [{"name": "work"}]}]},
        {"op": "set_hook", "name": "a", "hook": {"kind": "no_repeat", "tools": ["work"]}},
        {"op": "set_hook", "name": "b", "hook": {"kind": "stop_after", "tools": both}},
    )
    whole = later.apply(edit_of(tool("x")).apply(hs.Harness()))
    assert pruned(whole, shop.task.specs) is whole
    assert pruned(later.apply(hs.Harness()), shop.task.specs).content() == {
        "tools": {"allow": ["find_order"], "stages": [{"tools": ["find_order"]}]},
        "hooks": {"b": {"kind": "stop_after", "tools": ["find_order"]}},
    }


OPERATIONS = [
    *(place(text) for place in PLACES for text in "ab"),
    {"op": "set_examples", "examples": [{"input": "x"}], "nearest": 1},
    {"op": "set_examples", "examples": [{"input": "y"}], "keep": True},
    {"op": "set_decoding", "decoding": {"temperature": 0.5, "require_tool_call": True}},
    {"op": "set_decoding", "decoding": {"max_tokens": 9}},
    {"op": "set_condenser", "condenser": {"kind": "window", "max_steps": 2, "keep_steps": 1}},
    {"op": "stage_tools", "stages": [{"tools": ["finish"]}]},
]
HARNESSES = st.lists(st.sampled_from(OPERATIONS), min_size=1, max_size=8).map(
    lambda operations: edit_of(*operations).apply(hs.Harness())
)


@given(HARNESSES, HARNESSES)
def test_the_operations_between_two_harnesses_turn_one_into_the_other(old, new):
    assert apply_operations(old, operations_between(old, new)) == new
    assert operations_between(old, old) == ()


def test_an_edit_that_appends_examples_holds_none_of_its_parents():
    a, b, c = ({"input": text} for text in "abc")
    parent = hs.Harness(examples=[a, b], nearest_examples=1)
    append = operations_between(parent, hs.Harness(examples=[a, b, c], nearest_examples=1))
    assert apply_operations(hs.Harness(examples=[a]), append) == hs.Harness(examples=[a, c])


@pytest.mark.parametrize("name", ["anomaly", "attendance", "budget", "stock_alert", "support"])
def test_a_shipped_harness_is_acceptable_as_an_edit(name):
    task, shipped = (
        hs.load_task(name),
        hs.Harness.load(Path(__file__).parents[2] / "harnesses" / name),
    )
    cases = load_cases(task)
    brief = brief_of(
        [case for case in cases if case.split == "train"], task=task, labels=labels_of(cases)
    )
    edit = review_authored(edit_of(*operations_between(hs.Harness(), shipped)), brief)
    assert edit.apply(hs.Harness()).tools == shipped.tools
