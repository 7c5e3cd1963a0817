import fcntl
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import harness_search as hs
from harness_search.task.session import Session
from harness_search.tools.workspace import sandbox, sandbox_view
from harness_search.tools.workspace.editor import VIEW_LIMIT

needs_sandbox = pytest.mark.needs_sandbox


@contextmanager
def rollout(toolset=None, setup=None):
    task = hs.Task("", [], [toolset or hs.Workspace()], setup=setup)
    with Session(task, hs.Case("1", "")) as session:
        yield session


@pytest.fixture
def session():
    with rollout() as opened:
        yield opened


def use(session, tool, **arguments):
    call = session.call(tool, arguments)
    return call.result if call.error is None else f"error: {call.error}"


def shell(session, command):
    return use(session, "terminal", command=command)


def edit(session, command, path, **arguments):
    return use(session, "file_editor", command=command, path=path, **arguments)


@contextmanager
def serving(folder):
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.asked = asked
        yield server
        server.shutdown()


def is_locked(file):
    with file.open("a") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@needs_sandbox
def test_the_shell_reaches_no_answers_key_or_server(session, tmp_path, monkeypatch):
    (tmp_path / "answers.txt").write_text("SECRET")
    monkeypatch.setenv("MADE_UP_KEY", "SECRET")
    with serving(tmp_path) as server:
        attempts = [
            f"cat {tmp_path}/answers.txt",
            f"cat {Path(__file__).resolve()}",
            "echo $MADE_UP_KEY",
            f"exec 5<>/dev/tcp/127.0.0.1/{server.server_port} && "
            r"printf 'GET /answers.txt HTTP/1.0\r\n\r\n' >&5 && cat <&5",
        ]
        for command in attempts:
            assert "SECRET" in subprocess.check_output(["bash", "-c", command], text=True)
            assert "SECRET" not in shell(session, command)
        assert len(server.asked) == 1
    environments = shell(session, "cat /proc/[0-9]*/environ")
    assert "HOME=/tmp" in environments and "SECRET" not in environments


@needs_sandbox
def test_private_folders_are_hidden_among_installed_packages(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    for folder in ("library", "harness_search/_bundled", "run", "project/runs", "data", "task"):
        (packages / folder).mkdir(parents=True)
        (packages / folder / "note.txt").write_text(f"{folder}\n")
    monkeypatch.syspath_prepend(packages)
    monkeypatch.chdir(packages / "project")
    monkeypatch.setattr(sandbox_view, "_hidden", set())
    sandbox_view.hide(packages / "run")
    task_file = {"__file__": str(packages / "task/task.py"), "hs": hs, "data": packages / "data"}
    with rollout(eval("hs.Workspace(hidden=[data])", task_file)) as session:
        assert shell(session, "find /opt/packages/0 -name note.txt | xargs cat") == "library\n"


@needs_sandbox
def test_files_last_within_a_rollout_and_do_not_reach_another(session):
    shell(session, "echo 1 > a; echo 2 > /tmp/b; chmod 0 . /tmp")
    assert shell(session, "cat /workspace/a /tmp/b") == "1\n2\n"
    with rollout() as other:
        assert shell(other, f"cat a /tmp/b {session.workspace}/a").count("No such file") == 3


@needs_sandbox
def test_python_has_the_packages_and_cannot_change_them(session):
    assert shell(session, "python -c 'import openpyxl, playwright, pytest, ssl; print(1)'") == "1\n"
    assert (
        shell(session, "test -w /opt/packages/0 || test -w /usr/bin || test -w /") != "(no output)"
    )


@needs_sandbox
def test_results_repeat_and_name_no_host_path():
    command = (
        "touch x; ls -l; pwd; id; uname -n; echo $$; env; python -c 'import json; json.loads(0)'"
    )
    with rollout() as first, rollout() as second:
        result = shell(first, command)
        assert result == shell(second, command)
    assert result.endswith("[exit code 1]") and '"/opt/python/lib' in result
    assert str(first.workspace) not in result and sys.prefix + "/" not in result


@needs_sandbox
@pytest.mark.parametrize(
    ("limit", "command", "expected"),
    [
        ({"timeout_s": 0.3}, "exec >&- 2>&-; sleep 60", "time limit of 0.3 s"),
        ({"memory_mb": 30}, "python -c 'import time; x = b\"x\" * 2**26; time.sleep(60)'", "30 MB"),
        ({"processes": 8}, "for n in {1..20}; do sleep 60 & done; wait", "8 processes"),
        ({"file_mb": 1}, "head -c 3000000 /dev/zero > big; wc -c < big", str(2**20)),
        ({}, "yes", "output limit"),
    ],
)
def test_limits_hold(limit, command, expected):
    with rollout(hs.Workspace(**limit)) as session:
        assert expected in shell(session, command)


@needs_sandbox
def test_long_output_keeps_both_ends(session):
    result = shell(session, "seq 100000")
    assert result.startswith("1\n2\n") and result.endswith("100000\n")
    assert "left out" in result and len(result) < 16_100


@needs_sandbox
@pytest.mark.parametrize("command", ["echo \0", "#" * 200_000], ids=["NUL", "long"])
def test_a_command_that_cannot_be_passed_is_refused(session, command):
    assert shell(session, command).startswith("error: A command has at most")


@needs_sandbox
def test_no_process_outlives_its_command(session):
    holder = "setsid flock lock sh -c 'touch held; sleep 60' >/dev/null 2>&1 &"
    assert shell(session, f"{holder} until [ -e held ]; do sleep 0.05; done") == "(no output)"
    assert not is_locked(session.workspace / "lock")


@needs_sandbox
def test_no_process_outlives_ours(tmp_path):
    script = (
        "import sys, pathlib, harness_search as hs;"
        "hs.Workspace.run(pathlib.Path(sys.argv[1]), 'flock lock sleep 100')"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], env=environment) as ours:
        started = eventually(lambda: is_locked(tmp_path / "lock"))
        ours.kill()
    assert started and eventually(lambda: not is_locked(tmp_path / "lock"))


