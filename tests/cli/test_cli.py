import json
import socket
import subprocess
import sys

import pytest
import shop
from scripted import error, in_turn, say

import harness_search as hs
from harness_search.api.task_check import check_task
from harness_search.cli import main

pytestmark = pytest.mark.usefixtures("in_tmp")


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def small(server):
    server.model("small", shop.small_model)
    return "--model", "openai/small", "--base-url", server.url, "--price", "1,2"


def test_help_imports_nothing_heavy():
    code = "import sys, harness_search.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "litellm", "rich", "numpy"}.isdisjoint(loaded)


def test_an_evaluation_loads_no_library_that_it_does_not_use(small):
    code = "import sys, harness_search.cli as cli; cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "eval", shop.__file__, *small, "--limit", "1"]
    loaded = subprocess.check_output(command, text=True).split()
    assert "accuracy" in loaded
    assert {"filelock", "yaml", "litellm", "numpy", "rich._emoji_codes"}.isdisjoint(loaded)


def test_search_prints_the_table_the_diff_and_where_the_harness_is(cli, small, server, in_tmp):
    server.model("big", shop.small_model)
    (in_tmp / "models.toml").write_text(
        f'[big]\nname = "big"\nbase_url = "{server.url}"\nprice = [9, 9]\n'
    )
    status, out, err = cli("search", shop.__file__, *small, "--baseline", "big", "--run-dir", "r")
    assert status == 0 and "rollouts | spent $" in err
    for part in ("starting harness", "best harness", "baseline: big", "gain, points", "latency"):
        assert part in out
    assert "+++ b/harness.yaml" in out and "Improved" in out and str(in_tmp / "r/best") in out


def test_json_is_alone_on_standard_output_and_the_best_harness_can_be_evaluated(cli, small, in_tmp):
    noisy = "import os, shop, dataclasses\nprint('loading')\n"
    noisy += "def grade(c, o):\n    os.write(1, b'grading')\n    return o.answer == c.expected\n"
    (in_tmp / "noisy.py").write_text(f"{noisy}task = dataclasses.replace(shop.task, grade=grade)\n")
    status, out, err = cli("search", "noisy.py", *small, "--json")
    found = json.loads(out)
    assert status == 0 and "loading" in err and "grading" in err
    assert found["improved"] and found["after"] > found["before"] and found["spent_usd"] > 0
    assert found["rollouts"] > 0 and found["stop_reason"]
    measured = json.loads(cli("eval", "noisy.py", *small, "--harness", found["best"], "--json")[1])
    assert measured["accuracy"] == found["after"]


def test_a_cases_file_alone_is_a_task(cli, small, server, in_tmp):
    server.model("small", in_turn(say("Yes")))
    (in_tmp / "c.csv").write_text("input,expected\na,yes\nb,no\nc,yes\nd,yes\n")
    _, out, _ = cli("eval", "c.csv", *small, "--split", "all", "--instructions", "Agree.", "--json")
    assert (json.loads(out)["accuracy"], json.loads(out)["cases"]) == (0.75, 4)
    assert server.requests[0]["messages"][0]["content"] == "Agree."


def test_init_writes_a_task_that_passes_its_check(cli):
    assert cli("init", "mine")[0] == 0
    status, out, _ = cli("check", "mine", "--json")
    assert (status, json.loads(out)["ok"], json.loads(out)["idle_score"]) == (0, True, 0)


def test_tasks_lists_what_is_bundled(cli):
    listed = json.loads(cli("tasks", "--json")[1])["tasks"]
    assert {"support", "attendance", "refactoring"} <= {task["name"] for task in listed}
    assert all(task["description"] for task in listed)


