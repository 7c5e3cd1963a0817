"""The page, opened from a file in Chromium. Most tests share one of two reports."""

import json
import re
from contextlib import chdir

import pytest
import shop
from made_up_runs import right, write_run
from playwright.sync_api import expect, sync_playwright
from reports.test_no_model import knows_topics, labelled, logs
from reports.test_report import evaluate_with_fallback
from scripted import Server, finish, last, say

import harness_search as hs
from harness_search.harness.trajectory import Event
from harness_search.reports import viewer
from harness_search.tools.workspace import chromium

pytestmark = pytest.mark.needs_chromium
MARKUP = (
    "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'><!-- $\\x$ {{7*7}}"
)


HINTED = hs.Task(
    "Name the action.",
    [{"input": text, "expected": "cancel"} for text in ("I changed my mind", "Stop it", "Sue you")],
    [shop.find_order, shop.get_weather],
    name="hints",
)
DECLINE = """
def after_answer(answer, calls):
    return hand_over("a threat") if answer == "?" else answer
"""
HINTS = hs.Harness(
    skills={"move": {"text": "Hint: change_address", "when": "keyword", "keywords": ["change"]}},
    examples=[{"input": "Drop it", "answer": "cancel"}],
    tools={"allow": ["find_order"]},
    code={"hooks": {"decline": DECLINE}},
)


def by_hint(request):
    return finish({"Stop it": "cancel", "Sue you": "?"}.get(last(request), "change_address"))


def build(folder):
    hs.report(folder, html=folder / "report.html")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """A switch, a stay and an unfinished run of two trials."""
    folder, tools = tmp_path_factory.mktemp("three"), iter(["issue_refund", *["find_order"] * 999])
    scores = {"start": right(30, 120), "best": [0.0, *right(119, 119)], "baseline": right(110, 120)}

    def events():
        return (Event("call", "Done.", next(tools)),)

    write_run(folder / "a", task="refunds", text="A refund for my order", events=events, **scores)
    scores = {"start": right(2, 30), "best": right(10, 30), "baseline": right(30, 30)}
    write_run(folder / "b", task="returns", text="A return", **scores)
    write_run(folder / "c", task="bills", text="A bill", finished=False, harness=[[1.0, 0.0]])
    return build(folder)


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """Real runs on scripted models. Their sections are found by their tasks' names."""
    folder = tmp_path_factory.mktemp("scripted")
    with Server() as server, chdir(folder):
        evaluate_with_fallback(server)
        hs.optimize(
            hs.Task(shop.task.instructions, shop.CASES, shop.task.tools, name="shop"),
            model=server.model("small", shop.small_model),
            proposer="meta",
            meta_model=server.model("meta", shop.meta_model),
            **{"limit": 6, "strategy": "pareto", "max_rollouts": 60, "run_dir": "shop"},
        )
        hs.evaluate(logs(), model=server.model("small", lambda _: say("Hello.")), run_dir="logs")
        model = server.model("small", knows_topics)
        elsewhere = tmp_path_factory.mktemp("fit")
        router = hs.optimize(labelled(), model=model, proposer=lambda _: None, run_dir=elsewhere)
        hs.evaluate(labelled(name="topics"), router.no_model.harness_dir, model=model, run_dir="t")

        def user(case, messages):
            return "A7" if len(messages) == 2 else None

        talk = hs.Task("Help.", [{"input": "Cancel.", "expected": "Done."}], user=user, name="talk")
        clerk = server.model("small", lambda r: say("Done." if last(r) == "A7" else "Which order?"))
        hs.evaluate(talk, model=clerk, split="all", run_dir="talk")
        hs.evaluate(HINTED, HINTS, model=server.model("small", by_hint), split="all", run_dir="h")
    return build(folder)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium.find(), args=chromium.FLAGS)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def page(tab):
    """Under the report's own content policy. It must log no error and ask for nothing."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda request: request.is_navigation_request() or faults.append(request.url),
    }
    tab.goto("about:blank")
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(color_scheme="light", media="screen")
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def follow(page, task):
    """Returns the task's section."""
    page.locator(".gap").get_by_role("link", name=task, exact=True).click()
    section = page.locator(".pair[open]")
    expect(section.locator("h2")).to_have_text([re.compile(f"^{task} on")])
    return section


