"""Photograph the top of a run's report, for the README."""

import argparse
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import harness_search as hs
from harness_search.tools.workspace import chromium

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", type=Path, default=PICTURE)
    parser.add_argument("--width", type=int, default=1120)
    parser.add_argument("--whole", action="store_true", help="go on below the first charts")
    args = parser.parse_args()
    if reason := chromium.unavailable():
        parser.error(reason)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "report.html")
        hs.report(*args.runs, html=file)
        browser = playwright.chromium.launch(executable_path=chromium.find(), args=chromium.FLAGS)
        page = browser.new_page(
            viewport={"width": args.width, "height": 800}, device_scale_factor=1.5
        )
        page.goto(file.as_uri(), wait_until="networkidle")
        box = page.locator("main" if args.whole else ".pair .columns").first.bounding_box()
        assert box is not None
        clip = {"x": 0, "y": 0, "width": args.width, "height": box["y"] + box["height"]}
        page.screenshot(path=args.out, full_page=True, clip=clip)
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
