"""Which of a server's tools a measurement runs, and how their names and results are shown."""

import json
import re

import pytest
from mcp import types
from mcp.server import Server
from mcp.server.fastmcp import FastMCP
from tool_use import calling, use

import harness_search as hs
from harness_search.api.task_check import check_task
from harness_search.cli import main

TASK = """
from pathlib import Path
from mcp.server.fastmcp import FastMCP
import harness_search as hs

server = FastMCP("rows", log_level="CRITICAL")

@server.tool()
def delete_row() -> str:
    Path(__file__).with_name("deleted").touch()
    return "Deleted."

cases = [{"input": f"Row {n}", "expected": str(n)} for n in range(20)]
tools = [hs.MCP(server=server, DECLARED)]
task = hs.Task("", cases, tools, reference=lambda text, call: call("delete_row") and text[4:])
"""


def serving(tools, reply=lambda name: [types.TextContent(type="text", text=f"ran {name}")]):
    """`tools` has each name's annotations."""
    server = Server("own")

    @server.list_tools()
    async def list_tools():
        return [
            types.Tool(name=name, inputSchema={"type": "object"}, annotations=hints)
            for name, hints in tools.items()
        ]

    @server.call_tool()
    async def call_tool(name, arguments):
        return reply(name)

    return server


def test_check_runs_no_undeclared_tool_and_gives_the_line_to_paste(tmp_path, capsys):
    (tmp_path / "task.py").write_text(TASK.replace("DECLARED", ""))
    status = main(["check", str(tmp_path), "--json"])
    assert not (tmp_path / "deleted").exists() and status != 0
    said = json.loads(capsys.readouterr().out)["problems"][0]
    declared = tmp_path / "declared"
    declared.mkdir()
    (declared / "task.py").write_text(
        TASK.replace("DECLARED", re.search(r"side_effects=\[.*?]", said)[0])
    )
    assert main(["check", str(declared)]) == 0
    assert not (declared / "deleted").exists()


@pytest.mark.parametrize("verb", [hs.evaluate, hs.optimize])
def test_a_measurement_is_refused_before_any_request(server, tmp_path, verb):
    (tmp_path / "task.py").write_text(TASK.replace("DECLARED", ""))
    model = calling(server, "delete_row", {})
    with pytest.raises(hs.BadInput, match=r'side_effects=\["delete_row"]'):
        verb(tmp_path, model=model, run_dir=tmp_path / "run")
    assert not server.requests and not (tmp_path / "deleted").exists()
    hs.solve(tmp_path, None, "Row 1", model=model)
    assert (tmp_path / "deleted").exists()


@pytest.mark.parametrize(
    ("hints", "runs"),
    [
        ({"readOnlyHint": True, "destructiveHint": True}, True),
        ({"readOnlyHint": True}, True),
        ({"readOnlyHint": False}, False),
        ({"destructiveHint": False}, False),
        ({"destructiveHint": True}, False),
    ],
)
def test_annotations_decide_whether_a_measurement_runs_a_tool(server, hints, runs):
    toolset = hs.MCP(server=serving({"act": hints, "left_out": None}), only=["act"])
    assert use(server, toolset, "act").told == ("ran act" if runs else "Done.")


def test_annotations_that_say_nothing_of_writing_declare_nothing(server):
    with pytest.raises(hs.BadInput, match="side_effects="):
        use(server, hs.MCP(server=serving({"act": {"idempotentHint": True}})), "act")


def test_an_unmarked_function_of_a_built_server_runs_as_any_function_does(server):
    def find() -> str:
        return "Found."

    assert use(server, hs.MCP(server=hs.MCP.build_server("s", [find])), "find").told == "Found."


def test_every_legal_name_reaches_the_model_as_one_that_providers_accept(server):
    names = ["orders.get", "a.b", "a_b", "a/b", "finish", "x" * 128]
    toolset = hs.MCP(server=serving(dict.fromkeys(names)), safe=names)
    seen = use(server, toolset, "orders_get")
    assert seen.told == "ran orders.get"
    shown = seen.offered.keys() - {"finish"}
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in shown)
    assert {use(server, toolset, name).told for name in shown} == {f"ran {n}" for n in names}


def test_structured_content_is_shown_beside_a_text(server):
    def reply(name):
        return [types.TextContent(type="text", text="Found 1 order.")], {"id": "A1"}

    toolset = hs.MCP(server=serving({"find": None}, reply), safe=["find"])
    assert use(server, toolset, "find").told == 'Found 1 order.\n{"id": "A1"}'


@pytest.mark.parametrize(
    ("kind", "value"), [(str, "A1"), (list[str], ["A1", "2"]), (dict[str, str], {"id": "A1"})]
)
def test_structured_content_that_the_text_states_is_not_repeated(server, kind, value):
    own = FastMCP("own", log_level="CRITICAL")

    @own.tool()
    def find() -> kind:
        return value

    assert use(server, hs.MCP(server=own, safe=["find"]), "find").told.count("A1") == 1


@pytest.mark.parametrize(
    "words", [["--api-key", "4f9a1c77e2"], ["--token=4f9a1c77e2"], ["db://me:4f9a1c77e2@db/shop"]]
)
def test_a_key_in_a_command_stays_out_of_messages(server, words):
    toolset = hs.MCP(["sh", "-c", 'echo "cannot use $*" >&2', "sh", *words])
    with pytest.raises(hs.BadInput, match=r"did not start \(cannot use") as refusal:
        use(server, toolset, "find")
    assert "4f9a1c77e2" not in f"{refusal.value} {toolset!r}"


def failing(message, **options):
    def reply(name):
        raise RuntimeError(message)

    return hs.MCP(server=serving({"find": None}, reply), safe=["find"], **options)


@pytest.mark.parametrize(
    "message",
    [
        "Error executing tool find: [Errno 111] Connection refused",
        "connect ECONNREFUSED 127.0.0.1:5432",
        "Server error '503 Service Unavailable'",
        "Request failed with status code 429",
    ],
)
def test_an_outage_behind_a_server_is_not_scored(server, message):
    with pytest.raises(hs.Outage, match="the tool find could not reach"):
        use(server, failing(message), "find")


@pytest.mark.parametrize(
    ("message", "arguments", "options"),
    [
        ("There is no order 503.", {}, {}),
        ("Connection refused", {"url": "shop.test"}, {}),
        ("No ticket matches 'bad gateway'.", {"text": "bad gateway"}, {}),
        ("Connection refused", {}, {"detect_outages": False}),
    ],
)
def test_an_error_that_the_call_may_have_earned_is_shown(server, message, arguments, options):
    assert use(server, failing(message, **options), "find", arguments).calls[0].error == message


def test_check_names_a_servers_tool_that_always_fails():
    cases = [{"input": f"Row {n}", "expected": str(n)} for n in range(5)]
    warnings = check_task(hs.Task("", cases, [failing("Internal error")])).warnings
    assert any("find failed on every trial call (Internal error)" in text for text in warnings)
