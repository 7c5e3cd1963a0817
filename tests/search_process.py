"""Runs a search in processes that can be killed."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import shop
from scripted import Server

WORKERS = 4
_ENTRY = '[{0}]\nname = "{0}"\nbase_url = "{1}"\nprice = [1, 2]\ntimeout_s = {2}\n'
_COMMAND = """
import resource, sys
from harness_search.cli import main
from harness_search.models import pacing

if max_file_bytes := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
pacing.FIRST_WAIT_S = 0.01
sys.exit(main(sys.argv[2:]))
"""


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
            self._child.wait()
        self.server.__exit__()

    def run(self, *, stop_at=None, by=signal.SIGKILL, max_file_bytes=0):
        """Gives the exit status. The signal is sent when the server has had `stop_at` requests."""
        arguments = ["search", self._task, "--json", "--model", "small", "--meta-model", "meta"]
        arguments += ["--proposer", "meta"]
        arguments += ["--run-dir", "run", "--budget-usd", "50", "--max-rollouts", "150"]
        arguments += ["--workers", str(WORKERS)]
        self._signal_at = stop_at and (stop_at, by)
        command = [sys.executable, "-c", _COMMAND, str(max_file_bytes), *arguments]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with (self.folder / "out").open("w") as out, (self.folder / "err").open("w") as err:
            self._child = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=out, stderr=err
            )
        return self._child.wait(120)

    @property
    def result(self):
        return json.loads((self.folder / "out").read_text())

    def _reply(self, script, request):
        with self.server.lock:
            if self._signal_at and len(self.server.requests) >= self._signal_at[0]:
                self._child.send_signal(self._signal_at[1])
                self._signal_at = None
        return self._fault(request) or script(request)


def without_ids(request):
    contents = [message.get("content") for message in request["messages"]]
    return json.dumps([request["model"], contents])
