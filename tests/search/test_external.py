import json
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
import shop
from scripted import call, tool_names

import harness_search as hs
from harness_search.cli import main
from harness_search.search.proposers.external import WaitingForEdit
from harness_search.search.proposers.external.try_requests import TryRequest, answer_request
from harness_search.search.proposers.external.workspace import EditWorkspace

pytestmark = pytest.mark.usefixtures("in_tmp")

TASK = '''
import harness_search as hs

STATUSES = ["shipped", "packed", "lost"]  # TASK SOURCE
SPLITS = ["train", "val", "test"]

def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"status": STATUSES[int(order_id[1:]) % 3], "note": "made-up-key-123"}

cases = [
    {"id": f"c{n}", "input": f"Where is A{n}?", "expected": STATUSES[n % 3], "split": SPLITS[n // 6 % 3]}
    for n in range(180, 198)
]
task = hs.Task("Say what has become of the order.", cases, [find_order])
'''  # noqa: E501
TOOL = '''
def look_up() -> str:
    """Find the order's status."""
    print("looking")
    return call_tool("find_order", order_id=REQUEST.split()[-1].strip("?"))["status"]
'''
INDEX = "version: 1\nhooks: {end: {kind: stop_after, tools: [look_up]}}\n"
FORM = "summary: A tool\nfailure_class: tool_use\nprediction: No more guessing.\n"


def small(request):
    if "look_up" in tool_names(request):
        return call("look_up")
    if len(request["messages"]) == 2:
        return call("find_order", order_id="A1")
    return call("finish", message="unsure")


def author(folder, tool=TOOL, form=FORM):
    (folder / "harness/tools/look_up.py").write_text(tool)
    (folder / "harness/harness.yaml").write_text(INDEX)
    (folder / "edit.yaml").write_text(form)


@pytest.fixture
def cli(server, capfd, monkeypatch):
    """Runs the command in this process, and gives its JSON."""
    monkeypatch.setenv("TEST_API_KEY", "made-up-key-123")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    Path("orders.py").write_text(TASK)
    server.model("small", small)

    def run(*words):
        if words[0] == "search":
            model = ["--model", "small", "--base-url", server.url, "--price", "1,2"]
            words += ("orders.py", *model, "--proposer", "external", "--run-dir", "run")
            words += ("--strategy", "pareto")
        status = main([*words, "--json"])
        result = json.loads(capfd.readouterr().out.splitlines()[-1])
        assert bool(status) == ("error" in result)
        return result

    return run


def test_an_author_works_from_the_workspace_while_the_search_is_stopped(cli, server):
    folder = Path("elsewhere")

    def search():
        return cli("search", "--proposer-dir", "elsewhere")

    def attempt(*words):
        result = cli("try", "elsewhere", *words)
        return result.get("text") or result["error"]

    first = search()
    assert "waiting for edit 1" in first["error"] and first["run_dir"] == "run"
    everything = "".join(f.read_text() for f in folder.rglob("*") if f.is_file())
    assert set(re.findall(r"\b[Ac](1[89]\d)\b", everything)) == {str(n) for n in range(180, 186)}
    assert not re.search("TASK SOURCE|made-up-key|orders.py", everything)
    assert "[key]" in everything and '"order_id"' in (folder / "tools.json").read_text()

    paid = len(server.requests)
    assert '"status": "shipped"' in attempt("call", "c180", "find_order", '{"order_id": "A3"}')
    assert "not a train case" in attempt("call", "c186", "find_order")
    Path("probe.py").write_text("print(REQUEST)\n1 / 0")
    assert re.search(r"Where is A181\?\n.*Zero.*line 2", attempt("script", "c181", "probe.py"))
    both = attempt("script", "c180,c181", "probe.py")
    assert re.search(r"(?s)Case c180\nWhere is A180.*line 2.*Case c181\nWhere is A181", both)
    author(folder, form="")
    assert re.search(r"(?s)looking.*-> ok: packed\nScore: 1", attempt("call", "c181", "look_up"))
    assert "find_order was not called" in attempt("call", "c181", "look_up", "find_order")
    Path("probe.py").write_text(f"{TOOL}\nREQUEST = 'And A2?'\nprint(look_up())")
    assert "looking\nlost" in attempt("script", "c181", "probe.py")
    assert "Mean score: 1.000 on 6 cases" in attempt("call", "all", "look_up")
    assert "fill in summary" in attempt("check")
    assert "waiting for edit 1" in search()["error"] and len(server.requests) == paid

    assert re.search(r"Tokens: [1-9].*\nScore: 1", attempt("model", "c181"))
    own = attempt("requests", "c181", "Where is A3?")
    assert "Answer: shipped" in own and "user: Where is A3?" in own
    assert "find_order(order_id='A3') ->" in own
    assert len(server.requests) == paid + 2
    assert search()["spent_usd"] == pytest.approx(server.billed_usd)

    memorised = TOOL + "\nKNOWN = {'A181': 'packed'}\n"
    author(folder, memorised)
    assert "copies 'a181'" in search()["error"] and len(server.requests) == paid + 2
    assert "a181" in (folder / "REJECTED.md").read_text()
    assert (folder / "harness/tools/look_up.py").read_text() == memorised

    author(folder)
    assert re.search("set_tool_code, set_hook.*Submitted", attempt("submit"))
    result = search()
    assert (result["before"], result["after"]) == (0, 1)
    assert list(hs.Harness.load(result["best"]).code.tools) == ["look_up"]


