"""Answer a question from a shop's admin panel, in a real browser."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

import harness_search as hs

from . import panel, questions, shop
from .reference import solve

_FIELDS = {"task_type", "status", "retrieved_data", "error_details"}


def cases(seed: int) -> list[dict[str, Any]]:
    with closing(shop.build(seed)) as database:
        drawn = list(questions.draw(database, random.Random(f"questions {seed}")))
    return [
        {
            "id": f"website-{number:02}",
            "input": question,
            "expected": {"status": "SUCCESS" if answer else "NOT_FOUND_ERROR", "values": answer},
            "split": "train" if number < 10 else "val" if number < 20 else "test",
            "template": template,
            "seed": seed,
        }
        for number, (template, question, answer) in enumerate(drawn)
    ]


def setup(case: hs.Case) -> Iterator[panel.Panel]:
    with panel.serve(case.data["seed"]) as server:
        yield server


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    reply = _parsed(outcome.answer)
    given = Counter(map(_canonical, reply.get("retrieved_data") or []))
    checks = {
        "signed in": outcome.state.signed_in,
        "answer format": bool(reply),
        "status": reply.get("status") == case.expected["status"],
        "values": bool(reply) and given == Counter(map(_canonical, case.expected["values"])),
    }
    failed = [name for name, passed in checks.items() if not passed]
    feedback = f"Failed: {failed[0]}. Expected {json.dumps(case.expected)}." if failed else ""
    return hs.Score(not failed, checks, feedback)


def _parsed(answer: str) -> dict[str, Any]:
    """The answer's object, or an empty one if it is not in the format asked for."""
    bare = answer.strip().removeprefix("```json").strip("`")
    try:
        reply = json.loads(bare)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(reply, dict) or not reply.keys() >= _FIELDS:
        return {}
    retrieval = str(reply["task_type"]).casefold() == "retrieve"
    return reply if retrieval and isinstance(reply["retrieved_data"], list | None) else {}


def _canonical(value: object) -> str | Decimal:
    text = " ".join(str(value).casefold().split())
    if re.fullmatch(r"[$#]?(\d{1,12}|\d{1,3}(,\d{3}){1,3})(\.\d+)?", text):
        return round(Decimal(re.sub("[$#,]", "", text)), 4)  # a float's noise is no mistake
    return text


task = hs.Task(
    instructions=Path(__file__)
    .with_name("instructions.md")
    .read_text()
    .format(url=hs.Browser.URL, username=panel.USERNAME, password=panel.PASSWORD),
    cases=cases,
    tools=[hs.Browser(port=lambda server: server.server_port, safe=True)],
    setup=setup,
    grade=grade,
    reference=solve,
)
