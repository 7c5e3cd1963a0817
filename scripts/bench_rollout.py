"""CPU per rollout of `harness-search eval` on each agent, beside the stock SDK in a warm process.

Usage: python scripts/bench_rollout.py [STEPS ...] [--repeat N]

All do the same work against the same scripted server, whose CPU is left out: three tools, and a
1 kB result at each step. Our figures are a whole `eval` divided by its cases, so they include the
journal, grading and the summary. A first `eval` of one case warms the process, and is reported
as start-up. Exits non-zero if the built-in agent misses a target.
"""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rollout_bench import mock

BENCH = Path(__file__).resolve().parent / "rollout_bench"
TARGETS = {20: 1 / 10, 200: 1 / 10}
STEPS_PER_EVAL = 200
AGENT_FLAGS = {"built-in": [], "openhands": ["--agent", "openhands"]}


def eval_seconds(url: str, agent: str, steps: int, cases: int) -> float:
    from harness_search.cli import main as command

    with tempfile.TemporaryDirectory() as folder:
        arguments = ["eval", str(BENCH / "task.py"), "--option", f"cases={cases}", "--json"]
        arguments += ["--model", f"steps-{steps}", "--base-url", url, "--price", "1,2"]
        arguments += ["--split", "all", "--budget-usd", "1000", "--run-dir", folder]
        arguments += AGENT_FLAGS[agent]
        printed, start = io.StringIO(), time.process_time()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
            code = command(arguments)
        seconds = time.process_time() - start
    result = json.loads(printed.getvalue())
    if code:
        sys.exit(result["error"])
    tokens = result["measurements"]["harness"]["tokens_per_case"]
    if (result["accuracy"], result["cases"], tokens) != (
        1,
        cases,
        steps * mock.USAGE["total_tokens"],
    ):
        sys.exit(f"the rollouts did not take {steps} steps each and pass: {result}")
    return seconds


def rollout_seconds(url: str, agent: str, steps: int, repeat: int) -> float:
    cases = max(1, STEPS_PER_EVAL // steps)
    return statistics.median(eval_seconds(url, agent, steps, cases) for _ in range(repeat)) / cases


def warm_seconds(url: str, steps: int, repeat: int) -> list[float]:
    """The stock SDK, in a process of its own."""
    with tempfile.NamedTemporaryFile("r") as result:
        command = [sys.executable, BENCH / "baseline.py", url, str(steps), str(repeat), result.name]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"the stock SDK failed:\n{done.stderr[-2000:]}")
        return json.load(result)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("steps", nargs="*", type=int, default=[1, 20, 200], metavar="STEPS")
    parser.add_argument("--repeat", type=int, default=3, help="figures are medians; default 3")
    args = parser.parse_args()
    if min(args.repeat, *args.steps) < 1:
        parser.error("STEPS and --repeat must be 1 or more")
    missed = False
    with mock.serve() as url:
        eval_seconds(url, "built-in", steps=3, cases=1)
        print(f"Start-up, once per command: {time.process_time():.2f} s of CPU")
        seconds = eval_seconds(url, "openhands", steps=3, cases=1)
        print(f"With --agent openhands: {seconds:.1f} s more")
        print(f"{'steps':>5} {'agent':<9} {'warm ms':>9} {'eval ms':>9} {'ratio':>6}  target")
        for steps in args.steps:
            warm = statistics.median(warm_seconds(url, steps, args.repeat))
            for agent in AGENT_FLAGS:
                ours, verdict = rollout_seconds(url, agent, steps, args.repeat), ""
                if agent == "built-in" and (target := TARGETS.get(steps)):
                    verdict = f"{target:.2f}, {'met' if ours <= target * warm else 'missed'}"
                    missed |= ours > target * warm
                figures = f"{1000 * warm:>9.1f} {1000 * ours:>9.1f} {ours / warm:>6.2f}"
                print(f"{steps:>5} {agent:<9} {figures}  {verdict}", flush=True)
    return missed


if __name__ == "__main__":
    raise SystemExit(main())