def test_the_next_edit_remembers_and_no_more_edits_ends_the_search(cli):
    folder = Path("run/external")
    cli("search")
    author(folder, TOOL + "# A181")
    cli("search")
    useless = TOOL.replace('["status"]', '["note"]')
    author(folder, useless)
    (folder / "notes.txt").write_text("mine")
    assert "waiting for edit 2" in cli("search")["error"]
    brief = (folder / "brief.md").read_text()
    assert "No more guessing. Outcome: rejected: 0 to 0" in brief and "never run, as it" in brief
    assert useless.strip() in (folder / "memory/edit-1.md").read_text()
    assert (folder / "drafts/1/harness/tools/look_up.py").read_text() == useless
    assert not list(folder.glob("harness/tools/*")) and (folder / "notes.txt").exists()
    cli("try", str(folder), "done")
    result = cli("search")
    assert result["after"] == 0 and "no more" in result["stop_reason"]


def test_the_try_script_imports_no_model_library(cli):
    cli("search")
    author(Path("run/external"))
    command = "PYTHONPROFILEIMPORTTIME=1 ./try call c181 look_up"
    ran = subprocess.run(command, shell=True, cwd="run/external", capture_output=True, text=True)
    assert "Score: 1" in ran.stdout and "pydantic_monty" in ran.stderr
    assert not re.search(r"(?m)\| +(litellm|openhands)(\.|$)", ran.stderr)


def test_a_command_is_run_again_after_a_rejection(cli, server):
    for name, tool in {"bad": TOOL + "# A181", "good": TOOL}.items():
        Path(name, "harness/tools").mkdir(parents=True)
        author(Path(name), tool)
    command = (
        "if [ -f REJECTED.md ]; then cp -r ../../good/* . && ./try model c181 > tried; "
        "else cp -r ../../bad/* .; fi"
    )
    assert cli("search", "--proposer-command", command)["after"] == 1
    assert "Score: 1" in Path("run/external/tried").read_text()


@pytest.mark.parametrize(("command", "word"), [("exit 3", "status 3"), ("true", "nothing in")])
def test_a_command_that_gives_no_edit_stops_the_search_resumably(cli, command, word):
    result = cli("search", "--proposer-command", command)
    assert word in result["error"] and "--run-dir run" in result["error"]


def test_a_waiting_search_serves_tries_within_its_limits_and_takes_the_edit(cli, server):
    from harness_search.cli.try_edit import _answer, _parse
    from harness_search.search.proposers.external.workspace import EditWorkspace

    task, folder, told = hs.load_task("orders.py"), Path("run/external").resolve(), []

    def work():
        author(folder)
        for action, *words in [["call", "c181", "look_up"], ["model", "all"], ["submit"]]:
            told.append(_answer(_parse(action, words), EditWorkspace(folder)))

    worker = threading.Thread(target=work, daemon=True)

    def watch(progress):
        if "waiting for edit 1" in (progress.news or ""):
            worker.start()

    settings = {"strategy": "pareto", "max_rollouts": 26, "run_dir": "run", "on_progress": watch}
    model = server.model("small", small)
    run = hs.optimize(task, model=model, proposer=hs.External(wait=True), **settings)
    worker.join()
    assert "Score: 1" in told[0] and "2 of 2 pass" in told[1] and "no room" in told[1]
    assert told[2].startswith("Accepted") and run.rollouts <= 26


def test_a_folder_with_other_files_is_left_alone(cli, server):
    Path("mine").mkdir()
    Path("mine/README.md").write_text("mine")
    assert "not empty" in cli("search", "--proposer-dir", "mine")["error"]
    assert Path("mine/README.md").read_text() == "mine" and not server.requests


