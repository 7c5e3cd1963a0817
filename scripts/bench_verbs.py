"""The CPU and peak memory of each verb of `harness-search`, on a small input and a large one.

The model is a scripted server on loopback, whose own cost is left out. No embedding model is used.
"""

import argparse
import compileall
import csv
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import ascii_lowercase

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from scripted import Server, call, last, say

import harness_search as hs

# A child's peak starts at its parent's, so a small process stands between this one and the verb.
METER = """
import os, signal, sys
command = [sys.executable, "-m", "harness_search.cli", *sys.argv[1:]]
child = os.posix_spawn(sys.executable, command, os.environ)
signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
_, status, used = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
TEAMS = [f"team_{letter}" for letter in "abcdefghijklmnopqrst"]
INSTRUCTIONS = f"Reply with the ticket's team: {', '.join(TEAMS)}."
WORDS = ["".join(random.Random(n).choices(ascii_lowercase, k=4 + n % 5)) for n in range(5000)]
TOPICS = {word: TEAMS[at % len(TEAMS)] for at, word in enumerate(WORDS[-200:])}
MODEL = ("--model", "small")
SEARCH = (*MODEL, "--embedding-model", "none")


@dataclass(frozen=True)
class Used:
    cpu_s: float
    peak_mb: float
    printed: str

    def __str__(self) -> str:
        return f"{self.cpu_s:.{2 if self.cpu_s < 1 else 1}f} s, {self.peak_mb:.0f} MB"


def run(*arguments: object, client: Callable[[str], None] | None = None, ends: int = 0) -> Used:
    """A server is stopped once `client` has used its address. `ends` is the expected status."""
    words = list(map(str, arguments))
    command, errors = [sys.executable, "-S", "-c", METER, *words], ""
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True) as meter,
    ):
        for line in meter.stderr:
            errors += line
            if client and (address := re.search(r" at (http://127\.0\.0\.1:\d+/v1)", line)):
                try:
                    client(address[1])
                finally:
                    client = None
                    meter.terminate()
        meter.wait()
        output.seek(0)
        printed, _, figures = output.read().rstrip().rpartition("\n")
    status, cpu_s, peak = map(float, figures.split())
    if status != ends:
        sys.exit(f"{' '.join(words)} ended with status {status:.0f}:\n{printed}\n{errors[-2000:]}")
    return Used(cpu_s, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, printed)


def tickets(count: int, seed: int = 0) -> Iterator[tuple[str, str]]:
    """Texts of 20 words, of which one tells the team."""
    rng, topics = random.Random(seed), list(TOPICS)
    for _ in range(count):
        words = [WORDS[int(4800 ** rng.random()) - 1] for _ in range(19)]
        words.insert(rng.randrange(20), topic := rng.choice(topics))
        yield " ".join(words), TOPICS[topic]


def answer(request: dict) -> dict:
    """Right on two tickets of three, whatever the harness."""
    text = last(request) or ""
    teams = [TOPICS[word] for word in text.split() if word in TOPICS]
    return say(teams[-1] if teams and zlib.crc32(text.encode()) % 3 else TEAMS[0])


@cache
def task(cases: int) -> str:
    with Path(f"cases-{cases}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input", "expected"), *tickets(cases)])
    source = f'import harness_search as hs\n\ntask = hs.Task("{INSTRUCTIONS}", "{file.name}")\n'
    Path(name := f"task_{cases}.py").write_text(source)
    return name


@cache
def logs(steps: int) -> str:
    """Conversations of four steps: two calls and two texts."""
    with Path(f"logs-{steps}.jsonl").open("w") as file:
        for number, (text, team) in enumerate(tickets(steps // 4)):
            messages = [{"role": "system", "content": "Help the customer."}]
            for said, step in [
                (f"{text}, order A{number}", call("find_order", order=f"A{number}")),
                ("Please pass it on.", call("assign", order=f"A{number}", team=team)),
            ]:
                made = step["tool_calls"][0] | {"id": f"c{len(messages)}"}
                messages += [
                    {"role": "user", "content": said},
                    {"role": "assistant", "tool_calls": [made]},
                    {"role": "tool", "tool_call_id": made["id"], "content": f"A{number}: open"},
                    {"role": "assistant", "content": f"Order A{number} is with {team}."},
                ]
            print(json.dumps({"messages": messages}), file=file)
    return file.name


@cache
def harness(steps: int) -> str:
    """A router and similar steps, on a bank of other tickets than the task's."""
    solved = [
        {"messages": [{"role": "user", "content": text}], "answer": team, "case": f"s{number}"}
        for number, (text, team) in enumerate(tickets(steps, seed=1))
    ]
    parts = {"bank": {"steps": solved, "labels": TEAMS}, "router": {}, "similar": {}}
    hs.Harness.model_validate(parts).save(folder := f"harness-{steps}")
    return folder


@cache
def registry(versions: int) -> tuple[str, str]:
    """Each version adds a lesson to a harness with 1,000 solved steps."""
    file = f"registry-{versions}.sqlite"
    with hs.Registry.create(file, task(100), "small", harness(1000)) as made:
        for number in range(versions - 1):
            made.learn(f"lesson-{number}", [WORDS[number]], "Read the whole ticket.")
    return "--registry", file


