"use strict";
// Text from cases and models reaches the page only as text nodes.

const ROWS_AT_ONCE = 100;
const LATEST_MESSAGES = 4;
const byId = (id) => document.getElementById(id);
const percent = (score) => (score === null ? "–" : `${Math.floor(100 * score + 1e-6)}%`);
const tone = (score) => (score === null ? "" : score >= 1 ? "pass" : score > 0 ? "part" : "fail");
const scoreBadge = (score) => make("span", `score ${tone(score)}`, percent(score));
let shownCase = null;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function labelled(label, text, className = "") {
  return text && make("div", `event ${className}`, make("b", "", label), make("pre", "", text));
}

async function unpack(number) {
  const bytes = Uint8Array.from(atob(byId(`pack-${number}`).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function eventView([kind, agent, name, given, status, text]) {
  const who = agent ? `${agent}: ` : "";
  if (kind !== "call") return labelled(who + (kind === "say" ? "Says" : "Is told"), text);
  const failed = status !== "ok";
  const title = make("b", "", `${who}Calls ${name}${failed ? ` (${status})` : ""}`);
  const result = text && make("pre", "result", text);
  return make("div", `event ${failed ? "fail" : "call"}`, title, make("pre", "", given), result);
}

function rolloutView(rollout, trial, trials) {
  const words = [trials.length > 1 && `Trial ${trial + 1}`, rollout.mode].filter(Boolean);
  const view = make(
    "details",
    "rollout",
    make("summary", "", scoreBadge(rollout.score), words.join(": ") || "full marks"),
    ...rollout.events.map(eventView),
    labelled("Answer", rollout.answer || "(none)", tone(rollout.score)),
    labelled("Grader", rollout.feedback),
  );
  view.open = trial === 0;
  return view;
}

function requestView(id, { input, messages }) {
  if (!messages.length) return labelled(`Case ${id}`, input);
  const views = messages.map(([role, text]) => labelled(role, text));
  const earlier = views.splice(0, views.length - LATEST_MESSAGES);
  const title = make("summary", "", `Earlier messages (${earlier.length})`);
  const folded = earlier.length && make("details", "", title, ...earlier);
  return make("div", "", make("h3", "", `Case ${id}`), folded, ...views);
}

async function showCase(panel, row, button) {
  shownCase = row;
  byId("cases").querySelector("[aria-current]")?.removeAttribute("aria-current");
  button.setAttribute("aria-current", "true");
  if (row.pack === null) {
    byId("case").replaceChildren(make("p", "caveat", "This case's trajectories are left out."));
    return;
  }
  const found = (await unpack(row.pack))[row.at];
  if (shownCase !== row) return;
  const sides = found.columns.map((trials, column) =>
    make(
      "div",
      "side",
      make("h3", "", panel.columns[column]),
      ...(trials.length ? trials.map(rolloutView) : [make("p", "note", "Not run.")]),
    ),
  );
  const request = [requestView(row.id, found), labelled("Expected", found.expected)];
  byId("case").replaceChildren(make("div", "request", ...request), make("div", "sides", ...sides));
}

function matching(panel) {
  const searched = panel.columns[1] === "Best harness";
  const change = ([start, best]) => (searched && start !== null && best !== null ? best - start : 0);
  const passes = {
    all: () => true,
    differ: (scores) => new Set(scores.filter((score) => score !== null)).size > 1,
    failing: (scores) => (scores[searched ? 1 : 0] ?? 1) < 1,
    fixed: (scores) => change(scores) > 0,
    broken: (scores) => change(scores) < 0,
  }[byId("filter").value];
  const sought = byId("find").value.toLowerCase();
  const has = (row) => `${row.id} ${row.text}`.toLowerCase().includes(sought);
  return panel.cases.filter((row) => passes(row.scores) && has(row));
}

function addRows(panel, rows) {
  for (const row of rows.slice(0, ROWS_AT_ONCE)) {
    const button = make("button", "row", make("span", "", row.text), ...row.scores.map(scoreBadge));
    button.onclick = () => showCase(panel, row, button);
    byId("cases").append(button);
  }
  if (rows.length > ROWS_AT_ONCE) {
    const more = make("button", "more", "Show more");
    more.onclick = () => {
      more.remove();
      addRows(panel, rows.slice(ROWS_AT_ONCE));
    };
    byId("cases").append(more);
  }
}

function listCases(panel) {
  const rows = matching(panel);
  const titles = ["Case", ...panel.columns].map((name) => make("span", "", name.split(" ")[0]));
  shownCase = null;
  byId("count").textContent = `${rows.length} of ${panel.cases.length}`;
  byId("cases").replaceChildren(make("div", "row head", ...titles));
  byId("case").replaceChildren();
  addRows(panel, rows);
  byId("cases").querySelector("button")?.click();
}

if (byId("index")) {
  const panels = JSON.parse(byId("index").textContent);
  const refresh = () => listCases(panels[byId("panel").selectedIndex]);
  byId("panel").append(...panels.map((panel) => new Option(panel.title)));
  for (const id of ["panel", "filter", "find"]) byId(id).oninput = refresh;
  refresh();
}
for (const link of document.querySelectorAll(".gap a")) {
  link.onclick = () => {
    document.querySelector(link.hash).open = true;
  };
}
