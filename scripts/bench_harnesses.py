"""Measures the shipped harnesses of the paper's tasks, with a real model and with none.

    uv run python scripts/bench_harnesses.py [TASK ...] [--model NAME | --no-model]

With no model, every reply is a constant: a call of the one tool on offer, or the first value that
the question allows. What a case that is handed over would have scored is measured in the same way,
with the code's checks taken out.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import harness_search as hs
from harness_search.agents.rollout import run_agent
from harness_search.agents.search_record import train_words
from harness_search.api.options import RunOptions
from harness_search.harness.schema import Code
from harness_search.harness.trajectory import HANDED_OVER
from harness_search.models.exchange import Reply, tool_call
from harness_search.models.usage import Usage
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session

HARNESSES = Path(__file__).parents[1] / "harnesses"
TASKS = ["attendance", "budget", "stock_alert", "anomaly", "playwright", "website", "refactoring"]
WITH_TEMPLATES = ["attendance", "budget"]
NO_HANDOVER = "\n\ndef hand_over(reason):\n    pass\n"


@dataclass(frozen=True)
class Result:
    score: float
    is_handed_over: bool
    is_flagged: bool
    would_pass: bool


def first_value(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: first_value(field) for name, field in schema["properties"].items()}
    return {"array": [], "boolean": False, "integer": 0, "number": 0}.get(schema.get("type"), "")


def constant_reply(request):
    if request.tools:
        message = {"tool_calls": [tool_call("1", request.tools[0]["function"]["name"], "{}")]}
    elif form := request.settings.get("response_format"):
        message = {"content": json.dumps(first_value(form["json_schema"]["schema"]))}
    else:
        message = {"content": "ok"}
    return Reply({"role": "assistant", **message}, Usage())


def run_once(task, harness, case):
    with Session(task, case) as session:
        done = run_agent(harness, session, constant_reply)
        # Without its checks, code may do the work and then crash. That is no pass.
        return done, session.grade(done.answer).value if done.ending == "answered" else 0.0


def without_model(task, harness, limit):
    parts = harness.code.model_dump().items()
    code = {kind: {name: text + NO_HANDOVER for name, text in own.items()} for kind, own in parts}
    unchecked = harness.model_copy(update={"code": Code(**code)})
    for case in RunOptions(task, model="none", limit=limit).select("test"):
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


def conditions(name, case_seeds):
    for seed in case_seeds:
        yield f"case seed {seed}", hs.load_task(name, case_seed=seed)
    if name in WITH_TEMPLATES:
        yield "unseen templates", hs.load_task(name, held_out=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="TASK")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--no-model", action="store_true", help="leave the real model out")
    parser.add_argument("--case-seeds", nargs="+", type=int, default=[0, 1], metavar="N")
    parser.add_argument("--limit", type=int, help="use at most so many test cases")
    args = parser.parse_args()
    for name in args.tasks:
        searched = hs.load_task(name)
        words = train_words(searched, [one for one in load_cases(searched) if one.split != "test"])
        harness = hs.Harness.load(HARNESSES / name).with_train_words(words)
        for label, task in conditions(name, args.case_seeds):
            results = list(without_model(task, harness, args.limit))
            print(f"{name}, {label}: with no model {fmean(one.score for one in results):.1%}")
            print(*handovers(results), sep="\n", flush=True)
            if not args.no_model:
                run = hs.evaluate(task, harness, model=args.model, limit=args.limit)
                real = run.measurements["harness"]
                print(
                    f"  with the model {real.accuracy.value:.1%} on {real.cases} cases, "
                    f"{real.handed_over} handed over, {real.tokens_per_case:.0f} tokens a case",
                    flush=True,
                )


if __name__ == "__main__":
    main()
