"""What an agent can do in the browser."""

import json
from typing import TYPE_CHECKING, Literal
from urllib.parse import urljoin

from harness_search.common.errors import ToolError
from harness_search.tools.workspace.toolbox import Toolbox, think

if TYPE_CHECKING:
    from playwright.sync_api import Browser, BrowserContext, Locator, Page

HOST = "site.test"
_HOME = f"http://{HOST}/"
_CONTENT_LIMIT = 30_000
_MAX_TABS = 8

_NUMBER_ELEMENTS = """() => {
  document.querySelectorAll('[data-agent-index]').forEach(e => delete e.dataset.agentIndex);
  const onScreen = e => {
    const box = e.getBoundingClientRect();
    return e.checkVisibility() && box.bottom > 0 && box.top < innerHeight;
  };
  const controls = 'a[href], button, input, select, textarea, summary, [onclick], [role=button]';
  return [...document.querySelectorAll(controls)].filter(onScreen).map((e, index) => {
    e.dataset.agentIndex = index;
    const label = e.ariaLabel || e.labels?.[0]?.innerText || e.innerText || '';
    const facts = {
      index, tag: e.localName, text: label.trim().slice(0, 100), href: e.getAttribute('href'),
      placeholder: e.placeholder, value: e.value, checked: e.checked,
      options: e.options && [...e.options].map(option => option.label),
    };
    return Object.fromEntries(Object.entries(facts).filter(([, v]) => v || v === 0));
  });
}"""
_PIXELS_BELOW = "Math.max(0, document.documentElement.scrollHeight - innerHeight - scrollY)"


class Window:
    def __init__(self, browser: "Browser", context: "BrowserContext") -> None:
        self.browser, self.context = browser, context
        self.page = context.new_page()
        self.recording: list[str] | None = None

    def element(self, index: int) -> "Locator":
        found = self.page.locator(f"[data-agent-index='{index}']")
        if not found.count():
            raise ToolError(f"No element has index {index}. Call browser_get_state first.")
        if not found.is_enabled():
            raise ToolError(f"Element {index} is disabled.")
        return found

    def tab(self, tab_id: int) -> "Page":
        if not 0 <= tab_id < len(self.context.pages):
            raise ToolError(f"There is no tab {tab_id}. Call browser_list_tabs.")
        return self.context.pages[tab_id]

    def go(self, url: str, *, new_tab: bool) -> None:
        address = urljoin(self.page.url if self.page.url.startswith(_HOME) else _HOME, url)
        if not f"{address}/".startswith(_HOME):
            raise ToolError(f"This browser reaches only {_HOME}")
        if new_tab:
            if len(self.context.pages) >= _MAX_TABS:
                raise ToolError(f"At most {_MAX_TABS} tabs can be open. Close one.")
            self.page = self.context.new_page()
        self.page.goto(address)

    def did(self, action: str) -> str:
        self.page.wait_for_load_state()
        report = f"{action}. Now at {self.page.url}"
        if self.recording is not None:
            self.recording.append(report)
        return report


def browser_navigate(state: Window, url: str, new_tab: bool = False) -> str:
    """Open an address."""
    state.go(url, new_tab=new_tab)
    return state.did("Navigated")


def browser_click(state: Window, index: int, new_tab: bool = False) -> str:
    """Click the element with this index in the last browser_get_state."""
    element = state.element(index)
    if new_tab and (link := element.get_attribute("href")):
        state.go(link, new_tab=True)
    else:
        element.click()
    return state.did(f"Clicked element {index}")


def browser_type(state: Window, index: int, text: str) -> str:
    """Replace the text of an input, or choose an option of a select."""
    element = state.element(index)
    options = element.evaluate("e => e.options && [...e.options].map(option => option.label)")
    if options is None:
        element.fill(text)
    elif text in options:
        element.select_option(label=text)
    else:
        raise ToolError(f"The options are {json.dumps(options)}.")
    return state.did(f"Typed into element {index}")


def browser_get_state(state: Window) -> dict[str, object]:
    """The page's address and title, and the numbered links and controls now on screen."""
    return {
        "url": state.page.url,
        "title": state.page.title(),
        "pixels_below": state.page.evaluate(_PIXELS_BELOW),
        "elements": state.page.evaluate(_NUMBER_ELEMENTS),
    }


def browser_get_content(state: Window, start_from_char: int = 0) -> str:
    """The text of the whole page."""
    text: str = state.page.inner_text("body")
    start = max(0, start_from_char)
    end = start + _CONTENT_LIMIT
    more = f"\n[... cut; go on with start_from_char={end}]" if len(text) > end else ""
    return text[start:end] + more


def browser_scroll(state: Window, direction: Literal["up", "down"] = "down") -> str:
    """Scroll by one screen."""
    state.page.evaluate("sign => scrollBy(0, sign * innerHeight)", -1 if direction == "up" else 1)
    return state.did(f"Scrolled {direction}")


def browser_go_back(state: Window) -> str:
    """Go to the tab's previous page."""
    state.page.go_back()
    return state.did("Went back")


def browser_list_tabs(state: Window) -> list[dict[str, object]]:
    """List the open tabs."""
    return [
        {"tab_id": number, "url": page.url, "current": page is state.page}
        for number, page in enumerate(state.context.pages)
    ]


def browser_switch_tab(state: Window, tab_id: int) -> str:
    """Make another tab the current one."""
    state.page = state.tab(tab_id)
    return state.did(f"Switched to tab {tab_id}")


def browser_close_tab(state: Window, tab_id: int) -> str:
    """Close a tab. Later tabs move up by one."""
    tab = state.tab(tab_id)
    if len(state.context.pages) == 1:
        raise ToolError("The last tab cannot be closed.")
    tab.close()
    if tab is state.page:
        state.page = state.context.pages[-1]
    return state.did(f"Closed tab {tab_id}")


def browser_get_storage(state: Window) -> dict[str, object]:
    """The site's cookies and local storage."""
    stored = state.context.storage_state()
    return {
        "cookies": {cookie["name"]: cookie["value"] for cookie in stored["cookies"]},
        "local_storage": {
            item["name"]: item["value"]
            for site in stored["origins"]
            for item in site["localStorage"]
        },
    }


def browser_set_storage(
    state: Window,
    cookies: dict[str, str] | None = None,
    local_storage: dict[str, str] | None = None,
) -> str:
    """Set cookies or local storage for the site, as names and values."""
    for name, value in (cookies or {}).items():
        state.context.add_cookies([{"name": name, "value": value, "url": _HOME}])
    for item in (local_storage or {}).items():
        state.page.evaluate("([name, value]) => localStorage.setItem(name, value)", list(item))
    return state.did("Stored")


def browser_start_recording(state: Window) -> str:
    """Start a log of browser actions."""
    state.recording = []
    return "Recording."


def browser_stop_recording(state: Window) -> list[str]:
    """End the log of browser actions, and return it."""
    if state.recording is None:
        raise ToolError("Nothing is being recorded.")
    log, state.recording = state.recording, None
    return log


TOOLS = Toolbox(
    *(browser_navigate, browser_click, browser_type, browser_get_state, browser_get_content),
    *(browser_scroll, browser_go_back, browser_list_tabs, browser_switch_tab, browser_close_tab),
    *(browser_get_storage, browser_set_storage, browser_start_recording, browser_stop_recording),
    think,
)
