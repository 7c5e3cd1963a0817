import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp import types
from mcp.server import Server
from mcp.server.fastmcp import FastMCP

import harness_search as hs
from harness_search.task.session import RECORDED, Session
from harness_search.tools.mcp import connection as mcp_connection

CASE = hs.Case("a", "request")
SECRET = "token-1234567890"

# Without the library, which takes a second to import: these tests start many processes.
STDIO_SERVER = """
import json, os, pathlib, subprocess, sys, time

if pathlib.Path("broken").exists():
    sys.exit("Traceback\\nno database for " + os.environ.get("KEY", "you"))
print("a banner that is not JSON", flush=True)
count = 0

def call(name, arguments):
    global count
    count += 1
    if name == "crash":
        with open("crashes", "a") as file:
            file.write("x")
        time.sleep(arguments.get("after_s", 0))
        sys.exit("out of cheese")
    if name == "hang":
        time.sleep(600)
    child = subprocess.Popen(["sleep", "600"]).pid if name == "spawn" else None
    return {"pid": os.getpid(), "child": child, "count": count, "env": dict(os.environ)}

for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if request["method"] == "initialize":
        result = params | {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {}}
    elif request["method"] == "tools/list":
        names = ["info", "crash", "hang", "spawn"]
        rest = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        if "unannotated" in sys.argv:
            del rest["annotations"]
        result = {"tools": [{"name": name, **rest} for name in names]}
    elif request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": json.dumps(call(**params))}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""

LIBRARY_SERVER = """
import os, sys
from mcp.server.fastmcp import Context, FastMCP

server = FastMCP("real", port=int(sys.argv[-1]), log_level="CRITICAL")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]

@server.tool()
def crash() -> None:
    os._exit(1)

