import json

import pytest
from made_up_runs import right, write_run
from playwright.sync_api import expect, sync_playwright

import harness_search as hs
from harness_search.reports import viewer
from harness_search.tools.workspace import chromium

pytestmark = pytest.mark.needs_chromium
MARKUP = (
    "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'><!-- $\\x$ {{7*7}}"
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium.find(), args=chromium.FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of all runs in `tmp_path`. It must log no error and ask for nothing."""
    # Without the page's own policy, which would hide a fault in escaping.
    page, faults = browser.new_page(offline=True, bypass_csp=True), []
    file = tmp_path / "report.html"
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))

    def open_report():
        hs.report(tmp_path, html=file)
        page.goto(file.as_uri())
        page.wait_for_selector(".rollout")
        return page

    yield open_report
    page.close()
    assert faults == []


def test_the_page_opens_with_the_verdict_and_shows_a_case_side_by_side(show, tmp_path, browser):
    best = [0.0, *right(119, 119)]
    write_run(tmp_path / "run", start=right(30, 120), best=best, baseline=right(110, 120))
    page = show()
    expect(page.locator("h1")).to_have_text("Switch to small")
    expect(page.locator("figure svg")).to_have_count(2)
    page.click("text=Show more")
    expect(page.locator("button.row")).to_have_count(120)
    page.select_option("#filter", "broken")
    expect(page.locator("#count")).to_have_text("1 of 120")
    expect(page.locator(".request")).to_contain_text("Case c0")
    expect(page.locator(".side .score")).to_have_text(["100%", "0%", "100%"])
    expect(page.locator(".side")).to_contain_text(["start: Where", "best: Where", "baseline: Wh"])
    assert len({side.bounding_box()["y"] for side in page.locator(".side").all()}) == 1

    with browser.new_page() as under_its_policy:
        under_its_policy.goto(page.url)
        expect(under_its_policy.locator(".side")).to_have_count(3)


def test_markup_stays_text_and_long_words_fit_a_phone(show, tmp_path):
    text = MARKUP + "w" * 150
    for task in (text, "plain"):
        scores = {"start": [0.0, 0.0], "best": [1.0, 0.0], "baseline": [1.0, 1.0]}
        write_run(tmp_path / f"<b>{len(task)}", task=task, text=text, **scores)
    curve = [{"share": n / 2, "accuracy": n / 2, "random_accuracy": None} for n in range(3)]
    fallback = {"model": f"{text}\ud83d", "threshold": 0.5, "curve": curve}
    (tmp_path / "<b>5/result.json").write_text(json.dumps({"fallback": fallback}))
    table = {"title": text, "note": text, "columns": [text], "rows": [[text]]}
    experiment = {"version": 1, "title": text, "tables": [table]}
    (tmp_path / "experiment.json").write_text(json.dumps(experiment))
    page = show()
    for place in (".eyebrow", ".edit .what", ".diff", ".mode", ".request", ".side", "td"):
        assert "</script><script>window.ran=1" in "".join(page.locator(place).all_text_contents())
    assert page.evaluate("window.ran") is None
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("svg", has_text="Cases handed over")).to_have_count(1)

    page.locator(".gap a").last.click()
    expect(page.locator("#pair-2")).to_have_attribute("open", "")
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_says_what_it_leaves_out(show, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MAX_PACKED_MB", 1e-6)
    write_run(tmp_path / "run", text="x" * 5000, start=right(30, 40), best=right(35, 40))
    page = show()
    expect(page.locator("#viewer > .caveat")).to_contain_text("24 of 40 cases are left out")
    expect(page.locator(".request")).to_contain_text("Case c30")
    expect(page.locator(".request")).to_contain_text("1,000 more characters left out")
    page.locator("button.row").last.click()
    expect(page.locator("#case")).to_have_text("This case's trajectories are left out.")
