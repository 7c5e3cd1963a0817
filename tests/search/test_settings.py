import pytest
from scripted import say

import harness_search as hs


@pytest.mark.usefixtures("in_tmp")
def test_the_tuner_finds_how_many_examples_the_model_can_take(server):
    def confused_by_many(request):
        return say("yes" if 1 <= (len(request["messages"]) - 2) // 2 <= 8 else "no")

    task = hs.Task("Agree.", [{"input": f"q{n}", "expected": "yes"} for n in range(40)])
    start = hs.Harness(examples=[{"input": f"e{n}", "answer": "yes"} for n in range(20)])
    model = server.model("small", confused_by_many)
    run = hs.optimize(task, model=model, harness=start, proposer="settings")
    assert (run.before, run.after) == (0, 1)
    assert 1 <= len(run.best.examples) <= 8
    assert run.measurements["best"].usd_per_case < run.measurements["start"].usd_per_case


@pytest.mark.parametrize("seed", range(4))
def test_settings_that_change_nothing_are_not_kept(server, seed):
    rows = [{"input": f"q{n}", "expected": "yes" if n % 4 else "no"} for n in range(60)]
    model = server.model("small", lambda _: say("no"))
    run = hs.optimize(hs.Task("Answer.", rows), model=model, proposer="settings", seed=seed)
    assert (run.best, run.edits) == (run.start, ())
