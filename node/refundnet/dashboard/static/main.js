// Shows the page that the address names, and how the connection stands.

import { get, Problem } from "./api.js";
import { html, printable, update } from "./dom.js";
import { searchHref } from "./ids.js";
import { Live } from "./live.js";
import { readNames } from "./names.js";
import * as bounds from "./page-bounds.js";
import * as cases from "./page-cases.js";
import * as explain from "./page-explain.js";
import * as overview from "./page-overview.js";
import * as found from "./page-search.js";
import * as validators from "./page-validators.js";
import { knowSponsors } from "./subgraphs.js";
import { number, sentence } from "./words.js";

// Each has `load(view)`, which reads, and `draw(data, view)`, which gives elements that start with a heading.
const PAGES = new Map(
  Object.entries({ "": overview, cases, bounds, validators, id: explain, search: found }),
);
const STATES = {
  live: "Live",
  busy: "Sampling a busy node",
  unready: "Not ready",
  disconnected: "Disconnected",
  refused: "Waiting",
  locked: "Token needed",
};

const main = document.querySelector("main");
const search = document.querySelector("#search input");
const live = new Live(read, report);
let view, status, network;

function navigate() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, id = ""] = path.split("/");
  const isSamePage = view?.path === path;
  // `kept` is the page's own, for what must outlast a read, such as where each agent is drawn.
  view = { path, page: PAGES.get(name), id: decoded(id), query: new URLSearchParams(query), kept: {} };
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  if (!isSamePage) {
    update(main, html("p.loading", "Loading…"));
    scrollTo(0, 0);
  }
  live.hurry();
  return isSamePage;
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

async function read(newStatus, changed) {
  const reading = view;
  status = newStatus;
  if (changed || !network) network = await get("v1/network");
  knowSponsors(network.policy.named_subgraphs);
  Object.assign(reading, { status, network });
  if (changed || !reading.data || reading.page.followsCommits) {
    try {
      if (!reading.page) throw new Problem(404, "the dashboard has no such page");
      const data = await reading.page.load(reading);
      await readNames(() => reading.page.draw(data, { ...reading, kept: {} }));
      reading.data = data;
      reading.problem = null;
    } catch (error) {
      if (!error.isAboutRequest) throw error;
      [reading.data, reading.problem] = [null, error];
    }
  }
  draw();
  return reading.data?.unfinished;
}

function draw() {
  if (!view.data && !view.problem) return;
  update(main, view.problem ? notFound(view.problem) : view.page.draw(view.data, view));
  const heading = [...main.querySelectorAll("h1, h1 + .tag")].map((part) => part.textContent).join(" · ");
  document.title = printable(`${heading} · ${network.name} · refundnet`);
}

function notFound(problem) {
  return [
    html("h1", problem.status === 410 ? "No longer kept here" : "Nothing found"),
    html("p.lead", sentence(problem.message)),
    html(
      "p.quiet",
      "Search takes a name, a trade's reference, a commit's height, or any id.",
    ),
  ];
}

function report(state, problem) {
  document.body.dataset.state = state;
  update(document.querySelector("#connection"), STATES[state]);
  update(document.querySelector("#height"), status && `${status.name} · height ${number(status.height)}`);
  const shown = status
    ? ` What you see is from height ${number(status.height)}, and may be out of date.`
    : "";
  const words = {
    unready: () => ["This node is not ready. ", sentence(status.not_ready), " It may be behind the others."],
    disconnected: () => ["The node does not answer. ", "Trying again.", shown],
    refused: () => ["The page could not be read. ", sentence(problem.message), " Trying again.", shown],
    locked: () => ["The node wants its token. ", "Give it as the password, with any user name.", shown],
  }[state]?.();
  const button = problem &&
    html("button", { type: "button" }, state === "locked" ? "Enter token" : "Try now");
  update(
    document.querySelector("#banner"),
    words && [html("p", html("strong", words[0]), words.slice(1)), button],
  );
}

document.querySelector("#banner").addEventListener("click", ({ target }) => {
  if (target.closest("button")) live.hurry();
});
document.querySelector("#skip").addEventListener("click", () => main.focus());
search.form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (search.value.trim()) location.hash = searchHref(search.value);
  search.form.reset();
  main.focus({ preventScroll: true });
});
main.addEventListener("submit", (event) => {
  event.preventDefault();
  const given = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
  location.hash = `#/${view.path}?${new URLSearchParams(given.filter(([, value]) => value))}`;
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target === search) main.focus({ preventScroll: true });
  if (event.key !== "/" || event.target.matches("input") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", () => navigate() || main.focus({ preventScroll: true }));
addEventListener("resize", draw);
navigate();
live.run();
