import json

from scripted import call

import harness_search as hs
from harness_search.search.solved_steps import solved_bank
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.logs import load_teacher_traces
from harness_search.task.inputs.tasks import load_task
from harness_search.task.labels import labels_of


def bank_for(task):
    cases = load_cases(task)
    train = [case for case in cases if case.split == "train"]
    return solved_bank(task, train, labels_of(cases), load_teacher_traces(task, train))


def said(request, reply):
    return [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]


def called(tool, result, **arguments):
    written = {"id": f"id_{tool}", **call(tool, **arguments)["tool_calls"][0]}
    return [
        {"role": "assistant", "tool_calls": [written]},
        {"role": "tool", "tool_call_id": written["id"], "content": result},
    ]


def test_every_labelled_case_is_a_step_and_every_label_is_known():
    rows = [{"input": f"t{n}", "expected": "ab"[n % 2], "split": "train"} for n in range(1000)]
    bank = bank_for(hs.Task("Label it.", [*rows, {"input": "x", "expected": "c", "split": "test"}]))
    assert (len(bank.steps), bank.labels) == (1000, ("a", "b", "c"))


def test_a_rehearsed_solution_is_split_into_steps_and_its_tool_is_no_label():
    bank = bank_for(load_task("support"))
    assert bank.labels == () and len(bank.descriptions) == 5
    first, second = bank.steps[:2]
    assert first.calls[0].arguments["order_id"] in first.request
    assert [message["role"] for message in second.messages] == ["user", "assistant", "tool"]
    assert second.case == first.case and not second.calls
    called = [(move, fold) for move, fold in zip(bank.moves, bank.folds, strict=True) if move.tools]
    assert len(set(called)) == len(called)  # each tool's four cases are in four folds


def test_a_solution_that_might_skip_a_write_is_left_out():
    @hs.tool(side_effects=True)
    def refund() -> str:
        """Pay the customer back."""

    rows = [{"input": f"t{n}", "expected": "refunded", "split": "train"} for n in range(5)]
    assert bank_for(hs.Task("Refund it.", rows, [refund])).steps == ()


def test_a_logged_step_is_short_and_shows_where_its_arguments_came_from(tmp_path):
    messages = [
        *said("Hello", "Hello."),
        {"role": "user", "content": "List my orders."},
        *called("orders", f"{'x ' * 2000} ZX-4417 {'y ' * 2000}"),
        {"role": "assistant", "content": "You have one."},
        *said("Cancel it.", "Sure?"),
        {"role": "user", "content": "Yes"},
        *called("cancel", "Cancelled.", order="ZX-4417"),
        {"role": "assistant", "content": "Done."},
    ]
    (tmp_path / "logs.jsonl").write_text(json.dumps({"messages": messages, "split": "train"}))
    steps = bank_for(load_task(tmp_path / "logs.jsonl")).steps
    [cancel] = [step for step in steps if step.calls and step.calls[0].name == "cancel"]
    assert cancel.messages[0]["content"] == "List my orders."
    assert "ZX-4417" in cancel.messages[2]["content"] and len(str(cancel.messages)) < 1500
    [done] = [step for step in steps if step.answer == "Done."]
    assert done.messages[0]["content"] == "Cancel it."
    assert len({step.group for step in steps}) == 1


def test_every_turn_of_a_teachers_conversation_is_learnt():
    log = [*said("Cancel my order.", "Which one?"), *said("The lamp.", "Done.")]
    rows = [{"input": "Cancel my order.", "split": "train"}]
    task = hs.Task("Help.", rows, grade=lambda *_: 1, user=lambda *_: None, teacher=[log])
    assert [(step.request, step.answer) for step in bank_for(task).steps] == [
        ("Cancel my order.", "Which one?"),
        ("The lamp.", "Done."),
    ]
