"""Runs in the sandbox: tries the submitted tests on the working page and on the broken copies."""

import faulthandler
import json
import sys
import threading
from contextlib import ExitStack
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from playwright import sync_api

_TEST_LIMIT_S = 120
_ACTION_LIMIT_MS = 10_000
_MAX_TESTS = 25
_OPTIONS = (
    "-q -s --tb=short -c /dev/null --rootdir=. --confcutdir=. -p no:cacheprovider "
    "-o python_files=*test*.py ."
)


class Trial:
    """A pytest plugin that takes over the loop, so that one session serves every copy."""

    def __init__(self, working: str, broken: dict[str, str], report: Path) -> None:
        self._working, self._broken, self._report = working, broken, report
        self._failures: dict[str, str] = {}
        self._passed: list[pytest.Item] = []
        self._catches: dict[pytest.Item, str] = {}
        self._count = 0
        self._failure_on = cache(self._failure)
        self._show(working)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._count += 1
            self._failures[report.nodeid] = _cause(report)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._count += len(session.items)
        tests = session.items[:_MAX_TESTS]
        self._passed = [test for test in tests if self._passes(test)]
        for feature in self._broken:
            self._assign(feature, set())
        # A test that fails at random, or on every run but its first, has caught nothing.
        unsteady = [test for test in self._catches if not self._passes(test)]
        self._passed = [test for test in self._passed if test not in unsteady]
        caught = [feature for test, feature in self._catches.items() if test not in unsteady]
        result = {"tests": self._count, "passed": len(self._passed), "failures": self._failures}
        self._report.write_text(json.dumps(result | {"caught": caught}))
        return True

    def _assign(self, feature: str, tried: set[pytest.Item]) -> bool:
        """Find the broken copy a test of its own, moving earlier choices if need be."""
        for test in sorted(self._passed, key=lambda test: test in self._catches):
            if test in tried or not self._failure_on(test, self._broken[feature]):
                continue
            tried.add(test)
            if test not in self._catches or self._assign(self._catches[test], tried):
                self._catches[test] = feature
                return True
        return False

    def _passes(self, test: pytest.Item) -> bool:
        if failure := self._failure(test, self._working, skipping_fails=True):
            self._failures[test.nodeid] = failure
        return not failure

    def _failure(self, test: pytest.Item, page: str, *, skipping_fails: bool = False) -> str:
        self._show(page)
        # With no next item every fixture is torn down, so none keeps the last copy open.
        reports = runtestprotocol(test, log=False, nextitem=None)
        return next((_cause(r) for r in reports if r.failed or (r.skipped and skipping_fails)), "")

    def _show(self, page: str) -> None:
        faulthandler.dump_traceback_later(_TEST_LIMIT_S, exit=True, file=2)
        index = Path("/workspace/index.html")
        index.unlink(missing_ok=True)
        index.write_text(page)


def _cause(report: pytest.TestReport | pytest.CollectReport) -> str:
    errors = (line[1:].strip() for line in report.longreprtext.splitlines() if line[:2] == "E ")
    return next(errors, "") or report.outcome


class _Lent:
    """Stands for an object that tests share: closing it only gives it back."""

    def __init__(self, real: Any, **overrides: Any) -> None:
        self._real = real
        vars(self).update(overrides)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __enter__(self) -> "_Lent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _share(playwright: sync_api.Playwright, browser: sync_api.Browser) -> None:
    """Make every `sync_playwright()` and `launch()` reuse these, which take seconds to start."""

    def start() -> _Lent:
        contexts: list[sync_api.BrowserContext] = []

        def new_context(**options: Any) -> sync_api.BrowserContext:
            contexts.append(browser.new_context(**options))
            contexts[-1].set_default_timeout(_ACTION_LIMIT_MS)
            contexts[-1].set_default_navigation_timeout(_TEST_LIMIT_S * 500)
            return contexts[-1]

        def close(**_: object) -> None:
            while contexts:
                contexts.pop().close()

        def new_page(**options: Any) -> sync_api.Page:
            return new_context(**options).new_page()

        lent = _Lent(browser, new_context=new_context, new_page=new_page, close=close)
        chromium = _Lent(playwright.chromium, launch=lambda **_: lent)
        driver: _Lent = _Lent(
            playwright, chromium=chromium, close=close, stop=close, start=lambda: driver
        )
        return driver

    vars(sync_api)["sync_playwright"] = start


class _Uncached(SimpleHTTPRequestHandler):
    def send_header(self, keyword: str, value: str) -> None:
        if keyword == "Last-Modified":
            keyword, value = "Cache-Control", "no-store"
        super().send_header(keyword, value)

    def log_message(self, format: str, *args: object) -> None:
        pass


def main(folder: Path) -> None:
    plan = json.loads((folder / "plan.json").read_text())
    (folder / "plan.json").unlink()
    server = ThreadingHTTPServer(
        ("127.0.0.1", plan["port"]), partial(_Uncached, directory="/workspace")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with ExitStack() as running:
        playwright = running.enter_context(sync_api.sync_playwright())
        browser = running.enter_context(playwright.chromium.launch())
        print("Chromium started", flush=True)  # from here on, a failure is the tests' own
        if any(b"async_api" in f.read_bytes() for f in Path().rglob("*.py") if f.is_file()):
            running.close()  # asynchronous tests cannot run beside the synchronous driver
        else:
            _share(playwright, browser)
        trial = Trial(plan["working"], plan["broken"], folder / "report.json")
        sys.path.insert(0, "/workspace")  # as under `python -m pytest`
        pytest.main(_OPTIONS.split(), plugins=[trial])


if __name__ == "__main__":
    main(Path("/workspace/.grading"))