server.run(sys.argv[1])
"""


def session(toolset, setup=None, live=False, timeout_s=60):
    task = hs.Task("", [], [toolset], setup=setup, timeout_s=timeout_s)
    return Session(task, CASE, live=live)


def info(rollout, tool="info"):
    return json.loads(rollout.call(tool, {}).result)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


@pytest.fixture
def stdio(tmp_path):
    """Makes toolsets as a task file in `tmp_path` would."""
    (tmp_path / "server.py").write_text(STDIO_SERVER)
    made = []

    def make(command=("python", "server.py"), **options):
        scope = {"__file__": str(tmp_path / "task.py"), "hs": hs}
        made.append(eval("hs.MCP(command, **options)", scope, locals()))
        return made[-1]

    yield make
    for toolset in made:
        toolset.close()


def listing(*pages):
    server = Server("listing")

    @server.list_tools()
    async def list_tools(request: types.ListToolsRequest):
        page = int(request.params.cursor) if request and request.params else 0
        following = str(page + 1) if page + 1 < len(pages) else None
        return types.ListToolsResult(tools=pages[page], nextCursor=following)

    return server


def bare(name, **hints):
    annotations = types.ToolAnnotations(**hints) if hints else None
    return types.Tool(name=name, inputSchema={"type": "object"}, annotations=annotations)


def test_nested_schemas_arrive_intact_from_every_page():
    row = {"type": "object", "properties": {"qty": {"$ref": "#/$defs/N"}}, "required": ["qty"]}
    schema = {"type": "object", "properties": {"row": row}, "$defs": {"N": {"type": "integer"}}}
    nested = types.Tool(name="c", description="Nested.", inputSchema=schema)
    specs = hs.MCP(server=listing([bare("a")], [bare("b")], [nested])).specs()
    assert [spec.name for spec in specs] == ["a", "b", "c"]
    assert (specs[2].description, specs[2].parameters) == ("Nested.", schema)


def test_a_listing_that_never_ends_is_refused():
    server = Server("endless")

    @server.list_tools()
    async def list_tools(request: types.ListToolsRequest):
        return types.ListToolsResult(tools=[], nextCursor="again")

    with pytest.raises(hs.BadInput, match="does not end"):
        hs.MCP(server=server).specs()


def test_side_effects_come_from_the_user_and_from_what_the_server_states():
    tools = [
        bare("silent"),
        bare("named", readOnlyHint=True),
        bare("reads", readOnlyHint=True),
        bare("destroys", destructiveHint=True),
        bare("appends", readOnlyHint=False, destructiveHint=False),
        bare("scratch", destructiveHint=True),
    ]
    specs = hs.MCP(server=listing(tools), side_effects=["named"], safe=["scratch"]).specs()
    assert {spec.name for spec in specs if spec.side_effects} == {"named", "destroys", "appends"}


def test_a_marked_tool_is_called_only_live():
    sent = []

    @hs.tool(side_effects=True)
    def send(to: str):
        sent.append(to)

    toolset = hs.MCP(server=hs.MCP.build_server("mail", [send]))
    with session(toolset) as measured, session(toolset, live=True) as live:
        assert measured.call("send", {"to": "measured"}).result == RECORDED
        live.call("send", {"to": "live"})
    assert sent == ["live"]


def test_only_narrows_the_tools():
    specs = hs.MCP(server=listing([bare("a"), bare("b")]), only=["b"]).specs()
    assert [spec.name for spec in specs] == ["b"]


@pytest.mark.parametrize("option", ["only", "side_effects", "safe"])
def test_a_misspelt_tool_name_is_refused(option):
    with pytest.raises(hs.BadInput, match="no tool 'sned'; it has send"):
        hs.MCP(server=listing([bare("send")]), **{option: ["sned"]}).specs()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"command": ["a"], "url": "http://127.0.0.1/"},
        {"command": "python server.py"},
        {"command": []},
        {"command": ["a"], "env": {"KEY": None}},
        {"command": ["a"], "headers": {"A": SECRET}},
        {"command": ["a"], "side_effects": "send"},
        {"command": ["a"], "side_effects": True},
        {"command": ["a"], "side_effects": ["a"], "safe": ["a"]},
        {"command": ["a"], "timeout_s": 0},
        {"url": "127.0.0.1/mcp"},
        {"url": "http://127.0.0.1/", "headers": {"A": f"{SECRET}\n"}},
        {"server": "server.py"},
    ],
)
def test_bad_arguments_are_refused_at_once(options):
    with pytest.raises(hs.BadInput) as refusal:
        hs.MCP(**options)
    assert SECRET not in str(refusal.value)


def test_repr_is_stable_and_keeps_secrets():
    def toolsets(secret):
        return [
            hs.MCP(["python", "server.py"], env={"KEY": secret}),
            hs.MCP(url=f"http://me:{secret}@127.0.0.1/mcp?key={secret}", headers={"A": secret}),
            hs.MCP(server=hs.MCP.build_server("shop", [])),
        ]

    assert repr(toolsets(SECRET)) == repr(toolsets("another"))
    assert repr(hs.MCP(["a"])) != repr(hs.MCP(["a"], only=["x"])) != repr(hs.MCP(["b"], only=["x"]))


def test_any_server_object_reaches_the_rollout_and_its_results_become_text():
    server = FastMCP("own", log_level="CRITICAL")

    @server.tool()
    def whose() -> list:
        image = types.ImageContent(type="image", data="AAAA", mimeType="image/png")
        return [hs.MCP.context().state, image]

    @server.tool()
    def fail() -> str:
        raise ValueError("no such order")

    with session(
        hs.MCP(server=server, safe=["whose", "fail"]), setup=lambda case: case.id
    ) as rollout:
        assert rollout.call("whose", {}).result == "a\n[image left out]"
        assert "no such order" in rollout.call("fail", {}).error
    with pytest.raises(hs.BadInput):
        hs.MCP.context()


def test_built_tools_run_on_the_thread_of_their_own_rollout():
    rollouts = 256
    everyone = threading.Barrier(rollouts)

    def keep(state: sqlite3.Connection, workspace: Path, number: int) -> list:
        state.execute(f"PRAGMA user_version = {number}")
        everyone.wait(60)
        return [*state.execute("PRAGMA user_version").fetchone(), str(workspace)]

    toolset = hs.MCP(server=hs.MCP.build_server("s", [keep]))

    def run(number):
        with session(toolset, setup=lambda case: sqlite3.connect(":memory:")) as rollout:
            result = json.loads(rollout.call("keep", {"number": number}).result)
            return result == [number, str(rollout.workspace)]

    with ThreadPoolExecutor(rollouts) as pool:
        assert all(pool.map(run, range(rollouts)))


def test_failures_of_built_tools_keep_their_meaning():
    async def act(how: str) -> str:
        if how == "fine":
            return "done"
        raise {"refuse": hs.ToolError("No."), "bug": KeyError("k"), "down": hs.Outage("db")}[how]

    with session(hs.MCP(server=hs.MCP.build_server("s", [act]))) as rollout:
        assert rollout.call("act", {"how": "refuse"}).error == "No."
        assert rollout.call("act", {"how": "bug"}).error == "KeyError: 'k'"
        assert rollout.call("act", {}).error.startswith("Invalid arguments: how")
        with pytest.raises(hs.Outage):
            rollout.call("act", {"how": "down"})
        assert rollout.call("act", {"how": "fine"}).result == "done"


def test_a_rollout_goes_on_after_a_built_tool_hangs():
    release = threading.Event()

    def wait(long: bool) -> bool:
        return long and release.wait(60)

    toolset = hs.MCP(server=hs.MCP.build_server("s", [wait]))
    toolset.specs()
    with session(toolset, timeout_s=2) as rollout:
        assert "timeout_s" in rollout.call("wait", {"long": True}).error
        assert rollout.call("wait", {"long": False}).result == "false"
    release.set()


def test_distractors_check_their_arguments_and_give_their_reply(tmp_path):
    file = tmp_path / "tools.yaml"
    file.write_text(
        "orders: {description: List., optional: {state: {enum: [open]}}, reply: []}\n"
        "delete: {description: Delete., required: {id: integer}, error: Read-only.}\n"
    )
    with session(hs.MCP(server=hs.MCP.build_server("s", [], file))) as rollout:
        assert list(rollout.task.specs) == ["delete", "orders"]
        assert rollout.call("orders", {"state": "open"}).result == "[]"
        assert "state" in rollout.call("orders", {"state": "shut"}).error
        assert "'id' is a required" in rollout.call("delete", {}).error
        assert rollout.call("delete", {"id": 1}).error == "Read-only."


@pytest.mark.parametrize(
    ("distractors", "message"),
    [
        ({"a": {}}, "a.description"),
        ({"a": {"description": "", "required": {"id": "int"}}}, "a.id"),
        ({"twin": {"description": ""}}, "two tools called 'twin'"),
        (Path("missing.yaml"), "missing.yaml"),
    ],
)
def test_bad_distractors_are_named(distractors, message):
    def twin(): ...

    with pytest.raises(hs.BadInput, match=message):
        hs.MCP.build_server("s", [twin], distractors)


def test_a_command_can_be_a_server_made_with_the_library(stdio, tmp_path):
    (tmp_path / "real.py").write_text(LIBRARY_SERVER)
    with session(stdio(["python", "real.py", "stdio", "0"], only=["add"], safe=["add"])) as rollout:
        assert rollout.call("add", {"a": 1, "b": 2}).result == "3"
        assert rollout.call("add", {"a": "one"}).error


def test_a_command_gets_only_the_variables_it_is_given(stdio, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    with session(stdio(env={"MODE": "test"})) as rollout:
        variables = info(rollout)["env"]
    assert variables["MODE"] == "test"
    assert "OPENAI_API_KEY" not in variables


def test_rollouts_share_one_process(stdio):
    toolset = stdio()

    def run(_):
        with session(toolset) as rollout:
            return info(rollout)["count"]

    with ThreadPoolExecutor(32) as pool:
        assert sorted(pool.map(run, range(64))) == list(range(1, 65))


@pytest.mark.parametrize(
    ("options", "live", "counts"),
    [({}, False, [1, 1]), ({"per_rollout": False}, False, [1, 2]), ({}, True, [1, 2])],
)
def test_measured_rollouts_do_not_see_each_others_safe_writes(stdio, options, live, counts):
    toolset = stdio(["python", "server.py", "unannotated"], only=["info"], safe=["info"], **options)
    with session(toolset, live=live) as one, session(toolset, live=live) as other:
        assert [info(one)["count"], info(other)["count"]] == counts


def test_a_process_per_rollout_ends_with_it_and_so_do_its_children(stdio):
    toolset = stdio(per_rollout=True)
    for _ in range(2):
        with session(toolset) as rollout:
            seen = info(rollout, "spawn")
            assert seen["count"] == 1
            assert not gone(seen["child"])
        assert eventually(lambda seen=seen: gone(seen["pid"]) and gone(seen["child"]))


def test_no_process_outlives_the_program(tmp_path):
    (tmp_path / "server.py").write_text(STDIO_SERVER)
    (tmp_path / "program.py").write_text(
        "import harness_search as hs\n"
        "from harness_search.task.session import Session\n"
        "task = hs.Task('', [], [hs.MCP(['python', 'server.py'])])\n"
        "with Session(task, hs.Case('a', '')) as rollout:\n"
        "    print(rollout.call('spawn', {}).result)\n"
    )
    ran = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True)
    seen = json.loads(ran.stdout)
    assert ran.stderr == ""
    assert eventually(lambda: gone(seen["pid"]) and gone(seen["child"]))


def test_a_server_that_will_not_start_gives_its_last_line(stdio, tmp_path):
    (tmp_path / "broken").touch()
    with pytest.raises(hs.BadInput, match=r"did not start \(no database for \*\*\*\)"):
        stdio(env={"KEY": SECRET}).specs()
    with pytest.raises(hs.BadInput, match=r"no-such-program.*not found"):
        stdio(["no-such-program"]).specs()


def test_a_program_that_never_answers_is_given_up(stdio, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_TIMEOUT_S", 0.2)
    with pytest.raises(hs.BadInput, match=r"no reply within 0\.2 s"):
        stdio(["sh", "-c", "cat > /dev/null"]).specs()


@pytest.mark.parametrize("per_rollout", [False, True])
def test_a_crash_fails_the_call_and_nothing_after_it(stdio, per_rollout):
    with session(stdio(per_rollout=per_rollout)) as rollout:
        assert "out of cheese" in rollout.call("crash", {}).error
        assert info(rollout)["count"] == 1


def test_a_crash_spares_another_rollouts_call(stdio, tmp_path):
    toolset = stdio()
    with session(toolset) as guilty, session(toolset) as innocent, ThreadPoolExecutor() as pool:
        crash = pool.submit(guilty.call, "crash", {"after_s": 0.5})
        assert eventually((tmp_path / "crashes").exists)
        assert innocent.call("info", {}).error is None
        assert crash.result().error


def test_a_call_with_side_effects_is_never_repeated(stdio, tmp_path):
    with session(stdio(side_effects=["crash"]), live=True) as rollout:
        assert rollout.call("crash", {}).error
    assert (tmp_path / "crashes").read_text() == "x"


def test_a_hung_server_is_replaced(stdio):
    with session(stdio(timeout_s=1, side_effects=["hang"]), live=True) as rollout:
        hung = info(rollout)["pid"]
        assert "no reply within 1 s" in rollout.call("hang", {}).error
        assert info(rollout)["pid"] != hung
        assert gone(hung)


def test_a_server_that_does_not_come_back_is_an_outage_until_it_does(stdio, tmp_path):
    with session(stdio()) as rollout:
        (tmp_path / "broken").touch()
        with pytest.raises(hs.Outage, match="no database"):
            rollout.call("crash", {})
        (tmp_path / "broken").unlink()
        assert info(rollout)["count"] == 1


def test_a_rollout_whose_own_server_was_killed_is_not_scored(stdio):
    with session(stdio(per_rollout=True)) as rollout:
        pid = info(rollout)["pid"]
        os.kill(pid, 9)
        assert eventually(lambda: gone(pid))
        time.sleep(0.5)
        with pytest.raises(hs.Outage):
            rollout.call("info", {})


def test_text_that_cannot_be_sent_does_not_end_the_connection(stdio):
    with session(stdio()) as rollout:
        before = info(rollout)["pid"]
        assert rollout.call("info", {"text": "\ud800"}).error
        assert info(rollout)["pid"] == before


@contextmanager
def http_server(port):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-c", LIBRARY_SERVER, "streamable-http", str(port)]
    with subprocess.Popen(command) as process:
        try:
            assert eventually(listening)
            yield
        finally:
            process.kill()


def test_http_sends_headers_survives_a_restart_and_reports_an_outage():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    toolset = hs.MCP(
        url=f"http://127.0.0.1:{port}/mcp",
        headers={"X-Key": SECRET},
        side_effects=["add"],
        safe=["header", "crash"],
    )
    with http_server(port), session(toolset) as rollout:
        assert rollout.call("header", {"name": "X-Key"}).result == SECRET
    with http_server(port), session(toolset, live=True) as rollout:
        assert rollout.call("add", {"a": 1, "b": 2}).result == "3"
        with pytest.raises(hs.Outage, match="is down"):
            rollout.call("crash", {})
        with pytest.raises(hs.Outage, match="is down"):
            rollout.call("add", {"a": 1, "b": 2})


@contextmanager
def http_mock(status, only_calls):
    """Answers with `status` and a web page: always, or only to tool calls."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            hello = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {}}
            result = request.get("params", {}) | hello | {"tools": [bare("a").model_dump()]}
            refused = not only_calls or request["method"] == "tools/call"
            self.send_response(status if refused else 200)
            self.send_header("Content-Type", "text/html" if refused else "application/json")
            self.end_headers()
            reply = {"jsonrpc": "2.0", "id": request.get("id"), "result": result}
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp?key={SECRET}"
        toolset = hs.MCP(url=url, headers={"Authorization": f"Bearer {SECRET}"}, safe=["a"])
        yield toolset
        toolset.close()
        server.shutdown()


@pytest.mark.parametrize(("status", "reason"), [(401, "HTTP 401"), (404, "404"), (200, "not MCP")])
def test_a_refusing_url_is_an_outage_that_keeps_secrets(status, reason):
    with http_mock(status, only_calls=False) as toolset, pytest.raises(hs.Outage) as outage:
        toolset.specs()
    assert reason in str(outage.value)
    assert SECRET not in str(outage.value)


@pytest.mark.parametrize("status", [401, 429, 500, 503])
def test_a_call_that_http_turns_away_is_not_the_models_fault(status):
    with (
        http_mock(status, only_calls=True) as toolset,
        session(toolset) as rollout,
        pytest.raises(hs.Outage, match=f"HTTP {status}"),
    ):
        rollout.call("a", {})
