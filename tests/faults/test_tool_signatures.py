"""Tools and setups as people write them, and the one test of a call's arguments."""

import asyncio
import functools
import json
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from mcp.server.fastmcp import FastMCP
from pydantic import BaseModel, Field, field_validator
from scripted import finish
from tool_use import CASES, measure, use

import harness_search as hs

TOKEN = "tok-4f9a1c77e2"


def orders(lock: "NotImportedHere", tenant: str, order_id: str, token: str = "") -> str:  # noqa: F821
    """List orders.

    Args:
        token: The tenant's key.
    """
    return f"{tenant} {order_id} {len(token)}"


@pytest.mark.parametrize("bind", [lambda f: f, lambda f: functools.update_wrapper(f, orders)])
def test_bound_arguments_are_hidden_and_fixed(server, bind):
    tool = bind(partial(orders, threading.Lock(), tenant="mine", token=TOKEN))
    assert use(server, tool, "orders", {"order_id": "A1"}).told == "mine A1 14"
    assert "tenant" not in json.dumps(server.requests) and TOKEN not in json.dumps(server.requests)
    assert use(server, tool, "orders", {"order_id": "A1", "tenant": "yours"}).calls[0].error


def test_a_bound_key_does_not_reach_the_model(server):
    def find(order_id: str, tenant: str, token: str) -> str:
        return tenant

    seen = use(server, partial(find, tenant="mine", token=TOKEN), "find", {"order_id": "A1"})
    assert list(seen.offered["find"]["parameters"]["properties"]) == ["order_id"]


def test_a_default_that_is_a_key_does_not_reach_the_model(server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)

    def find(token: str = TOKEN) -> int:
        return len(token)

    assert use(server, find, "find").told == "14"
    assert TOKEN not in json.dumps(server.requests)


def test_a_write_stays_a_write_however_it_is_wrapped(server):
    sent = []

    @hs.tool(side_effects=True)
    def send(to: str, sender: str = "") -> None:
        sent.append(to)

    class Mailer:
        @hs.tool(side_effects=True)
        def send(self, to: str) -> None:
            sent.append(to)

    logged = functools.wraps(send)(lambda *args, **kwargs: send(*args, **kwargs))
    for tool in (partial(send, sender="me"), logged, hs.tool(send), Mailer().send):
        assert use(server, tool, "send", {"to": "measured"}).told == "Done."
        use(server, tool, "send", {"to": "live"}, live=True)
    assert sent == ["live"] * 4


def test_a_field_as_a_default_gives_its_default_description_and_limits(server):
    def weather(
        city: str = Field(description="A city."),
        unit: str = Field("C"),
        days: int = Field(1, le=7),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ) -> list:
        return [city, unit, days, tags]

    seen = use(server, weather, "weather", {"city": "Oslo"})
    assert json.loads(seen.told) == ["Oslo", "C", 1, []]
    schema = seen.offered["weather"]["parameters"]
    assert (schema["required"], schema["properties"]["city"]["description"]) == (
        ["city"],
        "A city.",
    )
    assert seen.calls[0].defaults == {"unit": "C", "days": 1, "tags": []}
    assert use(server, weather, "weather", {"city": "Oslo", "days": 8}).calls[0].is_invalid


def positional(a: Annotated[int, "A number."], /, note: str = None) -> list:  # noqa: RUF013
    return [a, note]


class Lookup:
    def __call__(self, a: int, note: str | None = None) -> list:
        return [a, note]


def generator(a: int, note: Annotated[str | None, Field(default=None)]):
    yield from (a, note)


async def stream(a: int, *args, note: str | None = None, **kwargs):
    yield a
    yield note


@pytest.mark.parametrize("tool", [positional, Lookup(), generator, stream])
@pytest.mark.parametrize("arguments", [{"a": 1}, {"a": 1, "note": None}])
def test_ordinary_signatures_work(server, tool, arguments):
    name = getattr(tool, "__name__", "Lookup")
    assert use(server, tool, name, arguments).told == "[1, null]"


def yielding(log, case, workspace=None):
    yield [case.input, workspace.is_dir()]
    log.append("closed")


async def yielding_later(log, case, *, workspace):
    await asyncio.sleep(0)
    yield [case.input, workspace.is_dir()]
    log.append("closed")


@pytest.mark.parametrize(
    "setup",
    [yielding, contextmanager(yielding), yielding_later, asynccontextmanager(yielding_later)],
)
def test_a_setup_that_yields_gives_its_state_and_cleans_up(server, setup):
    def show(state: "NotImportedHere") -> list:  # noqa: F821
        return state

    log = []
    assert use(server, show, "show", setup=partial(setup, log)).told == '["Go on.", true]'
    assert log == ["closed"]


