import json
import os
import re

HEAD = '''import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=2000)


@pytest.fixture
def page():
    with sync_playwright() as p:
        browser = p.chromium.launch(headless=True)
        page = browser.new_page()
        page.route("https://**/*", lambda route: route.abort())
        page.goto(Path(__file__).resolve().with_name("index.html").as_uri())
        page.set_default_timeout(4000)
        yield page
        browser.close()


def amount(text):
    return float(re.search(r"-?[0-9][0-9,.]*", text)[0].replace(",", ""))


def button(scope, name):
    return scope.get_by_role("button", name=name)

'''

# kind: (what its section's markup holds, the body of its test)
KINDS = {
    "sort by price": (["<select", "<table"], '''
    for label, reverse in [("Low to high", False), ("High to low", True), ("Low to high", False)]:
        box.locator("select").select_option(label=label)
        rows = [row.locator("td").all_inner_texts() for row in box.locator("tbody tr").all()]
        shown = [(row[0], amount(row[1])) for row in rows]
        assert sorted(shown) == sorted(ITEMS)
        assert [price for _, price in shown] == sorted((price for _, price in ITEMS), reverse=reverse)
'''),
    "search": (['type="search"'], '''
    names = [name for name, _ in ITEMS]
    word = names[0].split()[-1]
    for text in [word, word.lower(), word.upper(), word[1:-1], names[-1], names[1][:3], "zzqq", ""]:
        box.locator("input").fill(text)
        found = [name for name in names if text.lower() in name.lower()]
        expect(box.locator("li:visible")).to_have_text(found)
        assert amount(box.locator("[id$=count]").inner_text()) == len(found)
'''),
    "highlights panel": (['role="dialog"'], '''
    panel = box.locator("[role=dialog]")
    picks = box.locator("[id$=picks] button")
    expect(picks.first).to_be_visible()
    expect(panel).to_be_hidden()
    for pick in picks.all():
        name = pick.inner_text()
        pick.click()
        expect(panel).to_be_visible()
        expect(panel.get_by_role("heading")).to_have_text(name)
        button(panel, "Close").click()
        expect(panel).to_be_hidden()
'''),
    "tabs": (['role="tab"'], '''
    shown = box.locator("[role=tabpanel]:visible")
    expect(shown).to_have_text([tabs[0][1]])
    for name, text in tabs[1:] + tabs[::-1]:
        box.get_by_role("tab", name=name, exact=True).click()
        expect(shown).to_have_text([text])
'''),
    "catalogue pages": ([">Previous<", ">Next<"], '''
    pages = [[name for name, _ in ITEMS[n:n + size]] for n in range(0, len(ITEMS), size)]

    def check(index):
        expect(box.locator("li:visible")).to_have_text(pages[index])
        numbers = re.findall("[0-9]+", box.locator("[id$=position]").inner_text())
        assert numbers == [str(index + 1), str(len(pages))]

    index = 0
    check(index)
    for name, step in [("Next", 1), ("Previous", -1)]:
        for _ in pages:
            if button(box, name).is_enabled():
                button(box, name).click()
            index = max(0, min(len(pages) - 1, index + step))
            check(index)
'''),
    "basket": (['-total"', '-count"'], '''
    cards = box.locator(".card").all()
    assert cards
    count, total = box.locator("[id$=count]"), box.locator("[id$=total]")
    expect(count).to_have_text("0")
    due = 0
    assert amount(total.inner_text()) == due
    for n, card in enumerate(cards + cards[:1], 1):
        due += dict(ITEMS)[card.get_by_role("heading").inner_text()]
        card.get_by_role("button").click()
        expect(count).to_have_text(str(n))
        assert amount(total.inner_text()) == pytest.approx(due)
'''),
    "notes": (["<input", "<button", "<ul"], '''
    notes = ["First note", "Second note", "Third note"]
    shown = box.locator("li > span:visible")
    for n, note in enumerate(notes, 1):
        box.locator("input").fill(note)
        box.locator(":scope > button").click()
        expect(shown).to_have_text(notes[:n])
    for n in [1, 1, 0]:
        box.locator("li").nth(n).get_by_role("button").click()
        notes.pop(n)
        expect(shown).to_have_text(notes)
'''),
    "dark theme": (["theme", "<button"], '''
    def colours():
        return page.evaluate("(s => [s.backgroundColor, s.color])(getComputedStyle(document.body))")

    def is_dark():
        back, text = [sum(map(int, re.findall("[0-9]+", one)[:3])) for one in colours()]
        return back < 384 and back < text

    light = colours()
    assert not is_dark()
    for _ in range(2):
        box.get_by_role("button").click()
        assert is_dark()
        box.get_by_role("button").click()
        assert colours() == light
'''),
    "quote calculator": (['type="number"', "<output"], '''
    for people in [1, 2, 7, 12, 40]:
        box.locator("input").fill(str(people))
        box.get_by_role("button").click()
        assert amount(box.locator("output").inner_text()) == pytest.approx(people * rate)
'''),
    "newsletter": (['type="email"'], '''
    alerts = []
    page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.accept()))

    def submit(address):
        alerts.clear()
        box.locator("input").fill(address)
        box.get_by_role("button").click()
        page.wait_for_timeout(150)
        assert len(alerts) == (1 if in_alert else 0)
        if in_alert:
            return alerts[0]
        expect(box.get_by_role("status")).to_be_visible()
        return box.get_by_role("status").inner_text()

    for bad in ["plain", "ann@example", "@example.com", "a b@example.com", ""]:
        good = f"reader{len(bad)}@example.org"
        message = submit(good)
        assert good in message and "thank" in message.lower()
        assert submit(bad) == error
'''),
}
GLOSS = {
    "sort by price": "a table that a menu sorts",
    "search": "a search box that filters names",
    "highlights panel": "clicking a highlighted item opens a panel, Close hides it",
    "tabs": "information in tabs",
    "catalogue pages": "a list in pages, with Previous and Next",
    "basket": "add items to a basket or cart",
    "notes": "add and remove notes",
    "dark theme": "switch the appearance, dark or light",
    "quote calculator": "calculates a quote for a group of people",
    "newsletter": "an email sign-up form",
    "other": "none of these",
}
NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()


