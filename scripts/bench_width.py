"""Searches with many workers, on scripted loopback servers: the time, the accuracy and the money.

    python scripts/bench_width.py eight    # 8 faults, a 0.5 s model and a 5 s proposer
    python scripts/bench_width.py forty    # 40 faults, with no delays

Each case has one fault, which one rule cures. The proposer reads one failure and writes its rule,
or a useless one if the harness has that already. Answers are free text, so every failure has the
same label, unless --labels is given.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from scripted import Server, call, last, say, text_of

import harness_search as hs

TASKS = {"eight": (8, 0.5, 5.0), "forty": (40, 0.0, 0.0)}
"""The faults, and the seconds that a call of the model and a whole proposal take."""
CASES_PER_FAULT = {"train": 5, "val": 5, "test": 4}


def topic(fault):
    return f"topic-{chr(97 + fault // 26)}{chr(97 + fault % 26)}"


def answer(name, number, has_labels):
    return f"desk for {name}" if has_labels else f"receipt {number}"


def task_with(faults, has_labels):
    splits = [split for split, count in CASES_PER_FAULT.items() for _ in range(count * faults)]
    cases = [
        {
            "id": f"{topic(n % faults)}.{n}",
            "input": f"Ticket {n} is about {topic(n % faults)}.",
            "expected": answer(topic(n % faults), n, has_labels),
            "split": split,
        }
        for n, split in enumerate(splits)
    ]
    return hs.Task("Handle the ticket.", cases)


def small_model(seconds, has_labels):
    def reply(request):
        time.sleep(seconds)
        number, name = re.search(r"Ticket (\d+) is about ([\w-]+)", last(request)).groups()
        is_cured = f"Mind {name}." in text_of(request)
        return say(answer(name, number, has_labels) if is_cured else "I cannot tell.")

    return reply


def meta_model(seconds):
    def reply(request):
        time.sleep(seconds)
        if not request.get("tools"):
            return diagnosis(last(request))
        overview = request["messages"][1]["content"]
        harness = overview.partition("## The harness to edit")[2].partition("## Allowed size")[0]
        failed = re.findall(r"(?m)^- (topic-\w+)\.\d+: score 0", overview)
        rules = [f"Mind {name}." for name in failed if f"Mind {name}." not in harness]
        if not rules or request["messages"][-1]["role"] == "tool":  # the critic refused it
            rules = [f"Take care{', take care' * (overview.count('Predicted:') + 1)}."]
        operations = [{"op": "change_rules", "add": rules[:1]}]
        aims = {"failure_class": "knowledge", "prediction": "Fewer failures."}
        return call("submit_edit", summary=rules[0], operations=operations, **aims)

    return reply


def diagnosis(asked):
    if "[[ ## known ## ]]" in asked:
        fields = {"same_as": "null"}
    else:
        cause = f"ignores {re.search(r'topic-[a-z]+', asked)[0]}"
        fields = {"step": 1, "failure_class": "knowledge", "cause": cause}
    text = "".join(f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in fields.items())
    return say(f"{text}[[ ## completed ## ]]")


def measure(args, strategy, seed):
    faults, model_s, proposal_s = TASKS[args.task]
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        began, cpu = time.monotonic(), time.process_time()
        run = hs.optimize(
            task_with(faults, args.labels),
            model=server.model("small", small_model(model_s, args.labels)),
            proposer="meta",
            meta_model=server.model("meta", meta_model(proposal_s)),
            diagnosis_model=args.diagnosis_model,
            strategy=strategy,
            workers=args.workers,
            seed=seed,
            run_dir=folder,
        )
        seconds, cpu = time.monotonic() - began, time.process_time() - cpu
        proposals = sum(bool(request.get("tools")) for request in server.sent_to("meta"))
        print(
            f"{strategy}, seed {seed}: {seconds:.1f} s ({cpu:.1f} s of CPU), accuracy "
            f"{run.after:.1%}, ${run.spent_usd:.4f}, {run.rollouts} rollouts, {proposals} calls "
            f"for proposals and {len(server.sent_to('meta')) - proposals} for diagnoses, "
            f"{len(run.edits)} edits kept; {run.stop_reason}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--strategies", nargs="+", default=["racing", "pareto"])
    parser.add_argument("--workers", type=int, default=32)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--labels", action="store_true", help="each fault has its own answer")
    parser.add_argument("--diagnosis-model", choices=["none"])
    args = parser.parse_args()
    for seed in range(args.seeds):
        for strategy in args.strategies:
            measure(args, strategy, seed)


if __name__ == "__main__":
    main()