def test_a_context_manager_setup_gives_what_it_yields(server):
    @contextmanager
    def setup(case):
        yield "open"

    def show(state) -> str:
        return state

    assert use(server, show, "show", setup=setup).told == "open"


class Guest(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def is_given(cls, name):
        assert name.strip()
        return name


def book(day: date, seats: int = 1, room: Literal["a", "b"] = "a", guest: Guest | None = None):
    return "Booked."


def reserve(day: date, seats: int = 1, room: Literal["a", "b"] = "a", guest: dict | None = None):
    return "Booked."


def library_server():
    own = FastMCP("own", log_level="CRITICAL")
    own.tool("book")(reserve)
    return hs.MCP(server=own, side_effects=["book"])


WRITE = hs.tool(book, side_effects=True)
BOOKERS = {
    "function": lambda: WRITE,
    "built server": lambda: hs.MCP(server=hs.MCP.build_server("built", [WRITE])),
    "library server": library_server,
}
ARGUMENTS = st.fixed_dictionaries(
    {"day": st.sampled_from(["2027-01-08", "2027-01-08", "2027-02-30", "2027-01-08T00:00:00", 5])},
    optional={
        "seats": st.sampled_from([2, "2", 2.0, 2.5, True, None]),
        "room": st.sampled_from(["a", "c"]),
        "guest": st.sampled_from([None, {"name": "Ann"}, {"name": " "}, '{"name": "Ann"}']),
    },
)


@pytest.mark.parametrize("kind", BOOKERS)
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arguments=ARGUMENTS)
@example(arguments={"day": "next Friday"})
@example(arguments={"day": "2027-01-08"})
@example(arguments={"day": "2027-01-08", "seats": "2"})
@example(arguments={"day": "2027-01-08", "extra": 1})
@example(arguments={"day": "2027-01-08", "guest": {"name": " "}})
def test_a_call_is_accepted_in_a_measurement_exactly_when_it_is_live(server, kind, arguments):
    tool = BOOKERS[kind]()
    measured, live = (use(server, tool, "book", arguments, live=live) for live in (False, True))
    assert (measured.told == "Done.") == (live.told == "Booked.")
    assert measured.calls[0].is_invalid == (live.told != "Booked.")
    assert measured.calls[0].defaults == {"seats": 1, "room": "a", "guest": None}


def test_only_refused_arguments_make_a_call_invalid(server):
    def find(number: int) -> str:
        raise hs.ToolError("No such order.")

    own = FastMCP("own", log_level="CRITICAL")
    own.tool()(find)
    for tool in (
        find,
        *(hs.MCP(server=s, safe=["find"]) for s in (own, hs.MCP.build_server("s", [find]))),
    ):
        calls = [use(server, tool, "find", {"number": n}).calls[0] for n in (1, "one")]
        assert [(bool(c.error), c.is_invalid) for c in calls] == [(True, False), (True, True)]


@pytest.mark.parametrize("grade", [0.2 + 0.4 + 0.3 + 0.1, 0.7 + 0.1 + 0.1 + 0.1])
def test_weights_that_add_up_to_one_are_full_marks(server, grade):
    task = hs.Task("", CASES, grade=lambda case, outcome: grade)
    assert measure(task, server.model("small", lambda request: finish())).accuracy == 1


FORKING = """
import asyncio, logging, os, signal, threading
import harness_search as hs

async def ping() -> str:
    await asyncio.sleep(0)
    return "pong"

toolset = hs.MCP(server=hs.MCP.build_server("s", [ping]))
print(threading.active_count(), logging.getLogger("mcp.client").level, flush=True)
from harness_search.task.session import play

task = hs.Task("", [], [toolset], timeout_s=5)
run = lambda: play(task, hs.Case("a", "", "pong"), lambda _, call: call("ping")).value
first = run()
if child := os.fork():
    os.waitpid(child, 0)
else:
    signal.alarm(20)
print(first, run(), flush=True)
"""


def test_async_tools_work_after_a_fork_and_importing_changes_nothing():
    top = Path(hs.__file__).parents[1]
    ran = subprocess.run([sys.executable, "-c", FORKING], cwd=top, capture_output=True, text=True)
    assert ran.stdout.splitlines() == ["1 0", "1.0 1.0", "1.0 1.0"]
