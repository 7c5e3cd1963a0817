"""The programs in the release's manual still run. `programs.json` has each page's blocks.

Left out are the commands that need a real model, a cluster, or a dataset from the Hub.
"""

import json
import shlex
import shutil
import signal
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from deploy.serving import answer, ask, serving
from deploy.tickets import PASSWORDS, TASK, ticket_model
from released import help_desk
from scripted import call, finish, in_turn, last, say, together
from shop import submit

import harness_search as hs
from harness_search.cli import main

HERE = Path(__file__).parent
PAGES = json.loads((HERE / "programs.json").read_text())


def block(page, number):
    return "\n".join(PAGES[page][number]) + "\n"


def commands(page, *numbers):
    """The arguments of each `harness-search` command in these blocks."""
    lines = (shlex.split(line, comments=True) for n in numbers for line in PAGES[page][n])
    return [words[words.index("harness-search") + 1 :] for words in lines]


def run(*several):
    for words in several:
        assert main(words) == 0, words


def execute(source, **names):
    names = {"hs": hs, "Path": Path, "__file__": str(Path("task.py").resolve())} | names
    exec(source, names)
    return names


def score(server, task, *replies, harness=None):
    model = server.model("small", in_turn(*replies))
    return hs.evaluate(task, harness, model=model, split="all").accuracy


@pytest.fixture(autouse=True)
def scripted_models(server, in_tmp, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    help_desk.connect(server, in_tmp)


@pytest.fixture
def mine():
    """The task that the release's `init` wrote, with half of its cases to save time."""
    shutil.copytree(HERE / "stored/mine", "mine")
    cases = Path("mine/cases.csv")
    cases.write_text("".join(cases.read_text().splitlines(keepends=True)[:21]))


def test_the_readmes_workflow():
    init, check, search, report = commands("README", 1)
    run(init, check, [*search, "--limit", "6"], report)
    assert "mine" in Path("report.html").read_text()


def test_the_first_steps_of_a_task_written_by_the_release(mine):
    run(*commands("tasks", 0)[1:])
    assert len(list(Path("runs").glob("*/best/harness.yaml"))) == 1


def test_a_search_its_report_and_its_deployment(mine, server, capfd):
    run(*commands("report", 0))
    assert execute(block("report", 1))["report"].verdict == "not enough cases"
    one_case, serve, export = commands("deploy", 0)
    fit, serve_with_fallback = commands("deploy", 2)
    run(one_case, export, fit)
    assert Path("mine-agent/main.py").is_file() and Path("runs/mine/best/fallback.json").is_file()
    with serving(*serve_with_fallback[1:]) as client:
        assert answer(ask(client, "Repay A104.")) == "decline"
    with serving(*serve[1:]) as client:
        capfd.readouterr()
        execute(block("deploy", 1).replace("8000", str(client.base_url.port)))
    assert capfd.readouterr().out in ("refund\n", "wait\n")


def test_the_python_interface(mine):
    names = execute(block("runs", 0))
    assert names["run"].before < names["run"].after == names["measured"].accuracy == 1
    assert names["answer"] == "wait"


def test_an_external_proposer_is_asked_for_an_edit(mine, capfd):
    (words,) = commands("proposers", 0)
    assert main([{"TASK": "mine", "MODEL": "small"}.get(word, word) for word in words]) == 1
    assert "waiting for edit 1" in capfd.readouterr().err


def test_a_server_is_checked(mine, server):
    server.model("Qwen/Qwen3-8B", help_desk.small)
    run([server.url if "localhost" in word else word for word in commands("servers", 0)[0]])
    assert server.sent_to("Qwen/Qwen3-8B")


def test_a_bundled_task_is_checked_with_options():
    run([*commands("bundled-tasks", 0)[0], "--limit", "2"])


@pytest.mark.parametrize(
    ("page", "number", "name"), [("models", 0, "Qwen/Qwen3-8B"), ("report", 2, "qwen3-4b")]
)
def test_entries_of_models(server, monkeypatch, page, number, name):
    monkeypatch.setenv("MY_SERVER_KEY", "made-up-key")
    server.model(name, in_turn(say("Hello.")))
    Path("models.toml").write_text(
        block(page, number).replace("http://localhost:8000/v1", server.url)
    )
    assert hs.solve(hs.Task("Greet.", []), None, "Hi.", model="small") == "Hello."


def test_experiments_are_estimated(mine, server, capfd):
    shutil.copytree("mine", "refunds")
    help_desk.connect(server, ".", smaller=help_desk.small)
    Path("mine.toml").write_text(block("experiments", 1))
    run([*commands("experiments", 0)[2], "--dry-run"])
    assert "Refunds on two small models" in capfd.readouterr().out and not server.requests


def test_the_registry(server, capfd):
    rules = [PASSWORDS[2], "Send voucher to promotions."]
    meta = in_turn(submit({"op": "change_rules", "add": rules}))
    help_desk.connect(server, ".", small=ticket_model, frontier=meta)
    Path("mine").mkdir()
    Path("mine/task.py").write_text(TASK.replace("tests=24", "tests=18"))
    *start, serve = commands("registry", 0)
    run(*start)
    with serving(*serve[1:]) as client:
        for number in range(900, 915):
            completion = ask(client, f"Ticket T{number}: my voucher").json()["id"]
            feedback = {"id": completion, "verdict": "wrong", "expected": "promotions"}
            client.post("/feedback", json=feedback).raise_for_status()
    run(*commands("registry", 1, 2, 3))
    execute(block("registry", 4))
    shown = capfd.readouterr().out
    assert "12/24 -> 24/24" in shown and "lesson gifts False" in shown


def test_a_task_with_a_tool_a_write_and_state(server):
    Path("cases.csv").write_text("input,expected\nWhere is A17?,shipped\n")
    task = execute(block("tasks", 1))["task"]
    assert score(server, task, call("find_order", order_id="A17"), finish("shipped")) == 1

    send_email = execute(block("tasks", 2))["send_email"]
    task = hs.Task(
        "Write.", "cases.csv", [send_email], lambda _, o: not o.calls[0].error, folder=Path()
    )
    assert score(server, task, call("send_email", to="a", text="b"), finish()) == 1

    names = execute(block("tasks", 3))
    cases = [{"input": "Refund A1.", "expected": "A1"}]
    task = hs.Task("Refund.", cases, [names["refund"]], names["grade"], setup=names["setup"])
    assert score(server, task, call("refund", order_id="A1"), finish()) == 1


def test_cases_in_a_workbook(server):
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.create_sheet("May")
    sheet.append(["Question", "Answer"])
    sheet.append(["Whose is it?", "billing"])
    book.save("tickets.xlsx")
    task = hs.Task("Name it.", execute(PAGES["cases"][0][0])["cases"], folder=Path())
    assert score(server, task, say("billing")) == 1


def test_ready_graders(server):
    Path("cases.csv").write_text("input,expected\nHow much?,12.5\n")
    task = execute(block("graders", 0), instructions="Add.")["task"]
    assert score(server, task, say("12.505")) == 1

    grade = execute(block("graders", 1), my_grader=lambda case, outcome: False)["grade"]
    cases = [{"input": "How much?", "expected": 3, "calls": []}]
    assert score(server, hs.Task("Add.", cases, grade=grade), say("3")) == 0.75


def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"status": "lost"}