@cache
def evaluate(cases: int) -> Used:
    return run("eval", task(cases), *MODEL, "--split", "all", "--run-dir", f"eval-{cases}")


def report(cases: int) -> Used:
    evaluate(cases)
    return run("report", f"eval-{cases}", "--html", f"report-{cases}.html")


def try_edit(cases: int) -> Used:
    folder = f"external-{cases}"
    run("search", task(cases), *SEARCH, "--proposer", "external", "--run-dir", folder, ends=1)
    Path(folder, "external/harness/prompt.md").write_text(f"{INSTRUCTIONS} Read it all.")
    Path(folder, "external/edit.yaml").write_text(
        "summary: Ask for care\nfailure_class: planning\nprediction: Fewer wrong teams\n"
    )
    return run("try", f"{folder}/external", "check")


def experiment(cases: int) -> Used:
    Path(file := f"grid-{cases}.toml").write_text(
        f'version = 1\ntitle = "Tickets"\ntasks = ["{task(cases)}"]\nmodels = ["small"]\n'
        'baseline = "large"\n'
        'search = { embedding_model = "none", max_rollouts = 500, budget_usd = 5 }\n'
    )
    return run("experiment", file, "--budget-usd", 100)


def export(steps: int) -> Used:
    return run("export", task(100), "--harness", harness(steps), "--out", f"project-{steps}")


def serve(steps: int, *verb: str) -> Used:
    def client(address: str) -> None:
        for text, _ in tickets(100, seed=2):
            body = json.dumps({"model": "small", "messages": [{"role": "user", "content": text}]})
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{address}/chat/completions", body.encode(), headers)
            with urllib.request.urlopen(request) as reply:
                assert json.load(reply)["choices"][0]["message"]["content"] in TEAMS

    return run(*verb, *MODEL, "--harness", fitted(steps), "--port", 0, client=client)


def solve(folder: str) -> Used:
    ((text, _),) = tickets(1, seed=2)
    return run("run", task(100), text, *MODEL, "--harness", folder)


@cache
def first_use(steps: int) -> Used:
    """It fits a large bank's router, which later uses read from the disk."""
    return solve(harness(steps))


def fitted(steps: int) -> str:
    first_use(steps)
    return harness(steps)


BANKS, VERSIONS = (100, 20_000), (2, 1000)
ROWS: list[tuple[str, str, tuple[int, ...], Callable[[int], Used]]] = [
    ("--help", "", (0,), lambda _: run("--help")),
    ("init", "", (0,), lambda _: run("init", "mine")),
    ("tasks", "", (0,), lambda _: run("tasks")),
    ("check", "cases", (100, 20_000), lambda n: run("check", task(n))),
    ("check", "logged steps", (100, 20_000), lambda n: run("check", logs(n))),
    ("eval", "rollouts", (10, 5000), evaluate),
    ("report", "rollouts", (10, 5000), report),
    ("search", "cases", (100, 2000), lambda n: run("search", task(n), *SEARCH)),
    ("try", "cases", (100, 20_000), try_edit),
    ("experiment", "cases", (100, 2000), experiment),
    ("run", "solved steps, first use", BANKS, first_use),
    ("run", "solved steps", BANKS, lambda n: solve(fitted(n))),
    ("serve", "solved steps", BANKS, lambda n: serve(n, "serve", task(100))),
    ("proxy", "solved steps", BANKS, lambda n: serve(n, "proxy")),
    ("export", "solved steps", BANKS, export),
    ("registry status", "versions", VERSIONS, lambda n: run("registry", "status", *registry(n))),
    ("registry log", "versions", VERSIONS, lambda n: run("registry", "log", *registry(n))),
    (
        "registry gate",
        "versions",
        VERSIONS,
        lambda n: run("registry", "gate", n, *registry(n), ends=1),
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = dict.fromkeys(verb.strip("-").split()[0] for verb, *_ in ROWS)
    parser.add_argument("verbs", nargs="*", choices=verbs, help="default: all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for inputs and runs")
    args = parser.parse_args()
    compileall.compile_dir(Path(hs.__file__).parent, quiet=1)  # as an installation does
    if args.keep:
        args.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder, chdir(args.keep or folder), Server() as server:
        os.environ["HF_ASSETS_CACHE"] = str(Path("cache").resolve())  # for fitted routers
        with Path("models.toml").open("w") as file:
            for name in ("small", "large"):
                server.model(name, answer)
                file.write(f'[{name}]\nname = "openai/{name}"\nbase_url = "{server.url}"\n')
                file.write("price = [1, 2]\n")
        print("| Verb | Input | Small | Large |\n|---|---|---|---|")
        for verb, unit, sizes, measure in ROWS:
            if verb.strip("-").split()[0] in (args.verbs or verbs):
                counts = f"{sizes[0]:,} and {sizes[-1]:,} {unit}" if unit else ""
                small, large, *_ = *map(measure, sizes), ""
                print(f"| `{verb}` | {counts} | {small} | {large} |", flush=True)
                server.requests.clear()
        for run_folder in sorted(Path().glob("eval-*")):
            disk_mb = sum(file.stat().st_size for file in run_folder.iterdir()) / 1e6
            print(f"\n{run_folder} takes {disk_mb:.1f} MB on disk.")


if __name__ == "__main__":
    main()