def only(values, what):
    if len(set(values)) != 1:
        hand_over(f"expected exactly one {what}")
    return values[0]


def settings(kind, markup, answer):
    if kind == "tabs":
        names = re.findall(r'role="tab"[^>]*>([^<]+)<', markup)
        texts = re.findall(r'role="tabpanel"[^>]*>([^<]+)<', markup)
        if not names or len(names) != len(texts):
            hand_over("the tabs and panels do not pair up")
        return {"tabs": list(zip(names, texts))}
    if kind == "quote calculator":
        found = re.findall(r"[$£€] ?(\d[\d,]*(?:\.\d+)?)", REQUEST)
        return {"rate": float(only(found, "price in the request").replace(",", ""))}
    if kind == "catalogue pages":
        return {"size": answer["size"]}
    if kind == "newsletter":
        quoted = re.findall(r'["“]([^"”\n]+)["”]', REQUEST)
        error = only([one for one in quoted if one in answer["html"].split("<script")[-1]], "quoted error message")
        return {"error": error, "in_alert": "alert(" in answer["html"]}
    return {}


def after_answer(answer, calls):
    if answer != "write tests":
        hand_over("the request does not ask for tests")
    if not os.path.exists("index.html") or os.path.exists("test_site.py"):
        hand_over("index.html is missing, or test_site.py exists already")
    html = open("index.html").read()
    sections = {}
    for ident, markup in re.findall(r'(?s)<section id="([^"]+)"[^>]*>(.*?)</section>', html):
        fits = [kind for kind in KINDS if all(mark in markup for mark in KINDS[kind][0])]
        kind = only(fits, f"known kind of feature in #{ident}")
        if kind in sections:
            hand_over(f"two sections hold: {kind}")
        sections[kind] = (ident, markup)
    items = re.findall(r"(?m)^\s*(?:[-*•]|\d+[.)])\s+(.+)$", REQUEST)
    if items:  # the model reads in small pieces: each list item, or else one kind at a time
        choices = list(sections) + ["other"]
        question = "Kinds:\n" + "".join(f"{one}: {GLOSS[one]}\n" for one in choices) + '\nFeature: "{}"\n\nWhich kind is this feature? Answer with the kind alone.'
        asked = [ask_model(question.replace("{}", one), choices=choices) for one in items]
    else:
        asked = [kind for kind in sections if ask_model(f"{REQUEST}\n\nDoes this text mention this feature: {kind} ({GLOSS[kind]})?", choices=["yes", "no"]) == "yes"]
    if not asked or sorted(set(asked)) != sorted(sections):
        hand_over(f"the request asks for {asked}, but the page has {list(sections)}")
    facts = {"html": html}
    if "catalogue pages" in sections:
        text = items[asked.index("catalogue pages")] if len(items) == len(asked) else REQUEST
        sizes = sorted({one for one in re.findall(r"\w+", text.lower()) if one in NUMBERS[2:] or (one.isdigit() and 0 < int(one) < 100)})
        if not sizes:
            hand_over("the page size is not in the request")
        size = sizes[0] if len(sizes) == 1 else ask_model(text + "\n\nHow many items are listed on each page?", choices=sizes)
        facts["size"] = int(size) if size.isdigit() else NUMBERS.index(size)
    data = only(re.findall(r"(?s)const ITEMS = (\[.*?\]);", html), "list of items in the page")
    code = HEAD + "\nITEMS = [\n"
    code += "".join(f"    {(one['name'], one['price'])!r},\n" for one in json.loads(data)) + "]\n"
    for kind, (ident, markup) in sections.items():
        code += f"\n\ndef test_{kind.replace(' ', '_')}(page):\n    box = page.locator({'#' + ident!r})"
        for name, value in settings(kind, markup, facts).items():
            code += f"\n    {name} = {value!r}"
        code += KINDS[kind][1]
    call_tool("file_editor", command="create", path="/workspace/test_site.py", file_text=code)
    out = str(call_tool("terminal", command="python -B -m pytest -q --tb=short -p no:cacheprovider test_site.py 2>&1 | tail -30"))
    if f"{len(sections)} passed" not in out:
        call_tool("terminal", command="rm test_site.py")
        hand_over("the tests do not pass on this page: " + out)
    return f"Wrote test_site.py with {len(sections)} passing tests: {', '.join(sections)}. Items, tab texts and where messages appear are taken from the page as it is now."
