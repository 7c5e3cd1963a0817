"""How `harness-search eval` scales, against a scripted server whose own cost is left out.

Usage: python scripts/bench_scale.py [help] [at-once] [cases]

  help     the time that `--help` takes
  at-once  peak memory with 256 rollouts of 20 steps in flight
  cases    CPU, disk and peak memory from 1,000 to 10,000 one-step cases

Exits non-zero if a target is missed.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
import tempfile
import threading
import timeit
from collections.abc import Iterator
from pathlib import Path

from bench_verbs import Used, run
from rollout_bench.mock import Mock

TASK = Path(__file__).resolve().parent / "rollout_bench" / "task.py"
HELP_S = 0.3
AT_ONCE, STEPS, MEMORY_MB = 256, 20, 1500
FEW, MANY = 1000, 10_000
LINEAR = 1.25
"""How much more a case may cost among many than among few, and how much memory may grow."""


class Gathering(Mock):
    """Holds each rollout's last request, when its history is longest, until all are open."""

    def __init__(self) -> None:
        super().__init__()
        self.open = self.most_open = 0
        self.all_open = asyncio.Event()

    async def route(self, path, request):
        if sum(message["role"] == "tool" for message in request.get("messages", ())) == STEPS - 1:
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            if self.open == AT_ONCE:
                self.all_open.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.all_open.wait(), 240)
            self.all_open.set()
            self.open -= 1
        return await super().route(path, request)


@contextlib.contextmanager
def serving(mock: Mock) -> Iterator[str]:
    loop = asyncio.new_event_loop()
    starting = asyncio.start_server(mock.connection, "127.0.0.1", 0, backlog=2048)
    server = loop.run_until_complete(starting)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    loop.call_soon_threadsafe(server.close)


def evaluate(url: str, cases: int, steps: int, *more: object) -> tuple[Used, float]:
    """What the command used, and the size of its run folder in MB."""
    with tempfile.TemporaryDirectory() as folder:
        used = run(
            *("eval", TASK, "--option", f"cases={cases}", "--split", "all", "--run-dir", folder),
            *("--model", f"steps-{steps}", "--base-url", url, "--price", "1,2", "--json", *more),
        )
        disk_mb = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
    result = json.loads(used.printed)
    if (result["accuracy"], result["rollouts"]) != (1, cases):
        sys.exit(f"not all {cases} rollouts ran and passed: {result}")
    return used, disk_mb


def check_help() -> bool:
    wall_s = statistics.median(timeit.repeat(lambda: run("--help"), number=1, repeat=5))
    print(f"--help: {wall_s:.2f} s (the median of 5)")
    return wall_s <= HELP_S


def check_at_once() -> bool:
    with serving(mock := Gathering()) as url:
        used, _ = evaluate(url, AT_ONCE, STEPS, "--workers", AT_ONCE)
    print(
        f"{AT_ONCE} rollouts of {STEPS} steps: the server held {mock.most_open} requests at once; "
        f"peak memory {used.peak_mb:.0f} MB, {used.cpu_s:.1f} s of CPU"
    )
    return mock.most_open == AT_ONCE and used.peak_mb < MEMORY_MB


def check_cases() -> bool:
    print(f"{'cases':>6} {'CPU s':>7} {'disk MB':>8} {'peak MB':>8}")
    rows = []
    with serving(Mock()) as url:
        for cases in (1, FEW, MANY):
            used, disk_mb = evaluate(url, cases, steps=1)
            rows.append((used.cpu_s, disk_mb, used.peak_mb))
            print(f"{cases:>6} {used.cpu_s:>7.1f} {disk_mb:>8.2f} {used.peak_mb:>8.0f}", flush=True)
    start, few, many = rows
    cpu, disk = ((many[n] - start[n]) / (few[n] - start[n]) * FEW / MANY for n in (0, 1))
    memory = many[2] / few[2]
    print(
        f"{MANY:,} against {FEW:,}, less start-up: {cpu:.2f} times the CPU and {disk:.2f} times "
        f"the disk per case; {memory:.2f} times the peak memory"
    )
    return max(cpu, disk, memory) <= LINEAR


CHECKS = {"help": check_help, "at-once": check_at_once, "cases": check_cases}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", choices=CHECKS, help="default: all")
    missed = [name for name in parser.parse_args().checks or CHECKS if not CHECKS[name]()]
    print(f"Missed: {', '.join(missed)}." if missed else "The targets are met.")
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