def test_the_examples_in_the_workspace_are_valid(server):
    with pytest.raises(WaitingForEdit):
        model = server.model("small", shop.small_model)
        hs.optimize(shop.task, model=model, proposer="external", limit=6, run_dir="run")
    folder = Path("run/external")
    for document, language, file in [
        ("README.md", "yaml", "harness.yaml"),
        ("guide.md", "python", "tools/notify_late.py"),
    ]:
        text = re.search(f"(?s)```{language}\n(.*?)```", (folder / document).read_text())[1]
        (folder / "harness" / file).write_text(text)
    harness = hs.Harness.load(folder / "harness")
    harness.check_tools(["list_invoices", "send_email"])
    assert harness.code.specs["notify_late"].parameters["properties"]["days"]["default"] == 30


def test_a_deleted_file_comes_back_and_costs_no_other_work(cli):
    folder = Path("run/external")
    cli("search")
    author(folder)
    for command in (["search"], ["try", str(folder), "check"]):
        (folder / "edit.yaml").unlink()
        assert re.search("waiting for edit 1|fill in summary", cli(*command)["error"])
        assert (folder / "harness/tools/look_up.py").exists() and (folder / "edit.yaml").exists()
    assert not (folder / "drafts").exists()


def test_done_does_not_drop_changes_unasked(cli):
    folder = Path("run/external")
    cli("search")
    author(folder, form="")
    assert "would be lost" in cli("try", str(folder), "done")["error"]
    (folder / "edit.yaml").write_text("no_more_edits: true")
    assert "would be lost" in cli("search")["error"]
    shutil.rmtree(folder / "harness")
    assert "Submitted" in cli("try", str(folder), "done")["text"]
    assert cli("search")["edits"] == []


def test_a_run_remembers_its_workspace_and_follows_it_when_it_moves(cli):
    cli("search", "--proposer-dir", "first")
    assert "first" in cli("search")["error"] and not Path("run/external").exists()
    author(Path("first"))
    Path("deeper").mkdir()
    Path("first").rename("deeper/second")
    assert "has moved" in cli("try", "deeper/second", "check")["error"]
    assert cli("search", "--proposer-dir", "deeper/second")["after"] == 1


def test_the_workspace_of_another_run_is_refused(cli, server):
    cli("search", "--proposer-dir", "mine")
    with pytest.raises(hs.BadInput, match="another run"):
        model = server.model("small", small)
        hs.optimize("orders.py", model=model, proposer=hs.External("mine"), run_dir="other")


def test_a_command_that_ends_on_a_rejected_submit_is_run_again(cli):
    result = cli("search", "--proposer-command", "echo >> runs.txt; ./try submit")
    assert "in 3 runs" in result["error"] and Path("run/external/runs.txt").read_text() == "\n" * 3


@pytest.mark.parametrize("file", ["external.json", "external-folder", "external/.search/run"])
def test_a_file_of_a_newer_version_is_refused(cli, file):
    cli("search")
    path = Path("run", file)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    assert "newer harness-search" in cli("search")["error"]


def test_a_try_runs_on_the_agent_that_the_search_was_given(cli):
    Path("orders.py").write_text(TASK.replace("[find_order])", "[find_order], agent='openhands')"))
    assert "waiting for edit 1" in cli("search", "--agent", "built-in")["error"]
    author(Path("run/external"))
    assert "Score: 1" in cli("try", "run/external", "model", "c181")["text"]


def test_the_author_is_told_the_budget_and_can_try_every_failed_case(cli):
    cli("search", "--budget-usd", "2")
    assert "The search has about $1.9" in Path("run/external/brief.md").read_text()
    tried = cli("try", "run/external", "call", "failed", "find_order", '{"order_id": "A3"}')
    assert "on 6 cases" in tried["text"]


def test_a_free_try_runs_no_more_train_cases(server):
    splits = ["val", "test"] + ["train"] * 58
    cases = [case | {"split": split} for case, split in zip(shop.CASES, splits, strict=True)]
    task = hs.Task("Help.", cases, shop.task.tools)
    counts = []

    def try_twice(brief):
        for _ in range(2):
            answer_request(TryRequest(action="script", cases="all", source="1"), brief, workspace)
            counts.append(len(server.requests))

    workspace, model = EditWorkspace(Path("run/external")), server.model("small", small)
    settings = {"model": model, "run_dir": "run", "max_rollouts": 50, "strategy": "pareto"}
    for proposer in (hs.External(wait=False), hs.External(instead=try_twice)):
        with pytest.raises(WaitingForEdit):
            hs.optimize(task, proposer=proposer, **settings)
        counts.append(len(server.requests))
    assert len(counts) == 4 and len(set(counts)) == 1
