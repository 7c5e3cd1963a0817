"""Measures how many familiar and other requests the check of a request's words flags.

    uv run python scripts/bench_unfamiliar.py FOLDER

FOLDER holds banking.csv, banking77.csv and voice_commands.jsonl (see docs/benchmarks.md). Each
record is fitted on train and validation cases, and every figure is on test cases.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import harness_search as hs
from harness_search.agents.search_record import train_words
from harness_search.task.inputs.cases import load_cases


def load(file):
    task = hs.load_task(file)
    return task, load_cases(task)


def flagged(task, familiar, cases):
    """Of the test cases among `cases`: how many are flagged, and how many there are."""
    words = train_words(task, [case for case in familiar if case.split != "test"])
    tested = [case for case in cases if case.split == "test"]
    return sum(bool(words.unfamiliar(case.input)) for case in tested), len(tested)


def resplit(cases, seed):
    """With as many cases in each split, drawn afresh."""
    splits = random.Random(seed).sample([case.split for case in cases], len(cases))
    return [replace(case, split=split) for case, split in zip(cases, splits, strict=True)]


def show(familiar, requests, *counts):
    found, total = map(sum, zip(*counts, strict=True))
    print(f"| {familiar} | {requests} | {found} of {total} ({found / total:.0%}) |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    (six, few), (wide, many) = load(folder / "banking.csv"), load(folder / "banking77.csv")
    voice, commands = load(folder / "voice_commands.jsonl")
    categories = {case.expected for case in few}
    others = [case for case in many if case.expected not in categories]
    for name, cases in {"its own": few, "other categories": others, "voice": commands}.items():
        show("banking.csv", name, flagged(six, few, cases))
    for name, cases in {"its own": many, "voice": commands}.items():
        show("banking77.csv", name, flagged(wide, many, cases))
    for name, cases in {"its own": commands, "banking77.csv": many}.items():
        show("voice", name, flagged(voice, commands, cases))
    for name, task, cases in ("banking.csv", six, few), ("voice", voice, commands):
        drawn = [resplit(cases, seed) for seed in range(50)]
        show(name, "its own, in 50 random splits", *(flagged(task, one, one) for one in drawn))
    own, held_out = [], []
    for tool in {case.data["calls"][0]["name"] for case in commands}:
        rest = [case for case in commands if case.data["calls"][0]["name"] != tool]
        own.append(flagged(voice, rest, rest))
        held_out.append(flagged(voice, rest, [case for case in commands if case not in rest]))
    show("voice, less one tool in turn", "its own", *own)
    show("voice, less one tool in turn", "that tool's", *held_out)


if __name__ == "__main__":
    main()
