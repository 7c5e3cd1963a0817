"use strict";
// Text from cases and models reaches the page only as text nodes.
// The address holds what is shown: #pair-2?run=…&show=failing&find=…&case=…

const ROWS_AT_ONCE = 100;
const LATEST_MESSAGES = 4;
const byId = (id) => document.getElementById(id);
const badgeView = ([text, style]) => make("span", `score ${style}`, text);
const note = (text) => make("p", "note", text);
const fold = (className, title, ...rest) => make("details", className, make("summary", "", title), ...rest);
const plain = (text) => text.toLowerCase().replaceAll("_", " ");

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

async function unpack(number) {
  const bytes = Uint8Array.from(atob(byId(`pack-${number}`).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function boxView([title, text, style, result]) {
  const below = result && make("pre", "result", result);
  return make("div", `event ${style}`, make("b", "", title), text && make("pre", "", text), below);
}

function messagesView(messages) {
  const views = messages.map(boxView);
  const earlier = views.splice(0, views.length - LATEST_MESSAGES);
  return [earlier.length && fold("", `Earlier messages (${earlier.length})`, ...earlier), ...views];
}

function requestView({ number, role, kept, messages, own_steps, tools, settings }, texts) {
  const boxes = (keys) => keys.map((key) => boxView(texts[key]));
  const names = tools?.map((key) => texts[key][0]).join(", ");
  return [
    make("h5", "", `Request ${number}${role === "fallback" ? ", to the fallback" : ""}`),
    kept && note(`It begins as the one before, up to message ${kept}.`),
    ...boxes(messages),
    own_steps && note("Then its own steps, as shown below."),
    tools && (names ? fold("tools", `Tools offered: ${names}`, ...boxes(tools)) : note("No tools.")),
    ...boxes(settings),
  ];
}

function toldView(requests, texts) {
  if (requests === undefined) return null;
  if (requests === null) return note("This run did not store what the model was told.");
  if (!requests.length) return note("The model was not asked.");
  const rest = note("Any other request only added the model's own steps.");
  const views = requests.flatMap((one) => requestView(one, texts));
  return fold("told", "What the model was told", ...views, rest);
}

/** The first of the worst trials is unfolded. */
function trialViews(trials, texts) {
  const lowest = Math.min(...trials.map((one) => one.score));
  const worst = trials.find((one) => one.score === lowest);
  return trials.map((one) => {
    const words = trials.length > 1 ? `Trial ${one.trial}: ${one.outcome}` : one.outcome;
    const title = make("span", "", badgeView(one.badge), words);
    const view = fold("rollout", title, toldView(one.requests, texts), ...one.boxes.map(boxView));
    return Object.assign(view, { open: one === worst });
  });
}

async function caseView(row, titles) {
  if (row.pack === undefined) return [make("p", "caveat", "This case's trajectories are left out.")];
  const { cases, texts } = await unpack(row.pack);
  const { messages, expected, columns } = cases[row.at];
  const sides = columns.map((trials, column) => {
    const views = trials.length ? trialViews(trials, texts) : [note("Not run.")];
    return make("div", "side", make("h4", "", titles[column]), ...views);
  });
  const request = [make("h4", "", `Case ${row.id}`), ...messagesView(messages), ...expected.map(boxView)];
  return [make("div", "request", ...request), make("div", "sides", ...sides)];
}

function filterOptions({ rows, filters }) {
  const option = (one) => new Option(`${one.label} (${one.rows.length})`, one.key);
  const inGroup = (group) => filters.filter((one) => one.group === group).map(option);
  const groups = [...new Set(filters.map((one) => one.group).filter(Boolean))].map((label) =>
    Object.assign(make("optgroup", "", ...inGroup(label)), { label }),
  );
  return [option({ key: "", label: "All cases", rows }), ...inGroup(undefined), ...groups];
}

function matching({ rows, filters }, key, find) {
  const sought = plain(find.trim());
  const modes = filters.filter((one) => one.group && plain(one.label).includes(sought));
  const byMode = new Set(modes.flatMap((one) => one.rows));
  const byText = (row) => plain([row.id, row.text, row.expected, row.keywords].join()).includes(sought);
  const numbers = filters.find((one) => one.key === key)?.rows ?? [...rows.keys()];
  return numbers.filter((at) => byMode.has(at) || byText(rows[at])).map((at) => rows[at]);
}

/** The cases of one section of the page. Rows are radio buttons: one tab stop, and arrow keys. */
class Viewer {
  constructor(section, lists) {
    Object.assign(this, { section, lists, root: byId(section).querySelector(".viewer") });
    this.part("run").append(...lists.map((list) => new Option(list.title, list.title)));
    this.part("controls").oninput = () => {
      this.show(this.controls());
      this.remember();
    };
    this.part("more").onclick = () => this.addRows(ROWS_AT_ONCE).querySelector("input").click();
    this.show(new URLSearchParams());
  }

  part(name) {
    return this.root.querySelector(`.${name}`);
  }

  controls() {
    return new URLSearchParams(["run", "show", "find"].map((name) => [name, this.part(name).value]));
  }

  remember() {
    const state = [...this.controls(), ["case", this.row?.id]].filter(([, value]) => value);
    history.replaceState(null, "", `#${this.section}?${new URLSearchParams(state)}`);
  }

  /** Sets the controls and the list from one state, so that they always agree. */
  show(state) {
    const list = this.lists.find((one) => one.title === state.get("run")) ?? this.lists[0];
    if (list !== this.list) this.part("show").replaceChildren(...filterOptions(list));
    const key = list.filters.find((one) => one.key === state.get("show"))?.key ?? "";
    const find = state.get("find") ?? "";
    for (const [name, value] of Object.entries({ run: list.title, show: key, find })) {
      if (this.part(name).value !== value) this.part(name).value = value;
    }
    Object.assign(this, { list, rows: matching(list, key, find) });
    this.part("count").textContent = `${this.rows.length} of ${list.rows.length}`;
    this.part("head").replaceChildren(...["Case", ...list.columns].map((name) => make("span", "", name)));
    const cases = this.part("cases");
    const at = Math.max(this.rows.findIndex((row) => row.id === state.get("case")), 0);
    cases.replaceChildren();
    this.addRows(at + ROWS_AT_ONCE);
    this.choose(this.rows[at]);
    if (this.row) {
      cases.children[at].control.checked = true;
      cases.scrollTop = cases.children[at].offsetTop;
    }
  }

  /** Returns the first new row. */
  addRows(count) {
    const cases = this.part("cases");
    const before = cases.childElementCount;
    for (const row of this.rows.slice(before, before + count)) {
      const radio = Object.assign(make("input", ""), { type: "radio", name: this.section });
      radio.onclick = () => {
        radio.focus();
        this.choose(row);
        this.remember();
      };
      const text = make("span", "", make("span", "", row.text), make("small", "", row.expected));
      cases.append(make("label", "row", text, ...row.badges.map(badgeView), radio));
    }
    const left = this.rows.length - cases.childElementCount;
    Object.assign(this.part("more"), { hidden: !left, textContent: `Show more (${left} not listed)` });
    return cases.children[before];
  }

  async choose(row) {
    this.row = row;
    const views = row ? await caseView(row, this.list.columns) : [note("No case matches.")];
    if (this.row === row) this.part("case").replaceChildren(...views);
  }
}

const sections = Object.entries(JSON.parse(byId("index").textContent));
const viewers = new Map(sections.map(([id, lists]) => [id, new Viewer(id, lists)]));

function followAddress() {
  const [id, query] = location.hash.slice(1).split("?");
  const section = byId(id)?.closest(".pair");
  if (!section) return;
  for (const pair of document.querySelectorAll(".pair")) pair.open = pair === section;
  viewers.get(id)?.show(new URLSearchParams(query));
  const target = (query && viewers.get(id)?.root) || byId(id);
  target.scrollIntoView();
  target.querySelector("summary, .show")?.focus({ preventScroll: true });
}

followAddress();
addEventListener("hashchange", followAddress);
addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) followAddress();
  const pair = event.target.closest(".pair > summary")?.parentElement;
  if (pair) history.replaceState(null, "", pair.open ? "#" : `#${pair.id}`);
});

// Paper cannot be unfolded. A folded task is printed without its cases.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll(".pair:not([open])");
  const setOpen = (open) => closed.forEach((one) => (one.open = one.classList.toggle("brief", open)));
  setOpen(true);
  addEventListener("afterprint", () => setOpen(false), { once: true });
});
