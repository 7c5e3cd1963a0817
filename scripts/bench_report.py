"""Time the report of a made-up run: building it in a new process, and opening it in Chromium."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness_search.harness.trajectory import Event
from harness_search.models.exchange import Request
from harness_search.runs.journal import Journal
from harness_search.runs.sent_requests import store_requests
from harness_search.tools.workspace import chromium

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from made_up_runs import write_run

BUILD_LIMIT_S, OPEN_LIMIT_S = 10, 2


def make_run(folder: Path, rollouts: int, steps: int) -> None:
    """Each rollout is of a case of its own, and each result has random digits, which pack badly."""
    rng = random.Random(0)

    def order() -> dict[str, object]:
        status = rng.choice(["shipped", "packed", "lost"])
        return {"id": rng.randrange(10**6), "status": status, "total": rng.randrange(10**4) / 100}

    def events() -> tuple[Event, ...]:
        return tuple(
            Event("call", json.dumps([order() for _ in range(8)]), "find_orders", {"page": page})
            for page in range(steps)
        )

    cases = range(-(-rollouts // 3))
    rates = {"start": 0.3, "best": 0.85, "baseline": 0.86}
    scores = {name: [float(rng.random() < rate) for _ in cases] for name, rate in rates.items()}
    write_run(folder, events=events, **scores)
    with Journal(folder) as journal:
        for key in journal.all_graded():
            rollout = journal.rollout(key)
            assert rollout is not None
            store_requests(journal, key, [(key[0], first_request(key[2]))], rollout.trajectory)


def first_request(case: str) -> Request:
    """With a prompt of 3,000 characters, 4 of 500 examples, and 10 tools."""
    rng = random.Random(case)
    messages = [{"role": "system", "content": "Follow the shop's rules. " * 120}]
    for number in rng.sample(range(500), 4):
        messages.append({"role": "user", "content": f"Where is order {number}?"})
        messages.append({"role": "assistant", "content": f"Order {number} has shipped."})
    tools = [{"name": f"tool_{n}", "description": "Look it up. " * 20} for n in range(10)]
    asked = {"role": "user", "content": f"Where is my order? {case}\n\nHint: find_orders"}
    return Request([*messages, asked], [{"function": one} for one in tools])


def time_build(run: Path, file: Path) -> tuple[float, float]:
    command = [sys.executable, "-m", "harness_search.cli", "report", run, "--html", file]
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, used.ru_utime + used.ru_stime


def time_open(file: Path) -> tuple[float, str]:
    """Until the first case's trajectories are on the page. Also what it says is left out."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium.find(), args=chromium.FLAGS)
        page = browser.new_page()
        began = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector(".rollout")
        elapsed = time.perf_counter() - began
        return elapsed, " ".join(page.locator(".viewer > .caveat").all_inner_texts())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=8, help="tool calls in a rollout")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run, file = Path(folder, "run"), Path(folder, "report.html")
        make_run(run, args.rollouts, args.steps)
        build_s, cpu_s = time_build(run, file)
        open_s, left_out = time_open(file)
        journal_mb, page_mb = (f.stat().st_size / 2**20 for f in (run / "journal.sqlite", file))
    print(
        f"{args.rollouts:,} rollouts: a journal of {journal_mb:.0f} MB, a page of {page_mb:.1f} MB"
    )
    print(f"build: {build_s:.1f} s, of which CPU {cpu_s:.1f} s (limit {BUILD_LIMIT_S} s)")
    print(f"open: {open_s:.2f} s (limit {OPEN_LIMIT_S} s)")
    print(left_out or "No trajectory is left out.")
    return int(build_s >= BUILD_LIMIT_S or open_s >= OPEN_LIMIT_S)


if __name__ == "__main__":
    sys.exit(main())