def test_a_switch_shows_its_saving_its_harness_and_a_case_side_by_side(page, three):
    page.goto(three)
    section = follow(page, "refunds")
    expect(section.locator(".tile")).to_contain_text(
        ["99.2%", "Ahead of the baseline+7.5", "saves87.5%about $1.40 for 1,000 cases", "repays"]
    )
    expect(section.locator("figure svg")).to_have_count(2)
    section.get_by_text("Read the harness").click()
    expect(section.locator(".file")).to_be_in_viewport()
    expect(section.locator(".file")).to_contain_text("rules:- A refund for my order")
    section.locator(".more").click()
    expect(section.get_by_role("radio")).to_have_count(120)
    section.locator(".show").select_option("broken")
    expect(section.locator(".count")).to_have_text("1 of 120")
    expect(section.locator(".request")).to_contain_text("Case c0")
    expect(section.locator(".side .score")).to_have_text(["100%", "0%", "100%"])
    expect(section.locator(".side")).to_contain_text(["start: A", "best: A", "baseline: A"])
    assert len({side.bounding_box()["y"] for side in section.locator(".side").all()}) == 1


def test_a_tasks_address_keeps_its_cases_on_reload_and_back_and_prints_them(page, three):
    page.goto(three)
    section = follow(page, "returns")
    expect(section).not_to_contain_text(re.compile("saves|repay"))
    page.reload()
    expect(section.locator(".request")).to_contain_text("A return")
    section.locator(".show").select_option("failing")
    section.get_by_role("radio").last.click()
    page.goto("about:blank")
    page.go_back()
    expect(section.locator(".show")).to_have_value("failing")
    expect(section.get_by_role("radio")).to_have_count(20)
    expect(section.get_by_role("radio").last).to_be_checked()
    expect(section.locator(".request")).to_contain_text("A return 29")

    page.evaluate("addEventListener('beforeprint', () => { printed = document.body.innerText })")
    page.emulate_media(media="print")
    page.pdf(page_ranges="1")
    printed = page.evaluate("printed")
    assert "Case c29" in printed and "A switch saves" in printed and "my order 30" not in printed
    expect(section).to_have_count(1)


def test_cases_are_found_from_the_top_by_filter_tool_mode_and_bar(page, three):
    page.goto(f"{three}#pair-1?run=gone&show=gone&case=gone")
    section = page.locator("#pair-1")
    cases, count = section.locator(".cases"), section.locator(".count")
    cases.evaluate("list => list.scrollTop = 2000")
    section.locator(".show").select_option("fixed")
    assert cases.evaluate("list => list.scrollTop") == 0
    section.locator(".show").select_option("")
    for sought, found in {"Issue refund": 1, "check: a refund": 91, "nothing": 0}.items():
        section.locator(".find").fill(sought)
        expect(count).to_have_text(f"{found} of 120")
    for bar, found in enumerate([90, 1, 10]):
        section.locator(".bar").nth(bar).click()
        expect(count).to_have_text(f"{found} of 120")
        expect(count).to_be_in_viewport()


def test_the_list_is_one_tab_stop_and_its_focus_is_never_hidden(page, three):
    page.goto(f"{three}#pair-1?case=c60")
    page.focus("#pair-1 .find")
    for key in ["Tab", *["ArrowUp"] * 8]:
        page.keyboard.press(key)
    expect(page.locator("#pair-1 .request")).to_contain_text("Case c52")
    expect(page.locator(":focus")).to_be_in_viewport(ratio=0.9)
    page.keyboard.press("Tab")
    expect(page.locator("#pair-1 .rollout summary").first).to_be_focused()


def test_a_dark_theme_reaches_the_charts_and_a_phone_shows_a_whole_row(page, three):
    def brightness(selector, style):
        script = f"one => getComputedStyle(one).{style}"
        return int(re.search(r"\d+", page.locator(selector).first.evaluate(script))[0])

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(three)
    assert brightness(".card", "backgroundColor") < 50 < 150 < brightness("svg text", "fill")
    assert page.locator("label.row > span").first.bounding_box()["width"] > 250
    page.emulate_media(media="print")
    assert brightness(".card", "backgroundColor") == 255


def test_an_unfinished_run_claims_nothing_and_opens_its_worst_trial(page, three):
    page.goto(three)
    page.get_by_role("heading", name="bills on small").click()
    page.reload()
    section = page.locator(".pair[open]")
    expect(section).to_contain_text("The run is in progress, or was stopped")
    expect(section.locator(".tile")).to_have_count(0)
    expect(section.locator("th", has_text="pass^k")).to_be_visible()
    expect(section.locator("label .score")).to_have_text("50%")
    expect(section.locator(".rollout > summary")).to_contain_text(["Trial 1: full", "Trial 2"])
    expect(section.locator(".rollout[open] > summary")).to_contain_text("Trial 2")


