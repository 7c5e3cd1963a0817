"""Print the CPU time of setting up and tearing down a rollout, over each task's cases.

Usage: python scripts/bench_setup.py [TASK ...]
Exits non-zero if any case misses the target.
"""

import argparse
import resource
import statistics

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session

TASKS = ("attendance", "budget", "stock_alert", "anomaly")
TARGET_MS = 100


def cpu_ms() -> float:
    """Of all threads, and of the children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return 1000 * sum(usage.ru_utime + usage.ru_stime for usage in usages)


def rollout_ms(task: hs.Task, case: hs.Case) -> float:
    start = cpu_ms()
    with Session(task, case):
        pass
    return cpu_ms() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="TASK")
    names = parser.parse_args().tasks
    print(f"{'task':<12} {'cases':>5} {'load ms':>8} {'median ms':>10} {'worst ms':>9}")
    worst = 0.0
    for name in names:
        # A run pays once for imports and for listing the tools, so that is shown apart.
        start = cpu_ms()
        task = hs.load_task(name)
        cases, _ = load_cases(task), task.specs
        load = cpu_ms() - start
        times = [rollout_ms(task, case) for case in cases]
        median, worst = statistics.median(times), max(worst, *times)
        print(f"{name:<12} {len(cases):>5} {load:>8.0f} {median:>10.1f} {max(times):>9.1f}")
    print(f"The target of under {TARGET_MS} ms is {'met' if worst < TARGET_MS else 'missed'}.")
    return worst >= TARGET_MS


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except hs.HarnessSearchError as error:
        raise SystemExit(str(error)) from None
