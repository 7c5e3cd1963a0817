import runpy
from pathlib import Path

import pytest
from scripted import call, finish, last, tool_names

import harness_search as hs
from harness_search.harness.schema import Example
from harness_search.search.proposers.miner.composite import compile_traces
from harness_search.tools.toolset import ToolSpec

make_task = runpy.run_path(Path(__file__).parents[2] / "scripts/bench_composite.py")["make_task"]
SPECS = {name: ToolSpec(name, "Do it.", {}) for name in ("find", "pay", "note")}


@pytest.mark.usefixtures("in_tmp")
def test_a_tool_compiled_from_teacher_traces_solves_unseen_cases(server):
    def copies_the_email(request):
        if "do_locate_parcel" not in tool_names(request):
            return finish("K0000")
        return call("do_locate_parcel", email=next(w for w in last(request).split() if "@" in w))

    run = hs.optimize(make_task(30), model=server.model("small", copies_the_email))
    assert (run.before, run.after) == (0, 1)
    assert run.best.tools.allow == ("do_locate_parcel",)


def demos(second_call, more=()):
    return [
        Example(
            input=f"Pay order A{n} with {n}0 euros",
            calls=[
                {
                    "name": "find",
                    "arguments": {"order": f"A{n}"},
                    "result": f'{{"iban": "X{n * 7}"}}',
                },
                {"name": "pay", "arguments": second_call(n), "result": "paid"},
                *({"name": "note", "arguments": arguments(n)} for arguments in more),
            ],
        )
        for n in range(1, 5)
    ]


def test_arguments_come_from_results_the_request_and_constants():
    found = compile_traces(demos(lambda n: {"to": f"X{n * 7}", "sum": n * 10, "in": "EUR"}), SPECS)
    assert "def do_pay(order: str, sum: int):" in found.source
    assert "{'to': parsed(result_0)['iban'], 'sum': sum, 'in': 'EUR'}" in found.source
    assert found.demos[1].calls[0].arguments == {"order": "A2", "sum": 20}


def test_a_decision_of_the_model_is_not_compiled_in():
    decides = [lambda n: {"mood": ["glad", "sad"][n % 2]}]
    found = compile_traces(demos(lambda n: {"to": f"X{n * 7}"}, decides), SPECS)
    assert found.route == ("find", "pay")
    assert [call.name for call in found.demos[0].calls] == ["do_pay", "note"]


def test_calls_with_no_flow_between_them_are_not_compiled():
    assert compile_traces(demos(lambda n: {"sum": n * 10}), SPECS) is None
