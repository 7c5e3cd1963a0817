"""Expected calls are compared as the tool reads them, and must be calls that it can get."""

from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel
from tool_use import calling, measure

import harness_search as hs
from harness_search.cli import main


class Stop(BaseModel):
    at: datetime
    nights: int = 1


@hs.tool(side_effects=True)
def book(
    at: datetime | None = None,
    stay: timedelta | None = None,
    stops: list[Stop] | None = None,
    seats: set[int] | None = None,
    price: Decimal | None = None,
    code: str = "",
) -> None:
    """Book."""


def task_of(*calls):
    cases = [{"input": "q", "split": "test", "calls": list(calls)}]
    return hs.Task("", cases, [book], hs.graders.tool_calls())


@pytest.mark.parametrize(
    ("key", "expected", "right", "wrong"),
    [
        ("at", "2024-01-31T10:00:00Z", "2024-01-31T10:00:00+00:00", "2024-01-31T10:00:00+02:00"),
        ("stay", "PT1H", "PT60M", "PT6M"),
        ("stops", [{"at": "2024-01-31T10:00"}], [{"at": "2024-01-31 10:00:00", "nights": 1}], []),
        ("seats", [1, 2], [2, 1], [1, 3]),
        ("price", "1.5", "1.50", "1.51"),
        ("code", "1.5", "1.5", "1.50"),
    ],
)
def test_an_argument_is_compared_as_the_tool_reads_it(server, key, expected, right, wrong):
    task = task_of({"name": "book", "arguments": {key: expected}})
    scores = [measure(task, calling(server, "book", {key: v})).accuracy for v in (right, wrong)]
    assert scores == [1, 0]


@pytest.mark.parametrize(
    ("call", "named"),
    [('book(code="A7")', "A7"), ("bok", "'bok'"), ({"name": "book", "args": {"cod": 1}}, "'cod'")],
)
def test_a_call_that_can_never_be_made_is_refused_by_name(server, call, named):
    with pytest.raises(hs.BadInput, match=f"expects.*{named}"):
        measure(task_of(call), calling(server, "book", {}))


def test_check_is_not_ready_with_such_a_call(tmp_path, capsys):
    (tmp_path / "task.py").write_text(
        "import harness_search as hs\n"
        "cases = [{'input': str(n), 'calls': ['refund(order=1)']} for n in range(30)]\n"
        "task = hs.Task('', cases, [], hs.graders.tool_calls())\n"
    )
    assert main(["check", str(tmp_path)]) != 0
    assert "'refund(order=1)', which is no tool" in "".join(capsys.readouterr())
