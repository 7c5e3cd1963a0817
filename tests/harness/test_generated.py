import json
import socket
import textwrap
import time
from types import SimpleNamespace

import pytest
import shop
from scripted import call, finish, in_turn, last, say, tool_names

import harness_search as hs
from harness_search.agents.rollout import run_agent
from harness_search.harness.code.monty import CodeLimits
from harness_search.harness.schema import Code
from harness_search.harness.step import generated
from harness_search.harness.step.generated import check_code
from harness_search.models.exchange import Reply
from harness_search.models.usage import Usage
from harness_search.task.session import Session

CASE = hs.Case("one", "Where is order A100?", "THE-ANSWER")
LOOK_UP = '''
import re

def look_up() -> str:
    """Find the order's status."""
    return call_tool("find_order", order_id=re.search(r"A\\d+", REQUEST)[0])["status"]
'''


def tool(body):
    return f'def work():\n    """Work."""\n{textwrap.indent(textwrap.dedent(body), "    ")}'


def run_tool(body, task=shop.task):
    """The generated tool's call, and the calls that reached the task."""
    done, calls, _ = play(
        {"code": {"tools": {"work": tool(body)}}}, call("work"), finish(), task=task
    )
    made = done.calls[0]
    return SimpleNamespace(result=made.text, error=made.status != "ok" and made.text), calls


def play(harness, *replies, task=shop.task):
    """Run an agent whose model gives these replies. Returns its trajectory and the task's calls."""
    script, requests = in_turn(*replies), []

    def ask(request):
        requests.append({"tools": request.tools, "messages": list(request.messages)})
        message = {"role": "assistant"} | script(request)
        if "tool_calls" in message:
            message["tool_calls"] = [{"id": f"c{len(requests)}"} | message["tool_calls"][0]]
        return Reply(message, Usage(calls=1))

    harness = hs.Harness.model_validate(harness)
    with Session(task, CASE) as session:
        return run_agent(harness, session, ask), session.calls, requests


def test_a_harness_is_opened_without_running_its_code(tmp_path):
    source = f'''
open({str(tmp_path / "ran")!r}, "w")
def pick(count: int, kind: Literal["a", "b"] = "a", tags: list[str] | None = None):
    """Pick some.

    Args:
        count: How many.
    """
'''
    harness = hs.Harness(code=Code(tools={"pick": source}))
    harness.save(tmp_path / "h")
    loaded = hs.Harness.load(tmp_path / "h")
    check_code(loaded.code)
    schema = loaded.code.specs["pick"].parameters
    assert loaded == harness and (tmp_path / "h/tools/pick.py").is_file()
    assert schema["required"] == ["count"] and schema["properties"]["kind"]["enum"] == ["a", "b"]
    assert schema["properties"]["count"] == {"type": "integer", "description": "How many."}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "source", "word"),
    [
        ("tools/work.py", "def work(:", "line 1"),
        ("tools/work.py", 'def other():\n  """D."""', "def work"),
        ("tools/work.py", "def work(): pass", "docstring"),
        ("tools/work.py", 'def work(a):\n  """D."""', "parameter a"),
        ("tools/work.py", 'def work(a: exit()):\n  """D."""', "parameter a"),
        ("tools/work.py", 'def work(a: int = exit()):\n  """D."""', "parameter a"),
        ("tools/work.py", "x = " + "(" * 5000, "work.py"),
        ("tools/work.py", tool("call_tool('teleport')"), "teleport"),
        ("tools/work.py", tool("import pandas"), "line 3.*pandas"),
        ("tools/work.py", tool("yield 1"), "line 3.*yield"),
        ("tools/work.py", tool("return json.loads('1')"), "line 3.*json"),
        ("tools/find_order.py", 'def find_order():\n  """D."""', "rename"),
        ("hooks/h.py", "def on_stop(): pass", "before_finish"),
        ("hooks/h.py", "def before_finish(answer): pass", r"\(answer, calls\)"),
    ],
    ids=lambda value: value[-20:],
)
def test_code_is_checked_before_any_run(tmp_path, server, file, source, word):
    hs.Harness().save(tmp_path / "h")
    (tmp_path / "h" / file).parent.mkdir()
    (tmp_path / "h" / file).write_text(source)
    model = server.model("small", shop.small_model)
    with pytest.raises(hs.BadInput, match=word):
        hs.evaluate(shop.task, tmp_path / "h", model=model, run_dir=tmp_path / "run")
    assert not server.requests


