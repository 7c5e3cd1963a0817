"""A service that is down is never a wrong answer."""

import socket
import sqlite3
import urllib.request
from contextlib import closing
from unittest.mock import Mock

import httpx
import pytest
import requests
from scripted import call, error, finish, last
from tool_use import CASES, calling, measure, use

import harness_search as hs


@pytest.fixture
def closed():
    """The address of a port that the test holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


def wrapped(url):
    try:
        httpx.get(url)
    except httpx.HTTPError as failure:
        raise RuntimeError("the shop's client failed") from failure


@pytest.mark.parametrize("get", [urllib.request.urlopen, httpx.get, requests.get, wrapped])
def test_a_tools_outage_stops_the_run_and_a_resume_scores_it_truly(server, tmp_path, closed, get):
    down = [True]

    def find() -> str:
        return get(closed) if down else "Found."

    task = hs.Task("", CASES, [find], lambda case, outcome: outcome.calls[0].error is None)
    model = calling(server, "find", {})
    with pytest.raises(hs.Outage, match="the tool find") as outage:
        hs.evaluate(task, model=model, run_dir=tmp_path)
    down.clear()
    assert hs.evaluate(task, model=model, run_dir=outage.value.run_dir).accuracy == 1


@pytest.mark.parametrize("where", ["setup", "grade", "async tool", "built server"])
def test_an_outage_stops_the_run_wherever_it_is_met(server, closed, where):
    async def find() -> str:
        async with httpx.AsyncClient() as client:
            return (await client.get(closed)).text

    options = {
        "setup": {"setup": lambda case: httpx.get(closed)},
        "grade": {"grade": lambda case, outcome: httpx.get(closed)},
        "async tool": {"tools": [find]},
        "built server": {"tools": [hs.MCP(server=hs.MCP.build_server("s", [find]))]},
    }
    with pytest.raises(hs.Outage, match="could not reach"):
        measure(hs.Task("", CASES, **options[where]), calling(server, "find", {}))


def test_a_tool_error_in_its_place_is_the_models_failure(server, closed):
    def fetch() -> str:
        try:
            return httpx.get(closed).text
        except httpx.ConnectError as failure:
            raise hs.ToolError("There is no such site.") from failure

    assert use(server, fetch, "fetch").calls[0].error == "There is no such site."


def test_an_unavailable_service_is_an_outage_and_a_missing_record_is_not(server):
    def find() -> None:
        httpx.post(server.url, json={"model": "shop"}).raise_for_status()

    assert "404" in use(server, find, "find").calls[0].error
    server.model("shop", lambda request: error(503))
    with pytest.raises(hs.Outage, match="503"):
        use(server, find, "find")


def response(status):
    return httpx.Response(status, request=httpx.Request("GET", "http://shop.invalid/"))


def raised(status):
    return response(status).raise_for_status()


def raised_by_urllib(status):
    raise urllib.error.HTTPError("http://shop.invalid/", status, "", {}, None)


def raised_by_aiohttp(status):
    import aiohttp

    raise aiohttp.ClientResponseError(Mock(), (), status=status)


def orders(server, answer, side_effects=False):
    """Each of four cases looks up its own order, and passes if it was found."""

    @hs.tool(side_effects=side_effects)
    def find(order: str):
        return answer(order)

    def reply(request):
        is_done = request["messages"][-1]["role"] == "tool"
        return finish(last(request)) if is_done else call("find", order=last(request))

    cases = [{"input": order, "expected": "found", "split": "test"} for order in "abcd"]
    return hs.Task("", cases, [find]), server.model("small", reply)


@pytest.mark.parametrize("status", [500, 503])
@pytest.mark.parametrize("fail", [response, raised, raised_by_urllib, raised_by_aiohttp])
def test_a_service_that_breaks_halfway_stops_the_run(server, tmp_path, fail, status):
    answers = [2]

    def answer(order):
        answers[0] -= 1
        return "found" if answers[0] >= 0 else fail(status)

    task, model = orders(server, answer)
    with pytest.raises(hs.Outage, match=str(status)):
        hs.evaluate(task, model=model, run_dir=tmp_path, workers=1)
    answers[0] = 100
    assert hs.evaluate(task, model=model, run_dir=tmp_path).accuracy == 1


@pytest.mark.parametrize("status", [400, 404, 500])
@pytest.mark.parametrize("fail", [response, raised])
def test_an_error_that_one_argument_causes_does_not_block_the_run(server, tmp_path, fail, status):
    seen = []  # the second order that is asked for is the bad one

    def answer(order):
        seen.append(order)
        return fail(status) if seen[1:2] == [order] else "found"

    task, model = orders(server, answer)
    assert hs.evaluate(task, model=model, run_dir=tmp_path, workers=1).accuracy == 0.75


def test_a_service_that_answers_500_from_the_start_gives_no_score(server, tmp_path):
    down = [True]
    task, model = orders(server, lambda order: raised(500) if down else "found", None)
    with pytest.raises(hs.HarnessSearchError, match="may be down"):
        hs.evaluate(task, model=model, run_dir=tmp_path)
    down.clear()
    assert hs.evaluate(task, model=model, run_dir=tmp_path).accuracy == 1


def test_a_locked_database_is_an_outage_and_bad_sql_is_not(server, tmp_path):
    def query(sql: str) -> list:
        with closing(sqlite3.connect(tmp_path / "db", timeout=0)) as database:
            return database.execute(sql).fetchall()

    assert "no such table" in use(server, query, "query", {"sql": "select * from t"}).told
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as holder:
        holder.execute("begin exclusive")
        with pytest.raises(hs.Outage, match="locked"):
            use(server, query, "query", {"sql": "select * from t"})


def test_a_drivers_lost_connection_is_an_outage(server):
    class OperationalError(Exception):
        pass

    def query() -> None:
        raise OperationalError(2013, "Lost connection to MySQL server during query")

    with pytest.raises(hs.Outage, match="Lost connection"):
        use(server, query, "query")


def test_a_500_for_the_very_first_call_does_not_block_the_run(server, tmp_path):
    seen = []

    def answer(order):
        seen.append(order)
        return raised(500) if order == seen[0] else "found"

    task, model = orders(server, answer)
    assert hs.evaluate(task, model=model, run_dir=tmp_path, workers=1).accuracy == 0.75
