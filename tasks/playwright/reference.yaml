# The reference solution's tests. The pages react at once, so nothing here has to wait.
preamble: |
  import re
  from functools import cache

  from playwright.sync_api import sync_playwright


  @cache
  def tab():
      browser = sync_playwright().start().chromium.launch()
      return browser.new_page(viewport={"width": 400, "height": 300})  # less to draw


  def load(title):
      page = tab()
      page.goto(URL)
      return page, page.locator(f"section:has(h2:text-is('{title}'))")


  def press(part, text):
      part.locator("button", has_text=text).first.click()


  def texts(part, selector):
      return part.locator(selector).all_inner_texts()


  def prices(part):
      return [float(text[1:]) for text in texts(part, ".price")]

tests:
  Newsletter: |
    alerts = []
    listener = lambda dialog: (alerts.append(dialog.message), dialog.accept())
    page.on("dialog", listener)
    try:
        for address, reply in [("kim@example.com", "kim@example.com"), ("kim", "a valid email")]:
            part.locator("input").fill(address)
            press(part, "Subscribe")
            assert reply in (alerts.pop() if "alert" in asked else part.inner_text())
    finally:
        page.remove_listener("dialog", listener)
  Search: |
    name = texts(part, "li")[3]
    part.locator("input").fill(name.upper())
    assert texts(part, "li") == [name]
    assert texts(part, "p") == ["1 found"]
  Basket: |
    press(part, "Add")
    press(part, "Add")
    assert texts(part, "b") == ["2", f"${2 * prices(part)[0]:.2f}"]
  Information: |
    press(part, "Hours")
    assert texts(part, "[role=tabpanel]:visible") == ["Open on weekdays from 9 to 5."]
  Price list: |
    for label, reverse in [("Low to high", False), ("High to low", True)]:
        part.locator("select").select_option(label=label)
        assert prices(part) == sorted(prices(part), reverse=reverse)
  My notes: |
    part.locator("input").fill("Call back")
    press(part, "Save note")
    assert texts(part, "li span") == ["Call back"]
    press(part, "Remove")
    assert texts(part, "li") == []
  Highlights: |
    name = texts(part, ".pick")[1]
    press(part, name)
    assert texts(part, "h3:visible") == [name]
    press(part, "Close")
    assert texts(part, "h3:visible") == []
  Group quote: |
    rate = int(re.search(r"\$(\d+)", asked)[1])
    part.locator("input").fill("3")
    press(part, "Get quote")
    assert texts(part, "output") == [f"${3 * rate}.00"]
  Appearance: |
    for dark in (1, 0):
        press(part, "Switch theme")
        assert page.locator("body.dark").count() == dark
  Catalogue: |
    first = texts(part, "li")
    press(part, "Next")
    assert texts(part, "span") == ["Page 2 of 3"]
    assert set(texts(part, "li")).isdisjoint(first)
    press(part, "Previous")
    assert texts(part, "li") == first
