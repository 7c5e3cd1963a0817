import json
import runpy
import sys
import tomllib

import pytest
import shop
from scripted import call, finish, in_turn, say

import harness_search as hs
from harness_search.cli import main
from harness_search.deploy.export import export
from harness_search.deploy.export.task_code import without_measurement
from harness_search.task.inputs.cases import load_cases

pytestmark = pytest.mark.usefixtures("in_tmp")

TASK = '''
import json
from pathlib import Path

import yaml

import harness_search as hs
from .answers import right
from .store import STATUSES

CASES = [{"input": f"Where is order A{n}?", "expected": "the-answer"} for n in range(9)]

@hs.tool(side_effects=True)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "status": STATUSES[0]} | yaml.safe_load("{}")

def grade(case, outcome):
    return right(outcome)

def task(greeting="Hello."):
    return hs.Task(greeting, CASES, [find_order], grade)
'''
STORE = """
import json, pathlib
STATUSES = json.loads((pathlib.Path(__file__).parent / "data" / "statuses.json").read_text())
"""


@pytest.fixture
def mine(in_tmp):
    files = {"task.py": TASK, "store.py": STORE, "answers.py": "right = bool", "notes.txt": "Mine."}
    files |= {"data/statuses.json": '["shipped"]', "data/.env": "A=b", "data/secrets.json": "{}"}
    for name, text in files.items():
        (in_tmp / "mine" / name).parent.mkdir(exist_ok=True)
        (in_tmp / "mine" / name).write_text(text)
    (in_tmp / "mine/data/link.txt").symlink_to(__file__)
    hs.Harness(rules=("Use find_order.",)).save("h")
    return in_tmp / "mine"