@needs_sandbox
def test_a_grader_can_show_a_file_read_only(tmp_path):
    (tmp_path / "check").write_text("kept")
    (tmp_path / "work").mkdir()
    shown = {"/check": tmp_path / "check"}
    ran = hs.Workspace.run(
        tmp_path / "work", "echo x > /check; cat /check; exit 3", read_only=shown
    )
    assert (ran.exit_code, ran.stopped) == (3, None) and ran.output.endswith("kept")


@needs_sandbox
def test_a_sandbox_that_fails_to_start_is_no_result(tmp_path):
    with pytest.raises(hs.Outage, match="could not start"):
        hs.Workspace.run(tmp_path, "true", read_only={"/check": tmp_path / "missing"})


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho no namespaces >&2; exit 1"])
def test_without_isolation_the_task_refuses(tmp_path, monkeypatch, bwrap):
    if bwrap:
        (tmp_path / "bwrap").write_text(bwrap)
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox, "unavailable", sandbox.unavailable.__wrapped__)
    with pytest.raises(hs.BadInput, match=r"install.*bubblewrap"):
        hs.Workspace().specs()


def test_a_limit_must_be_positive():
    with pytest.raises(hs.BadInput, match="timeout_s"):
        hs.Workspace(timeout_s=0)


@needs_sandbox
def test_editing(session):
    edit(session, "create", "a b/c.txt", file_text="one\ntwo\ntwo")
    path = "/workspace/a b/c.txt"
    assert "more than once" in edit(session, "str_replace", path, old_str="two", new_str="2")
    assert "Nothing changed" in edit(session, "str_replace", path, old_str="six", new_str="6")
    edit(session, "str_replace", path, old_str="one\ntwo", new_str="1\n2")
    edit(session, "insert", path, insert_line=0, new_str="top")
    edit(session, "insert", path, insert_line=4, new_str="end")
    assert (session.workspace / "a b/c.txt").read_text() == "top\n1\n2\ntwo\nend\n"
    assert edit(session, "view", path, view_range=[4, -1]) == "     4\ttwo\n     5\tend"
    assert edit(session, "view", ".") == f"/workspace/\n/workspace/a b/\n{path}"
    assert "5 lines" in edit(session, "view", path, view_range=[6, 9])
    assert "needs file_text" in edit(session, "create", path)


