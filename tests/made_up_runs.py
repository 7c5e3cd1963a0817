"""Writes the journal of a run that never was, with scores that a test or a benchmark dictates."""

from dataclasses import replace

from harness_search.agents.rollout import Rollout
from harness_search.harness.edit import ChangeRules, Edit
from harness_search.harness.schema import Harness
from harness_search.harness.trajectory import Event, Trajectory
from harness_search.models.usage import Usage
from harness_search.runs import entries
from harness_search.runs.journal import Journal
from harness_search.task.score import Score

MODELS = {
    "model": entries.Rates("small", (1e-7, 4e-7)),
    "baseline": entries.Rates("frontier", (2e-6, 1e-5)),
}
USAGE = {
    "model": Usage(2, 1000, 0, 250, 0.0002, 1.8),
    "baseline": Usage(2, 1000, 800, 100, 0.0016, 4.0),  # $0.003 at list price
}
SEARCH_USD = {"model": 0.25, "meta-model": 1.0}


def right(count, of):
    return [1.0] * count + [0.0] * (of - count)


def write_run(
    folder,
    *,
    task="refunds",
    text="Where is my order?",
    validation=0.5,
    models=MODELS,
    usage=USAGE,
    group_size=1,
    finished=True,
    events=None,
    **scores,
):
    """`scores` maps start and best, or harness, and baseline to each case's score or scores.

    `text` goes wherever a user's or a model's words can.
    """
    scores = {n: [s if isinstance(s, list) else [s] for s in each] for n, each in scores.items()}
    first = next(iter(scores.values()))
    cases = tuple(entries.CaseText(f"c{n}", f"{text} {n}", text) for n in range(len(first)))
    operations = (ChangeRules(add=(text,)),)
    edit = Edit(summary=text, failure_class="tool_use", prediction=text, operations=operations)
    start, best = Harness(), edit.apply(Harness())
    subjects = {
        name: (
            "baseline" if name == "baseline" else "model",
            (best if name == "best" else start).hash,
        )
        for name in scores
    }
    with Journal(folder) as journal:
        journal.record(
            entries.About(task, {role: models[role] for role, _ in subjects.values()}, 4)
        )
        journal.add_harness(start)
        journal.add_harness(best)
        if "best" in scores:
            journal.record(entries.Search((), (0,), text))
            journal.record(entries.Proposed(0, (), edit, best.diff(start)))
            journal.record(entries.BestSoFar(1, (), 0.2, 20, 0.05))
            journal.record(entries.BestSoFar(9, (0,), validation, 200, 1.1))
            for role, usd in SEARCH_USD.items():
                journal.close_call(journal.open_call(role, role, usd), usd, None)
        for name, (role, harness) in subjects.items():
            for case, trials in zip(cases, scores[name], strict=True):
                for trial, score in enumerate(trials):
                    steps = events() if events else (Event("call", text, text, {text: text}),)
                    trajectory = Trajectory(steps, f"{name}: {text}", "answered", usage[role])
                    rollout = Rollout(case.id, trial, trajectory, Score(score, {text: score}, text))
                    journal.add_rollout((role, harness, case.id, trial), rollout)
        ids = [case.id for case in cases]
        units = tuple(tuple(ids[at : at + group_size]) for at in range(0, len(ids), group_size))
        plan = entries.Plan(subjects, cases, units, ("test",), len(first[0]))
        journal.record(replace(plan, finished=finished))
    return folder