def test_the_project_sends_what_run_sends_and_holds_no_cases(mine, server, capfd, monkeypatch):
    server.model("small", in_turn(*[_look_up(), finish("shipped")] * 2))
    flags = ["--harness", "h", "--model", "small", "--base-url", server.url]
    flags += ["--option", 'greeting=Say "é" $x']
    assert main(["run", "mine", *flags, "Where is A1?"]) == 0
    assert capfd.readouterr().out == "shipped\n"
    assert main(["export", "mine", *flags, "--out", "out", "--json"]) == 0
    told = json.loads(capfd.readouterr().out)
    assert told["files"] == ["data/statuses.json", "store.py", "task.py"]
    assert len(told["warnings"]) == 3
    out = mine.rename("gone").resolve().with_name("out")
    assert "the-answer" not in (out / "tasks/mine/task.py").read_text()
    needs = " ".join(tomllib.loads((out / "pyproject.toml").read_text())["project"]["dependencies"])
    assert "pyyaml==" in needs and "harness" not in needs
    assert (out / "harness_search/cli/__init__.py").is_file()

    monkeypatch.setattr(sys, "argv", ["main.py", "Where is A1?"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(out / "main.py"), run_name="__main__")
    assert capfd.readouterr().out == "shipped\n" and server.requests[2:] == server.requests[:2]
    assert "shipped" in server.requests[1]["messages"][-1]["content"]  # the tool did run


def _look_up():
    return {"tool_calls": [call("find_order", order_id="A1")["tool_calls"][0] | {"id": "c"}]}


def test_the_fallback_and_its_threshold_go_with_a_bare_cases_file(server, in_tmp):
    (in_tmp / "cases.csv").write_text("input,expected\nHi.,the-answer\n")
    small = server.model("small", in_turn(say("small")), settings={"stop": ["\n"], "a": {"b": 1}})
    large = server.model("large", in_turn(say("large")))
    exported = export("cases.csv", in_tmp / "out", model=small, fallback=large, threshold=1)
    models = {"model": "exported-model", "fallback": "exported-fallback"}
    assert hs.solve("out/tasks/cases", "out/harness", "Hi.", **models) == "large"
    assert exported.files == ["task.py"] and server.requests[0]["a"] == {"b": 1}


def test_keys_missing_files_and_full_folders_are_refused(mine, in_tmp, monkeypatch):
    out = in_tmp / "out"
    with pytest.raises(hs.BadInput, match="not empty"):
        export("mine", mine)
    with pytest.raises(hs.BadInput, match="no such file inside"):
        export("mine", out, include=["../h"])
    keyed = hs.Model("m", settings={"extra_headers": {"X-Api-Key": "a"}})
    with pytest.raises(hs.BadInput, match="use api_key_env"):
        export("mine", out, model=keyed)
    monkeypatch.setenv("SHOP_API_KEY", "made-up-key")
    (mine / "notes.txt").write_text("made-up-key")
    with pytest.raises(hs.BadInput, match=r"notes\.txt would hold a key"):
        export("mine", out, include=["notes.txt"])
    (mine / "task.py").write_text(TASK + "Path(__file__).with_name('no' + 'tes.txt').read_text()")
    with pytest.raises(hs.BadInput, match=r"does not load .* --include"):
        export("mine", out)
    assert not out.exists()


def test_a_generator_of_cases_stays_behind(in_tmp):
    assert export("support", in_tmp / "out").files == ["task.py"]


def test_what_the_tools_also_use_is_kept():
    source = "from harness_search import Task as T\nA = 1\nB = A\ndef tool(): return A\n"
    kept = {}
    exec(without_measurement(f"{source}task = T('Do.', cases=[B], tools=[tool])".encode()), kept)
    assert "B" not in kept and kept["tool"]() == 1 and kept["task"].cases == []


def test_another_class_called_task_is_left_alone():
    source = b"""
import collections, types
import harness_search as hs
Task = collections.namedtuple("Task", "title owner")
todo = types.SimpleNamespace(Task=Task)
def add(): return Task("Call", "Ann"), todo.Task("Write", "Bo")
task = hs.Task("Do.", [{"input": "Hi."}], [add])
"""
    kept = {}
    exec(without_measurement(source), kept)
    assert kept["add"]() == (("Call", "Ann"), ("Write", "Bo")) and kept["task"].cases == []


@pytest.mark.parametrize(
    "line",
    [
        "import reads_by_a_made_name",
        "import sys; sys.path.append(str(Path(__file__).parents[1])); import from_outside",
        "Path('mine/no' + 'tes.txt').read_text()",
    ],
)
def test_the_copy_must_load_without_the_original(mine, in_tmp, line):
    code = "import pathlib\npathlib.Path(__file__).with_name('no' + 'tes.txt').read_text()"
    (mine / "reads_by_a_made_name.py").write_text(code)
    (in_tmp / "from_outside.py").write_text("")
    (mine / "task.py").write_text(TASK + line)
    with pytest.raises(hs.BadInput, match="does not load"):
        export("mine", in_tmp / "out")


def test_a_link_to_a_key_file_is_left_out(mine, in_tmp):
    (mine / "data/settings.txt").symlink_to(".env")
    assert "data/settings.txt" not in export("mine", in_tmp / "out").files


def test_a_models_key_is_refused_whatever_its_variable_is_called(mine, in_tmp, monkeypatch):
    monkeypatch.setenv("GATEWAY", "made-up-key")
    (mine / "data/notes.txt").write_text("made-up-key")
    with pytest.raises(hs.BadInput, match="would hold a key"):
        export("mine", in_tmp / "out", model=hs.Model("m", api_key_env="GATEWAY"))


def test_a_case_is_found_however_its_file_quotes_it(mine, in_tmp):
    text = 'Où est "A3"?\nIt\'s late.'
    (mine / "task.py").write_text(TASK + f"CASES[0]['input'] = {text!r}")
    (mine / "data/a.json").write_text(json.dumps(text))
    (mine / "data/b.json").write_text(json.dumps(text, ensure_ascii=False))
    (mine / "data/c.csv").write_text(text.replace('"', '""'), newline="\r\n")
    (mine / "data/d.py").write_text(repr(text))
    named = "data/a.json, data/b.json, data/c.csv, data/d.py, task.py;"
    with pytest.raises(hs.BadInput, match=named):
        export("mine", in_tmp / "out")


def test_a_local_build_of_a_library_gives_a_valid_requirement(mine, in_tmp, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.4.0+cpu")
    export("mine", in_tmp / "out")
    assert '"pyyaml==2.4.0"' in (in_tmp / "out/pyproject.toml").read_text()


def test_run_takes_a_case_or_a_request_and_fails_without_an_answer(server, capfd):
    server.model("small", in_turn(finish("lost"), say("")))
    command = ["run", shop.__file__, "--model", "small", "--base-url", server.url, "--json"]
    case = load_cases(shop.task)[0]
    assert main([*command, "--case", case.id]) == 0
    assert json.loads(capfd.readouterr().out)["answer"] == "lost"
    assert server.requests[0]["messages"][-1]["content"] == case.input
    for wrong, said in [
        ([], "either a request"),
        (["--case", "none"], "has no case"),
        (["Hi.", "--data", "[]"], "JSON object"),
        (["Hi.", "--threshold", "0.5"], "needs --fallback"),
        (["Hi."], "gave no answer"),
    ]:
        assert main([*command, *wrong]) == 1
        assert said in json.loads(capfd.readouterr().out)["error"]
