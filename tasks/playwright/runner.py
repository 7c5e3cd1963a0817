"""Runs in the sandbox: tries the submitted tests on the working page and on the broken copies.

The tests run in another process, which is not told what copy is shown and cannot sign a report.
"""

import ctypes
import hmac
import json
import socket
import subprocess
import sys
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

_TEST_LIMIT_S = 120
_MAX_TESTS = 25
_PR_SET_DUMPABLE = 4


class Worker:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-I", "-B", "/pytest_worker.py", str(theirs.fileno())]
            subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self._socket.settimeout(_TEST_LIMIT_S)
        self._replies = self._socket.makefile()

    def receive(self) -> Any:
        return json.loads(self._replies.readline())

    def run(self, test: int, page: str) -> tuple[bool, str]:
        """Whether the test failed, and why it did not pass. A skipped test does neither."""
        _show(page)
        self._socket.sendall(b"%d\n" % test)
        failed, cause = self.receive()
        return failed, cause


class Trial:
    def __init__(self, worker: Worker, working: list[str], broken: dict[str, str]) -> None:
        self._worker, self._working, self._broken = worker, working, broken
        self._names, self._failures = worker.receive()
        self._count = len(self._names) + len(self._failures)
        self._passed: list[int] = []
        self._catches: dict[int, str] = {}
        self._fails_on = cache(lambda test, feature: worker.run(test, broken[feature])[0])

    def report(self) -> dict[str, object]:
        first, *later = self._working
        tests = range(min(len(self._names), _MAX_TESTS))
        self._passed = [test for test in tests if self._passes(test, first)]
        for feature in self._broken:
            self._assign(feature, set())
        # A test that fails at random, in turns, or on any change to the file has caught nothing.
        unsteady = [t for t in self._catches if not all(self._passes(t, page) for page in later)]
        return {
            "tests": self._count,
            "passed": len(self._passed) - len(unsteady),
            "caught": [feature for test, feature in self._catches.items() if test not in unsteady],
            "failures": self._failures,
        }

    def _assign(self, feature: str, tried: set[int]) -> bool:
        """Find the broken copy a test of its own, moving earlier choices if need be."""
        for test in sorted(self._passed, key=lambda test: test in self._catches):
            if test in tried or not self._fails_on(test, feature):
                continue
            tried.add(test)
            if test not in self._catches or self._assign(self._catches[test], tried):
                self._catches[test] = feature
                return True
        return False

    def _passes(self, test: int, page: str) -> bool:
        if cause := self._worker.run(test, page)[1]:
            self._failures[self._names[test]] = cause
        return not cause


def _show(page: str) -> None:
    index = Path("/workspace/index.html")
    index.unlink(missing_ok=True)
    index.write_text(page)


class _Uncached(SimpleHTTPRequestHandler):
    def send_header(self, keyword: str, value: str) -> None:
        if keyword == "Last-Modified":
            keyword, value = "Cache-Control", "no-store"
        super().send_header(keyword, value)

    def log_message(self, format: str, *args: object) -> None:
        pass


def main(folder: Path) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # so that no test can read the plan here
    plan = json.loads((folder / "plan.json").read_text())
    (folder / "plan.json").unlink()
    server = ThreadingHTTPServer(
        ("127.0.0.1", plan["port"]), partial(_Uncached, directory="/workspace")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    _show(plan["working"][0])
    worker = Worker()
    worker.receive()
    print("Chromium started", flush=True)  # from here on, a failure is the tests' own
    report = json.dumps(Trial(worker, plan["working"], plan["broken"]).report()).encode()
    signature = hmac.digest(plan["key"].encode(), report, "sha256")
    (folder / "report").write_bytes(signature + report)


if __name__ == "__main__":
    main(Path("/workspace/.grading"))