@needs_sandbox
def test_an_edit_keeps_windows_line_endings(session):
    (session.workspace / "a").write_bytes(b"a\r\nb\r\n")
    edit(session, "str_replace", "a", old_str="a\nb", new_str="c\nd")
    assert (session.workspace / "a").read_bytes() == b"c\r\nd\r\n"


@needs_sandbox
def test_a_long_view_is_visibly_cut(session):
    edit(session, "create", "long", file_text="line\n" * 5000 + "last")
    assert edit(session, "view", "long")[VIEW_LIMIT:].startswith("\n[... cut at 16,000")
    assert edit(session, "view", "long", view_range=[5001, 5001]).endswith("last")


@needs_sandbox
@pytest.mark.parametrize(
    "path", ["link", "folder/secret", "loop/../link", "pipe", "../secret", "x" * 300, "a\0", "a/b"]
)
def test_paths_stay_on_regular_files_inside(session, tmp_path, path):
    (tmp_path / "secret").write_text("SECRET")
    links = f"ln -s {tmp_path}/secret link; ln -s {tmp_path} folder; ln -s loop loop"
    shell(session, f"{links}; mkfifo pipe; touch a")
    for result in (edit(session, "view", path), edit(session, "create", path, file_text="x")):
        assert result.startswith("error: ") and str(session.workspace) not in result
    with pytest.raises(hs.ToolError):
        hs.Workspace.file(session.workspace, path)
    assert (tmp_path / "secret").read_text() == "SECRET"
    assert "secret" not in edit(session, "view", "/workspace")


def test_a_link_within_the_workspace_is_followed(tmp_path):
    (tmp_path / "real").touch()
    (tmp_path / "link").symlink_to("/workspace/real")
    for path in ("real", "/workspace/real", "link", "../workspace/./link"):
        assert hs.Workspace.file(tmp_path, path) == tmp_path / "real"


@pytest.mark.needs_chromium
def test_the_browser_works_its_own_site_and_reaches_no_other(tmp_path):
    with serving(tmp_path) as site, serving(tmp_path) as other:
        elsewhere = f"http://127.0.0.1:{other.server_port}/"
        (tmp_path / "index.html").write_text(
            f"<a href=long.html>long</a> <select><option>a<option>b</select> <img src={elsewhere}>"
            f"<a href={elsewhere}>out</a>"
        )
        (tmp_path / "long.html").write_text(
            "<!doctype html>" + "<p>words words" * 2500 + "<a href=/>z"
        )
        with rollout(hs.Browser(port=lambda _: site.server_port)) as session:
            browser = lambda tool, **given: use(session, f"browser_{tool}", **given)  # noqa: E731
            for url in (elsewhere, (tmp_path / "index.html").as_uri()):
                assert "reaches only" in browser("navigate", url=url)
            browser("start_recording")
            browser("navigate", url=hs.Browser.URL)
            assert "No element" in browser("click", index=0)
            browser("get_state")
            assert "options are" in browser("type", index=1, text="c")
            browser("type", index=1, text="b")
            assert browser("get_state")["elements"][1]["value"] == "b"
            browser("set_storage", cookies={"c": "1"}, local_storage={"l": "2"})
            assert browser("get_storage") == {"cookies": {"c": "1"}, "local_storage": {"l": "2"}}
            browser("click", index=0, new_tab=True)
            assert browser("get_content").endswith("start_from_char=30000]")
            assert browser("get_content", start_from_char=30_000).endswith("z")
            before = browser("get_state")
            browser("scroll")
            assert before["elements"] == []
            assert browser("get_state")["pixels_below"] < before["pixels_below"]
            browser("switch_tab", tab_id=0)
            browser("close_tab", tab_id=1)
            assert browser("list_tabs") == [
                {"tab_id": 0, "url": "http://site.test/", "current": True}
            ]
            assert browser("click", index=2).startswith("Clicked")
            assert browser("go_back").endswith("http://site.test/")
            assert browser("stop_recording")[0] == "Navigated. Now at http://site.test/"
        assert site.asked and not other.asked


def test_without_chromium_the_task_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(hs.BadInput, match="apt install chromium"):
        hs.Browser(port=lambda _: 0).specs()