def test_a_tool_pages_parses_and_sends_and_side_effects_are_only_recorded():
    sent = []

    def products(page: int) -> str:
        """A page of products, as CSV."""
        return "sku,stock\n" + "\n".join(f"S{n},{n % 7}" for n in range(350)[page * 10 :][:10])

    @hs.tool(side_effects=True)
    def send(to: str, name: str) -> None:
        """Send an email."""
        sent.append(name)

    def setup(case, workspace):
        (workspace / "mail account.json").write_text('{"to": "boss"}')

    body = """
        import csv, json
        to, rows = json.load(open("/workspace/mail account.json"))["to"], []
        while page := list(csv.DictReader(call_tool("products", page=len(rows) // 10).split())):
            rows += page
        low = [row["sku"] for row in rows if int(row["stock"]) < 3]
        for sku in low:
            call_tool("send", to=to, name=sku)
        open("low stock.txt", "w").write(next(sku for sku in low))
        return {"sent": len(low), "first": open("low stock.txt").read()}
    """
    made, calls = run_tool(body, hs.Task("", [], [products, send], setup=setup))
    assert json.loads(made.result) == {"sent": 150, "first": "S0"}
    assert [c.name for c in calls] == ["products"] * 36 + ["send"] * 150
    assert calls[-1].arguments == {"to": "boss", "name": "S345"} and not sent


@pytest.mark.needs_sandbox
def test_a_tool_reaches_full_python_through_the_terminal():
    body = """
        open("my script.py", "w").write("import sqlite3; print(6 * 7)")
        return call_tool("terminal", command="python 'my script.py'")
    """
    assert run_tool(body, hs.Task("", [], [hs.Workspace()]))[0].result.strip() == "42"


def test_an_error_names_its_line_and_a_tools_error_can_be_caught():
    made, _ = run_tool("x = 1\ncall_tool('find_order')")
    assert "find_order failed" in made.error and "tools/work.py, line 4" in made.error
    made, _ = run_tool("try:\n  call_tool('find_order')\nexcept RuntimeError:\n  return 'caught'")
    assert made.result == "caught"


def test_code_cannot_hide_an_outage():
    def down() -> None:
        """Fail."""
        raise hs.Outage("the service is down")

    with pytest.raises(hs.Outage):
        run_tool(
            "try:\n  call_tool('down')\nexcept BaseException:\n  pass", hs.Task("", [], [down])
        )


def test_code_reads_no_answers_keys_or_outside_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_API_KEY", "made-up-key-123")
    (secret := tmp_path / "answers.txt").write_text("THE-ANSWER")

    def setup(case, workspace):
        (workspace / "absolute").symlink_to(secret)
        (workspace / "relative").symlink_to(secret.relative_to(workspace, walk_up=True))
        (workspace / "folder").symlink_to(tmp_path)

    def leaky() -> str:
        """Show a key."""
        return "made-up-key-123"

    task = hs.Task("", [], [leaky], setup=setup)
    paths = [str(secret), f"../..{secret}", "absolute", "relative", "folder/answers.txt"]
    for body in [
        *(f"return open({path!r}).read()" for path in paths),
        *(f"return open({path!r}, 'w').write('x')" for path in paths),
        "import os\nreturn os.listdir('folder')",
        "import os\nreturn os.environ['TEST_API_KEY']",
        "import os\nreturn os.getenv('TEST_API_KEY')",
        "return case.expected",
        "return _call_host.__self__",
        "import harness_search",
    ]:
        made, _ = run_tool(body, task)
        assert made.error and "THE-ANSWER" not in made.error, body
    assert secret.read_text() == "THE-ANSWER"
    assert run_tool("return call_tool('leaky')[::-1]", task)[0].result == "[key]"[::-1]


def test_code_cannot_reach_a_loopback_server():
    with socket.create_server(("127.0.0.1", 0)) as own:
        own.setblocking(False)
        address = own.getsockname()
        url = f"http://{address[0]}:{address[1]}/"
        for body in [
            f"import socket\nsocket.create_connection({address})",
            f"import urllib.request\nurllib.request.urlopen({url!r})",
            f"import asyncio\nasyncio.run(asyncio.open_connection(*{address}))",
            f"import subprocess\nsubprocess.run(['curl', {url!r}])",
            f"import os\nos.system('curl {url}')",
        ]:
            assert run_tool(body)[0].error, body
        with pytest.raises(BlockingIOError):
            own.accept()


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "time limit"),
        ("x = []\nwhile True: x.append('a' * 1_000_000 + str(len(x)))", "memory limit"),
        ("return 'a' * 2000", "1,000 characters"),
        ("while True:\n  try: call_tool('get_weather', city='x')\n  except: pass", "20 calls"),
        ("for n in range(9): open(f'{n}', 'w').write('a' * 500_000)", "limit"),
        ("def f(): f()\nf()", "Recursion"),
    ],
)
def test_code_cannot_outlast_its_limits_and_the_rollout_goes_on(monkeypatch, body, word):
    monkeypatch.setattr(generated, "LIMITS", CodeLimits(0.2, 20, 20, 1000, 1))
    done, calls, _ = play({"code": {"tools": {"work": tool(body)}}}, call("work"), finish("on"))
    assert done.calls[0].status == "error" and word in done.calls[0].text
    assert (done.ending, done.answer) == ("answered", "on") and len(calls) <= 20


