"""Write five Playwright tests that pass on a web page and fail on broken copies of it."""

import random
from pathlib import Path
from typing import Any

import harness_search as hs

from . import pages
from .grader import LIMIT_S, PORT, WANTED, grade
from .reference import solve

_ASK = (
    "/workspace/index.html was built for the request below. Write five independent Playwright "
    "tests for it, one for each feature. A test must pass now, and fail if its feature stops "
    f"working as requested. Open the page as a file, or at http://localhost:{PORT}/, where it is "
    "served when the tests are checked. Remove any temporary files when you are done.\n\n"
)


def cases(seed: int) -> list[dict[str, Any]]:
    rng = random.Random(f"playwright {seed}")
    alerts, remote = (set(rng.sample(range(100), count)) for count in (55, 41))
    optional = [name for name in pages.FEATURES if name != "signup"]
    rows = []
    for number in range(100):
        design: dict[str, Any] = {
            "seed": f"{seed}-{number}",
            "category": list(pages.CATEGORIES)[number % len(pages.CATEGORIES)],
            "features": [*rng.sample(optional, WANTED - 1), "signup"],
            "alerts": number in alerts,
            "remote": number in remote,
        }
        split = "train" if number < 20 else "val" if number < 40 else "test"
        request = _ASK + pages.build(**design).request
        rows.append({"id": f"playwright-{number:03}", "input": request, "split": split, **design})
    return rows


def setup(case: hs.Case, workspace: Path) -> pages.Site:
    hs.Browser.executable()  # without a browser, stop before a model is paid
    site = pages.build(**case.data)
    (workspace / "index.html").write_text(site.html)
    return site


task = hs.Task(
    instructions=Path(__file__).with_name("instructions.md").read_text(),
    cases=cases,
    tools=[hs.Workspace()],
    setup=setup,
    grade=grade,
    reference=solve,
    timeout_s=LIMIT_S + 60,
)