@pytest.mark.parametrize(
    ("task", "flags", "named"),
    [
        ("missing.csv", [], "there is no file missing.csv"),
        ("columns.csv", [], "input"),
        ("broken.py", [], "broken.py, line 2: ZeroDivisionError"),
        ("empty.py", [], "defines no task"),
        ("support", ["--harness", "nowhere"], "no harness at nowhere"),
        ("support", ["--harness", "teleport"], "'teleport', which is not a tool"),
        ("support", ["--option", "colour=red"], "takes no task options"),
        ("support", ["--base-url", "localhost:80"], "base URL in full"),
        ("support", ["--price", "1"], "IN,OUT"),
        ("support", ["--workers", "0"], "--workers"),
        ("support", ["--model", "openai/absent"], "was not found"),
        ("support", ["--model", "openai/locked"], "key"),
        ("support", ["--model", "local/./columns.csv"], "not a GGUF file"),
        ("support", ["--baseline", "nonsense"], "unknown model 'nonsense'"),
        ("support", ["--run-dir", "columns.csv"], "cannot use the run folder"),
    ],
)
def test_bad_input_gets_one_line_and_no_traceback(cli, small, server, in_tmp, task, flags, named):
    server.model("locked", in_turn(error(401)))
    (in_tmp / "columns.csv").write_text("colour,size\nred,1\n")
    (in_tmp / "broken.py").write_text("\n1 / 0\n")
    (in_tmp / "empty.py").write_text("")
    hs.Harness(tools={"allow": ["teleport"]}).save("teleport")
    status, out, err = cli("search", task, *small, *flags, "--json")
    assert status == 1 and json.loads(out)["spent_usd"] == 0
    *before, message = err.strip().splitlines()
    assert message.startswith("error: ") and named in message
    has_begun = flags[-1:] in (["openai/absent"], ["openai/locked"])
    notes = [text for text in before if not text.startswith("  0 rollouts | spent $0")]
    assert notes == (list(check_task(hs.load_task(task), limit=1).notes) if has_begun else [])


def test_search_says_which_tools_really_run_before_it_calls_a_model(cli, small, server, in_tmp):
    tools = "[wipe, hs.tool(pay, side_effects=True)]"
    (in_tmp / "mine.py").write_text(
        "import dataclasses, shop, harness_search as hs\n"
        "def wipe(): 'Wipe.'\ndef pay(): 'Pay.'\n"
        f"task = dataclasses.replace(shop.task, tools={tools})\n"
    )
    server.model("small", in_turn(error(401)))
    _, _, err = cli("search", "mine.py", *small)
    assert "warning: these tools are undeclared, so they really run" in err
    assert "wipe; mark each with @hs.tool(side_effects=True)" in err and "do not run: pay." in err
    assert "harmless: find_order, get_weather." in cli("search", shop.__file__, *small)[2]


@pytest.mark.parametrize("verb", ["check", "search", "eval"])
def test_a_forgotten_declaration_stops_a_measurement_before_any_call(
    cli, small, server, in_tmp, verb
):
    (in_tmp / "mine.py").write_text(
        "import dataclasses, shop\ndef wipe(): 'Wipe.'\n"
        "task = dataclasses.replace(shop.task, tools=[shop.find_order, wipe])\n"
    )
    status, out, err = cli(verb, "mine.py", *small)
    assert status == 1 and "would really run: wipe; mark each with @hs.tool" in out + err
    assert not server.requests


def test_labels_that_a_bare_file_never_tells_are_named_with_the_flag(cli, small, in_tmp):
    rows = (f"paper {n},{('biology', 'physics')[n % 2]}\n" for n in range(20))
    (in_tmp / "papers.csv").write_text("input,expected\n" + "".join(rows))
    told = "Reply with one of these labels alone: biology, physics"
    out = cli("check", "papers.csv")[1]
    assert "is ready" not in out and "Act on the first warning" in out
    assert f"--instructions '{told}'" in " ".join(out.split())
    assert "unfairly low" in cli("search", "papers.csv", *small, "--max-rollouts", "60")[2]
    assert "The task is ready." in cli("check", "papers.csv", "--instructions", told)[1]


def test_check_says_that_a_model_has_no_price(cli, small, server):
    unpriced = ["--model", "openai/small", "--base-url", server.url]
    status, out, _ = cli("check", shop.__file__, *unpriced)
    assert status == 0 and "warning: openai/small has no known price" in out
    assert "no known price" not in cli("check", shop.__file__, *unpriced, "--price", "0,0")[1]


def test_a_server_that_is_down_leaves_a_run_that_resumes(cli, small):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        status, out, err = cli("eval", shop.__file__, *small, "--base-url", down, "--json")
    folder = json.loads(out)["run_dir"]
    assert status == 1 and "cannot reach" in err and f"--run-dir {folder}" in err
    assert cli("eval", shop.__file__, *small, "--run-dir", folder)[0] == 0


def test_a_providers_key_goes_only_where_the_name_says_and_is_never_stored(
    cli, small, server, in_tmp, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-1")
    for name in ("openai/small", "small"):
        cli("eval", shop.__file__, *small, "--model", name, "--limit", "1")
    assert ["very-secret" in request["_key"] for request in server.requests] == [True, False]
    assert not any(
        b"very-secret" in file.read_bytes() for file in in_tmp.rglob("*.*") if file.is_file()
    )
