"""Asks a judge for a pass or a fail."""

import re
from collections.abc import Callable

from harness_search.common.errors import one_line
from harness_search.task.score import Score

_REMINDER = "\nYour reply's last line must be VERDICT: PASS or VERDICT: FAIL, and nothing else."
_VERDICT = re.compile(r"(?:(?:final )?verdict ?: ?)?(pass|fail)\.?")


def ask_verdict(ask: Callable[[str], str], judge_name: str, prompt: str) -> Score:
    for question in (prompt, prompt + _REMINDER):
        reply = ask(question)
        if (passed := _verdict(reply)) is not None:
            return Score(passed, {"judge": passed}, one_line(reply, 1000))
    raise ValueError(
        f"the judge {judge_name} twice gave no verdict, ending {one_line(reply[-80:])!r}; "
        "choose a stronger judge"
    )


def _verdict(reply: str) -> bool | None:
    """Only the last line counts: the reasoning may quote a verdict planted in the answer."""
    lines = re.sub(r"[*_`#]", "", reply).strip().lower().splitlines() or [""]
    found = _VERDICT.fullmatch(" ".join(lines[-1].split()))
    return found[1] == "pass" if found else None