def test_a_rejected_edit_is_shown_and_is_not_in_the_harness(page, scripted):
    page.goto(scripted)
    section = follow(page, "shop")
    expect(section.locator(".edit .badge")).to_have_text(["Left out", "Kept"])
    section.locator(".edit summary").first.click()
    expect(section.locator(".edit[open] .added").last).to_have_text("+- Be careful, careful.")
    expect(section.locator(".file .listing")).to_have_text("version: 1rules:- Use find_order.")
    expect(section.locator(".no-model")).to_contain_text("a router alone scores")
    expect(section.locator(".side").last).to_contain_text("No model")


def test_a_run_with_a_fallback_is_filtered_by_its_result_with_it(page, scripted):
    page.goto(scripted)
    section = follow(page, "task")
    expect(section.locator("svg", has_text="Cases taken over")).to_be_visible()
    expect(section.locator(".side h4")).to_have_text(["Harness", "With fallback", "Fallback alone"])
    expect(section.locator(".side").nth(1)).to_contain_text("The fallback took over")
    expect(section.locator(".side").nth(1)).to_contain_text("Request 2, to the fallback")
    expect(section).to_contain_text("The fallback took over 1 of 4 cases")
    expect(section.locator("option[value=failing]")).to_have_text("Still failing (0)")


def test_conversations_logged_steps_and_routes_are_shown_as_they_went(page, scripted):
    page.goto(scripted)
    turns = ["UserCancel.", "ExpectedDone.", "AnswersWhich order?", "UserA7", "AnswersDone."]
    expect(follow(page, "talk").locator(".event:visible")).to_have_text(turns)

    section = follow(page, "logs")
    section.locator(".show").select_option("text")
    step = ["User", "Assistantbalance(", "Tool result12", "The log's textYou have 12.", "Hello."]
    expect(section.locator(".event:visible")).to_contain_text(step)

    section = follow(page, "topics")
    expect(section).to_contain_text("small decides none of the cases")
    expect(section.locator(".side")).to_contain_text("the model was not asked")


def test_a_failure_shows_what_the_model_was_told(page, scripted):
    page.goto(scripted)
    section = follow(page, "hints")
    section.locator(".find").fill("changed my mind")
    expect(section.locator(".rollout > .user")).to_have_text(
        "Is askedI changed my mind Hint: change_address"
    )
    section.get_by_text("What the model was told").click()
    told = ["SystemName the action.", "UserDrop it", "Assistantfinish(", "Hint: change_address"]
    expect(section.locator(".told > .event")).to_contain_text(told)
    expect(section.locator(".tools > summary")).to_have_text("Tools offered: find_order, finish")


def test_a_handover_is_neither_passed_nor_wrong(page, scripted):
    page.goto(scripted)
    section = follow(page, "hints")
    expect(section).to_contain_text("scores 33.3%")
    expect(section).to_contain_text("handed over 1 of 3 cases, which count as not passed; it got 1")
    outcomes = section.get_by_role("region", name="Outcomes").locator("th, td")
    expect(outcomes).to_have_text(["", "Passed", "Wrong", "Handed over", "Harness", "1", "1", "1"])
    section.locator(".show").select_option("handed-over")
    expect(section.locator("label .score")).to_have_text("handed over")
    expect(section.locator(".event.handover")).to_have_text("Hands overa threat")


def test_markup_stays_text_and_long_words_fit_a_phone(browser, tmp_path):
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
    # Without the page's own policy, which would hide a fault in escaping.
    with browser.new_page(offline=True, bypass_csp=True) as page:
        page.goto(build(tmp_path))
        page.locator(".bar[href]").first.click()
        expect(page.locator("#pair-1 .show")).to_have_value(re.compile("^start/check: </script>"))
        page.wait_for_selector(".rollout")
        places = ".eyebrow", ".what", ".added", ".file", ".mode", ".row", ".request", ".side", "td"
        for place in places:
            assert "</script><script>window.ran=1" in "".join(
                page.locator(place).all_text_contents()
            )
        assert page.evaluate("window.ran") is None
        expect(page.locator("img")).to_have_count(0)
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_says_what_it_leaves_out(page, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MAX_PACKED_MB", 1e-6)
    write_run(tmp_path / "run", text="x" * 5000, start=right(30, 40), best=right(35, 40))
    page.goto(build(tmp_path))
    expect(page.locator(".viewer > .caveat")).to_contain_text("24 of 40 cases are left out")
    expect(page.locator(".request")).to_contain_text("Case c30")
    expect(page.locator(".request")).to_contain_text("1,100 characters left out")
    page.get_by_role("radio").last.click()
    expect(page.locator(".case")).to_have_text("This case's trajectories are left out.")
