"""A service that is down is never a wrong answer."""

import socket
import urllib.request

import httpx
import pytest
import requests
from scripted import error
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
