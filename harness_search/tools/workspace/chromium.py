"""Finding and starting the machine's Chromium.

A sandbox's Python also imports this file as it starts, so it uses the standard library alone.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

NAMES = ("chromium", "chromium-browser", "google-chrome")
_FEATURES_OFF = (
    # Chromium reads only the last list, so these repeat what Playwright turns off.
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding", "MediaRouter"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "LensOverlay"),
    *("OptimizationHints", "NetworkTimeServiceQuerying", "AimEnabled", "PreconnectToSearch"),
    # Renderers for a toolbar that nobody sees take half the CPU of opening a page.
    *("InitialWebUI", "PreloadTopChromeWebUI", "SpareRendererForSitePerProcess"),
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIReloadButton"),
)
FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--disable-software-rasterizer",
    f"--disable-features={','.join(_FEATURES_OFF)}",
)


def find() -> str | None:
    from shutil import which  # slow to import, and most commands start no browser

    return next(filter(None, map(which, NAMES)), None)


def unavailable() -> str | None:
    """Why no browser can be started, if none can."""
    if find():
        return None
    return (
        f"this task needs a browser, and none of {', '.join(NAMES)} is on PATH; "
        "install one, as with `apt install chromium`"
    )


def use_for_playwright() -> None:
    """Make a plain `chromium.launch()` work, where Playwright has no browser of its own."""
    sys.meta_path.insert(0, _PlaywrightFinder())


class _PlaywrightFinder:
    """Waits for the import, which takes too long to make in every process."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in ("playwright.sync_api", "playwright.async_api"):
            return None
        spec = PathFinder.find_spec(name, sys.modules["playwright"].__path__)
        assert spec is not None and spec.loader is not None
        execute = spec.loader.exec_module

        def execute_and_redirect(module: ModuleType) -> None:
            execute(module)
            _redirect_launch(module)

        spec.loader.exec_module = execute_and_redirect  # type: ignore[method-assign]
        return spec


def _redirect_launch(api: ModuleType) -> None:
    original = api.BrowserType.launch

    def launch(self: object, *, args: list[str] | None = None, **options: object) -> object:
        options |= {"executable_path": find(), "headless": True}
        return original(self, args=[*FLAGS, *(args or ())], **options)

    api.BrowserType.launch = launch
