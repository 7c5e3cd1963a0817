"""The work of `baseline.py` as a task: `lookup`, `think`, and the runtime's own `finish`."""

import harness_search as hs


def lookup(key: str) -> str:
    """Look a key up."""
    return key + " lorem ipsum" * 83


def think(thought: str) -> str:
    """Note a thought."""
    return "Noted."


def task(cases: int = 10) -> hs.Task:
    rows = [{"input": f"go {number}", "expected": "done"} for number in range(cases)]
    return hs.Task("Use the tools to answer.", rows, [lookup, think], max_steps=10_000)
