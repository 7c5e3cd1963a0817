"""Runs in the sandbox, with the submitted code: runs whichever test `runner.py` asks for."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import pytest
from _pytest.runner import runtestprotocol
from playwright import sync_api

_ACTION_LIMIT_MS = 10_000
_NAVIGATION_LIMIT_MS = 60_000
_OPTIONS = (
    "-q -s --tb=short -c /dev/null --rootdir=. --confcutdir=. -p no:cacheprovider "
    "-o python_files=*test*.py ."
)


class OnRequest:
    """A pytest plugin that takes over the loop, so that one session serves every copy."""

    def __init__(self, channel: TextIO) -> None:
        self._channel = channel
        self._unreadable: dict[str, str] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._unreadable[report.nodeid] = _cause(report)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.send([[test.nodeid for test in session.items], self._unreadable])
        for number in self._channel:
            # With no next item every fixture is torn down, so none keeps the last copy open.
            reports = runtestprotocol(session.items[int(number)], log=False, nextitem=None)
            cause = next((_cause(one) for one in reports if not one.passed), "")
            self.send([any(one.failed for one in reports), cause])
        return True

    def send(self, value: object) -> None:
        os.write(self._channel.fileno(), json.dumps(value).encode() + b"\n")


def _cause(report: pytest.TestReport | pytest.CollectReport) -> str:
    errors = (line[1:].strip() for line in report.longreprtext.splitlines() if line[:2] == "E ")
    return next(errors, "") or report.outcome


class _Shared:
    """Stands for an object that tests share: closing it closes only the test's own pages."""

    def __init__(self, real: Any, **overrides: Any) -> None:
        self._real = real
        vars(self).update(overrides)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __enter__(self) -> "_Shared":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _share(playwright: sync_api.Playwright, browser: sync_api.Browser) -> None:
    """Make every `sync_playwright()` and `launch()` reuse these, which take seconds to start."""

    def start() -> _Shared:
        contexts: list[sync_api.BrowserContext] = []

        def new_context(**options: Any) -> sync_api.BrowserContext:
            contexts.append(browser.new_context(**options))
            contexts[-1].set_default_timeout(_ACTION_LIMIT_MS)
            contexts[-1].set_default_navigation_timeout(_NAVIGATION_LIMIT_MS)
            return contexts[-1]

        def close(**_: object) -> None:
            while contexts:
                contexts.pop().close()

        def new_page(**options: Any) -> sync_api.Page:
            return new_context(**options).new_page()

        shared = _Shared(browser, new_context=new_context, new_page=new_page, close=close)
        chromium = _Shared(playwright.chromium, launch=lambda **_: shared)
        driver: _Shared = _Shared(
            playwright, chromium=chromium, close=close, stop=close, start=lambda: driver
        )
        return driver

    vars(sync_api)["sync_playwright"] = start


def main(channel: TextIO) -> None:
    plugin = OnRequest(channel)
    with ExitStack() as running:
        playwright = running.enter_context(sync_api.sync_playwright())
        browser = running.enter_context(playwright.chromium.launch())
        plugin.send("started")
        if any(b"async_api" in f.read_bytes() for f in Path().rglob("*.py") if f.is_file()):
            running.close()  # asynchronous tests cannot run beside the synchronous driver
        else:
            _share(playwright, browser)
        sys.path.insert(0, "/workspace")  # as under `python -m pytest`
        pytest.main(_OPTIONS.split(), plugins=[plugin])


if __name__ == "__main__":
    main(os.fdopen(int(sys.argv[1])))