def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Refunded {order_id}."


def escalate() -> None:
    """Ask a person."""


def test_a_harness_and_a_generated_tool(server):
    Path("refunds/tools").mkdir(parents=True)
    Path("refunds/harness.yaml").write_text(block("harnesses", 0))
    task = hs.Task("Help.", [], [find_order, refund, escalate])
    server.model("small", in_turn(call("find_order", order_id="A2"), call("refund", order_id="A2")))
    assert hs.solve(task, "refunds", "A2 came broken.", model="small") == "Refunded A2."

    Path("refunds/harness.yaml").write_text("version: 1\n")
    Path("refunds/tools/order_status.py").write_text(block("generated-code", 0))
    server.model(
        "small", lambda r: finish(last(r)) if len(r["messages"]) > 2 else call("order_status")
    )
    assert hs.solve(task, "refunds", "Where is A2?", model="small") == "lost"


@pytest.mark.needs_sandbox
def test_a_workspace(server):
    case = {"input": "Add them up.", "expected": "7", "orders": "3\n4\n"}
    Path("cases.jsonl").write_text(json.dumps(case))
    write = call("terminal", command="echo 'print(sum(map(int, open(\"orders.csv\"))))' > total.py")
    assert score(server, execute(block("workspace", 0))["task"], write, finish()) == 1


def test_an_mcp_server_built_from_functions(server):
    Path("distractors.yaml").write_text(block("mcp", 2))
    arguments = "'Help.', [{'input': 'Where is A1?', 'expected': 'lost'}]"
    shop = {"orders": {"A1": {"status": "lost"}}}
    task = execute(block("mcp", 1).replace("...", arguments), make_shop=lambda case: shop)["task"]
    calls = together(call("list_coupons"), call("find_order", order_id="A1"))
    assert score(server, task, calls, finish("lost")) == 1
    assert "lost" in last(server.requests[-1])


MAIL_SERVER = """
from mcp.server.fastmcp import FastMCP

server = FastMCP("mail", log_level="ERROR")

@server.tool()
def send_email(to: str) -> str:
    raise SystemExit("a measurement must not send it")

server.run()
"""


@contextmanager
def crm():
    """Gives the address of an MCP server whose one tool has no annotation."""
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("crm", log_level="ERROR", stateless_http=True, json_response=True)
    mcp.tool()(find_order)
    web = uvicorn.Server(uvicorn.Config(mcp.streamable_http_app(), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=web.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            thread.join()


def test_mcp_servers_run_once_their_unannotated_tools_are_declared(server, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "made-up-key")
    Path("server.py").write_text(MAIL_SERVER)
    Path("cases.csv").write_text("input,expected\nWhere is A1?,lost\n")
    replies = (
        together(call("send_email", to="a"), call("find_order", order_id="A1")),
        finish("lost"),
    )
    with crm() as url:
        program = block("mcp", 0).replace("https://crm.example.com/mcp", url)
        with pytest.raises(hs.BadInput, match=r'\["find_order"\], then move .* to safe='):
            score(server, execute(program)["task"], *replies)
        upgraded = program.replace("headers=", 'safe=["find_order"], headers=')
        assert score(server, execute(upgraded)["task"], *replies) == 1
    assert "lost" in last(server.requests[-1])
