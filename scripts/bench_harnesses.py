"""Measures the shipped harnesses of the paper's tasks, with a real model and with none.

    uv run python scripts/bench_harnesses.py [TASK ...] [--model NAME]

With no model, the harness's one generated tool is called once, and the case is graded.
"""

import argparse
from pathlib import Path
from statistics import fmean

import harness_search as hs
from harness_search.agents.rollout import run_agent
from harness_search.models.exchange import Reply, tool_call
from harness_search.models.usage import Usage
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session

HARNESSES = Path(__file__).parents[1] / "harnesses"
TASKS = ["attendance", "budget", "stock_alert", "anomaly"]
WITH_TEMPLATES = ["attendance", "budget"]
CASE_SEEDS = [0, 1]


def without_model(task, harness):
    (tool,) = harness.code.tools
    reply = Reply({"role": "assistant", "tool_calls": [tool_call("1", tool, "{}")]}, Usage())
    scores = []
    for case in load_cases(task):
        if case.split == "test":
            with Session(task, case) as session:
                done = run_agent(harness, session, lambda _: reply)
                scores.append(session.grade(done.answer).value)
    return fmean(scores)


def conditions(name):
    for seed in CASE_SEEDS:
        yield f"case seed {seed}", hs.load_task(name, case_seed=seed)
    if name in WITH_TEMPLATES:
        yield "unseen templates", hs.load_task(name, held_out=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="TASK")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    args = parser.parse_args()
    for name in args.tasks:
        harness = hs.Harness.load(HARNESSES / name)
        for label, task in conditions(name):
            real = hs.evaluate(task, harness, model=args.model).measurements["harness"]
            print(
                f"{name}, {label}: {real.accuracy.value:.1%} on {real.cases} cases, "
                f"{real.tokens_per_case:.0f} tokens a case; "
                f"with no model {without_model(task, harness):.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
