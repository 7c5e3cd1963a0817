"""Runs the command in processes that can be killed, without paying for the SDK's import."""

import atexit
import json
import multiprocessing
import os
import resource
import signal
import sys
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import shop
from scripted import Server

WORKERS = 4
_ENTRY = '[{0}]\nname = "{0}"\nbase_url = "{1}"\nprice = [1, 2]\ntimeout_s = {2}\n'


@cache
def _context():
    forkserver.set_forkserver_preload(["warm"])
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def _command(folder, arguments, max_file_bytes):
    from harness_search.cli import main
    from harness_search.models import pacing

    os.chdir(folder)
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    pacing.FIRST_WAIT_S = 0.01
    status = main(arguments)
    atexit._run_exitfuncs()  # as a program would; a forked child does not
    sys.exit(status)


class Search:
    """A search of the shop. Each `run` is one more process on the same run folder."""

    def __init__(self, folder: Path, task=shop.__file__, fault=lambda request: None, timeout_s=60):
        self.folder, self.server = folder, Server()
        self._task, self._fault = str(task), fault
        self._child, self._signal_at = None, None
        folder.mkdir()
        for name, script in (("small", shop.small_model), ("meta", shop.meta_model)):
            self.server.model(name, lambda request, script=script: self._reply(script, request))
        entries = (_ENTRY.format(name, self.server.url, timeout_s) for name in self.server.scripts)
        (folder / "models.toml").write_text("".join(entries))

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *_):
        if self._child:
            self._child.kill()
        self.server.__exit__()

    def run(self, *, stop_at=None, by=signal.SIGKILL, max_file_bytes=None):
        """Gives the exit status. The signal is sent when the server has had `stop_at` requests."""
        arguments = ["search", self._task, "--json", "--model", "small", "--meta-model", "meta"]
        arguments += ["--run-dir", "run", "--budget-usd", "50", "--max-rollouts", "150"]
        arguments += ["--workers", str(WORKERS)]
        self._signal_at = stop_at and (stop_at, by)
        self._child = _context().Process(
            target=_command, args=[self.folder, arguments, max_file_bytes]
        )
        self._child.start()
        self._child.join(120)
        self._child.kill()
        return self._child.exitcode

    @property
    def result(self):
        return json.loads((self.folder / "out").read_text())

    def _reply(self, script, request):
        with self.server.lock:
            if self._signal_at and len(self.server.requests) >= self._signal_at[0]:
                os.kill(self._child.pid, self._signal_at[1])
                self._signal_at = None
        return self._fault(request) or script(request)


def without_ids(request):
    contents = [message.get("content") for message in request["messages"]]
    return json.dumps([request["model"], contents])
