"""Measures the shipped harnesses of the paper's tasks, with a real model and with none.

    uv run python scripts/bench_harnesses.py [TASK ...] [--model NAME | --no-model]

With no model, the harness's one generated tool is called once, and the case is graded. What a case
that is handed over would have scored is measured with the code's checks of its input taken out.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import harness_search as hs
from harness_search.agents.rollout import run_agent
from harness_search.agents.search_record import train_words
from harness_search.harness.schema import Code
from harness_search.harness.trajectory import HANDED_OVER
from harness_search.models.exchange import Reply, tool_call
from harness_search.models.usage import Usage
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session

HARNESSES = Path(__file__).parents[1] / "harnesses"
TASKS = ["attendance", "budget", "stock_alert", "anomaly"]
WITH_TEMPLATES = ["attendance", "budget"]
CASE_SEEDS = [0, 1]
NO_HANDOVER = "\n\ndef hand_over(reason):\n    pass\n"


@dataclass(frozen=True)
class Result:
    score: float
    is_handed_over: bool
    is_flagged: bool
    would_pass: bool


def run_once(task, harness, case):
    (tool,) = harness.code.tools
    reply = Reply({"role": "assistant", "tool_calls": [tool_call("1", tool, "{}")]}, Usage())
    with Session(task, case) as session:
        done = run_agent(harness, session, lambda _: reply)
        return done, 0.0 if done.ending == HANDED_OVER else session.grade(done.answer).value


def without_model(task, harness, split="test"):
    tools = {name: source + NO_HANDOVER for name, source in harness.code.tools.items()}
    unchecked = harness.model_copy(update={"code": Code(tools=tools)})
    for case in load_cases(task):
        if case.split == split:
            done, score = run_once(task, harness, case)
            is_handed_over = done.ending == HANDED_OVER
            otherwise = run_once(task, unchecked, case)[1] if is_handed_over else score
            yield Result(score, is_handed_over, bool(done.unfamiliar), otherwise >= 1)


def handovers(results):
    for label, would_pass in (("wrong", False), ("right", True)):
        if own := [one for one in results if one.would_pass == would_pass]:
            yield (
                f"  of {len(own)} that it would get {label}, "
                f"the code hands over {sum(one.is_handed_over for one in own)}, "
                f"and the check of the request's words flags {sum(one.is_flagged for one in own)}"
            )


def conditions(name):
    for seed in CASE_SEEDS:
        yield f"case seed {seed}", hs.load_task(name, case_seed=seed)
    if name in WITH_TEMPLATES:
        yield "unseen templates", hs.load_task(name, held_out=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="TASK")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--no-model", action="store_true", help="leave the real model out")
    args = parser.parse_args()
    for name in args.tasks:
        searched = hs.load_task(name)
        words = train_words(searched, [one for one in load_cases(searched) if one.split != "test"])
        harness = hs.Harness.load(HARNESSES / name).with_train_words(words)
        for label, task in conditions(name):
            results = list(without_model(task, harness))
            print(f"{name}, {label}: with no model {fmean(one.score for one in results):.1%}")
            print(*handovers(results), sep="\n", flush=True)
            if not args.no_model:
                real = hs.evaluate(task, harness, model=args.model).measurements["harness"]
                print(
                    f"  with the model {real.accuracy.value:.1%} on {real.cases} cases, "
                    f"{real.handed_over} handed over, {real.tokens_per_case:.0f} tokens a case",
                    flush=True,
                )


if __name__ == "__main__":
    main()