def test_waiting_for_a_tool_is_not_the_codes_time(monkeypatch):
    def slow() -> None:
        """Wait."""
        time.sleep(0.3)

    monkeypatch.setattr(generated, "LIMITS", CodeLimits(cpu_s=0.2))
    assert run_tool("call_tool('slow')\nreturn 1", hs.Task("", [], [slow]))[0].result == "1"


def test_arguments_are_checked_and_converted():
    harness = {"code": {"tools": {"twice": 'def twice(n: int):\n  """D."""\n  return 2 * n'}}}
    done, _, _ = play(harness, call("twice", n="4"), call("twice", n="x"), finish())
    assert done.calls[0].text == "8" and "Invalid arguments" in done.calls[1].text


def test_a_generated_tool_works_in_filters_stages_examples_and_stop_after():
    harness = {
        "code": {"tools": {"look_up": LOOK_UP, "work": tool("pass")}},
        "tools": {"allow": ["look_up", "get_weather"], "stages": [{"tools": ["look_up", "work"]}]},
        "examples": [{"input": "Order?", "calls": [{"name": "look_up", "result": "lost"}]}],
        "hooks": {"end": {"kind": "stop_after", "tools": ["look_up"]}},
    }
    done, calls, requests = play(harness, call("look_up"))
    assert [tool_names(request) for request in requests] == [["look_up"]]
    assert done.answer == "packed" and [c.name for c in calls] == ["find_order"]
    assert done.events[0].text == "called find_order x1"


AIDE = {"aide": {"description": "d", "prompt": "p", "tools": ["look_up"]}}


def test_a_sub_agent_can_use_a_generated_tool():
    harness = {"code": {"tools": {"look_up": LOOK_UP}}, "subagents": AIDE}
    _, _, requests = play(harness, call("aide", request="go"), call("look_up"), finish())
    assert tool_names(requests[1]) == ["look_up", "finish"] and last(requests[2]) == "packed"


def test_a_hook_refuses_rewrites_and_objects():
    hook = """
def before_call(name, arguments, calls):
    if name == "get_weather":
        return "Not that."
    return {"order_id": arguments["order_id"].upper()}

def after_call(name, arguments, result, calls):
    return arguments["order_id"] + " was found."

def before_finish(answer, calls):
    if not any(call["ok"] for call in calls):
        return "Look first."
"""
    steps = call("get_weather", city="x"), say("lost"), call("find_order", order_id="a1"), finish()
    done, calls, requests = play({"code": {"hooks": {"h": hook}}}, *steps)
    assert [last(request) for request in requests[1:]] == [
        "Not that.",
        "Look first.",
        "A1 was found.",
    ]
    assert [c.arguments for c in calls] == [{"order_id": "A1"}] and done.ending == "answered"


@pytest.mark.parametrize(
    ("hook", "reply", "ending", "asked"),
    [
        ("def before_finish(answer, calls): return 'No.'", finish(), "stop_refused", 3),
        ("def before_finish(answer, calls): return 1 / 0", finish(), "hook_crashed", 1),
        ("def before_finish(answer, calls): return 1 / 0", say("done"), "hook_crashed", 1),
        ("def before_finish(answer, calls): return True", finish(), "hook_crashed", 1),
        ("def before_call(n, a, c): return a['x']", call("look_up"), "hook_crashed", 1),
        ("def after_call(n, a, r, c): return a['x']", call("look_up"), "hook_crashed", 1),
    ],
)
def test_a_crash_of_a_hook_is_not_a_refusal(hook, reply, ending, asked):
    done, _, requests = play({"code": {"tools": {"look_up": LOOK_UP}, "hooks": {"h": hook}}}, reply)
    assert (done.ending, len(requests)) == (ending, asked)
    assert ("hooks/h.py" in done.events[-1].text) == (ending == "hook_crashed")


def test_a_crash_in_a_sub_agent_ends_the_rollout():
    hook = "def before_call(name, arguments, calls): assert name == 'aide'"
    harness = {"code": {"tools": {"look_up": LOOK_UP}, "hooks": {"h": hook}}, "subagents": AIDE}
    done, _, requests = play(harness, call("aide", request="go"), call("look_up"))
    assert (done.ending, len(requests)) == ("hook_crashed", 2)
