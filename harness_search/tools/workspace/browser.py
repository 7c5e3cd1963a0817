"""A real Chromium that reaches one site, which the task serves on loopback."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, Outage, ToolError, one_line
from harness_search.common.extras import require_extra
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec
from harness_search.tools.workspace import chromium
from harness_search.tools.workspace.browser_tools import HOST, TOOLS, Window

if TYPE_CHECKING:
    from playwright.sync_api import Playwright

_TIMEOUT_MS = 60_000


class Browser(Toolset):
    """Fourteen browser tools and `think`. The agent finds the site at `Browser.URL`.

    `port` takes what the task's `setup` returned, and gives the site's port on 127.0.0.1. `safe`
    declares that nothing done on the site matters, as when each rollout has a copy of its own.
    """

    URL = f"http://{HOST}"

    returns_text = True

    def __init__(self, port: Callable[[Any], int], *, safe: bool = False) -> None:
        self._port, self._safe = port, safe

    def specs(self) -> Sequence[ToolSpec]:
        self.executable()
        return TOOLS.specs(side_effects=False if self._safe else None)

    @contextmanager
    def connect(self, context: ToolContext) -> Iterator[Invoke]:
        with ExitStack() as opened:
            yield _Connection(self._port(context.state), context, opened).invoke

    @staticmethod
    def executable() -> str:
        """The Chromium on PATH. Raises BadInput if there is none, or no Playwright to drive it."""
        require_extra("browser", "playwright", "a task with a browser")
        if path := chromium.find():
            return path
        raise BadInput(chromium.unavailable())


class _Connection:
    def __init__(self, port: int, context: ToolContext, opened: ExitStack) -> None:
        self._port, self._context, self._opened = port, context, opened

    def invoke(self, name: str, arguments: Json) -> Any:
        if name == "think":  # needs no browser
            return TOOLS.call(self._context, name, arguments)
        from playwright.sync_api import Error

        window = self._window
        try:
            return TOOLS.call(ToolContext(window, self._context.workspace), name, arguments)
        except Error as error:
            if not window.browser.is_connected():
                raise Outage("Chromium stopped during a rollout; try fewer --workers") from error
            # The lines after the first are a log, with timings that differ each time.
            raise ToolError(error.message.partition("\n")[0]) from error

    @cached_property
    def _window(self) -> Window:
        from playwright.sync_api import Error, sync_playwright

        try:
            return self._open(self._opened.enter_context(sync_playwright()))
        except Error as error:
            raise Outage(f"Chromium did not start ({one_line(error)}); reinstall it") from error

    def _open(self, playwright: "Playwright") -> Window:
        # A fixed name keeps the port out of results. Nothing else resolves, numeric hosts included.
        rules = f"MAP {HOST} 127.0.0.1:{self._port:d}, MAP * ~NOTFOUND"
        browser = playwright.chromium.launch(
            executable_path=Browser.executable(),
            args=[*chromium.FLAGS, f"--host-resolver-rules={rules}", "--no-proxy-server"],
        )
        self._opened.callback(browser.close)
        context = browser.new_context(accept_downloads=False, locale="en-US", timezone_id="UTC")
        context.set_default_timeout(_TIMEOUT_MS)
        return Window(browser, context)
