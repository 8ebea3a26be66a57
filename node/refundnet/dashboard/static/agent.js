// One agent: who it is, and on three tabs how it stands, its trades and its statement.

import { boundsPanel, debtsPanel, membersPanel, tasksPanel, waitingPanels } from "./agent-panels.js";
import { attempt, get } from "./api.js";
import { html } from "./dom.js";
import { agentLink, factValue, idHref, relatedRow, short } from "./ids.js";
import { nameOf, nameTag, remember } from "./names.js";
import { badge, columns, empty, facts, hrefWith, pager, panel, rows } from "./parts.js";
import { drawLiveEdges, MOST_EDGES, readNeighbourhood } from "./refunds.js";
import { readRulings } from "./rulings.js";
import { drawStatement, readStatement } from "./statement.js";
import { readSurvey } from "./survey.js";
import { tradeRow } from "./trades.js";
import { capital } from "./words.js";

const DEPTHS = ["1", "2", "3"];
const PAGE_ITEMS = 25;
// A page of tasks counts the rows that it reads, and many of those are another's move.
const TASK_ROWS = 100;
const CASES_PREVIEWED = 5;
const TABS = { "": "Now", trades: "Trades", statement: "Statement" };
// The heading and the panels show these.
const SHOWN_ELSEWHERE = /^(name|address|subgraph.*|own bound|loop allowance)$/;
const NO_HASH = /^0{64}$/;

const depthOf = ({ query }) => DEPTHS.find((depth) => depth === query.get("depth")) ?? "1";
const tabOf = ({ query }) => Object.keys(TABS).find((tab) => tab === query.get("tab")) ?? "";

export async function load({ id }, view) {
  const read = { "": readNow, trades: readTrades, statement: readBooks }[tabOf(view)];
  const [name, more] = await Promise.all([get(`v1/agents/${id}/name`), read(id, view)]);
  remember(name);
  return { name, ...more };
}

const readBooks = async (id, view) => ({ statement: await readStatement(id, view) });

async function readTrades(id, { query }) {
  return {
    trades: await get(`dashboard/agents/${id}/trades`, { after: query.get("after"), limit: PAGE_ITEMS }),
  };
}

async function readNow(id, view) {
  const list = (route, cursor, more) =>
    attempt(get(`v1/agents/${id}/${route}`, { after: view.query.get(cursor), limit: PAGE_ITEMS, ...more }));
  const [tasks, debts, owes, owed, bounds, sponsored, waiting, near, surveyed] = await Promise.all([
    list("tasks", "tasks", { limit: TASK_ROWS }),
    list("debts", "debts"),
    list("unclaimed", "owes", { side: "owes" }),
    list("unclaimed", "owed", { side: "owed", limit: TASK_ROWS }),
    get(`v1/agents/${id}/bounds`),
    get(`dashboard/agents/${id}/sponsored`),
    view.network.policy.arbiters.includes(id) ? readWaiting(id, view) : null,
    readNeighbourhood(id, depthOf(view)),
    readSurvey(),
  ]);
  return { tasks, debts: { debts, owes, owed }, bounds, sponsored, waiting, near, ...surveyed };
}

/** The node counts the cases on which the arbiter has voted too, so a page is cut here. */
async function readWaiting(id, { query }) {
  const ask = (after, limit) => get("v1/cases", { agent: id, waiting: true, after, limit });
  const page = { items: [], next: query.get("cases") };
  for (let reads = 0; reads < 10; reads++) {
    const { items, next } = await ask(page.next, CASES_PREVIEWED - page.items.length);
    page.items.push(...items);
    page.next = next;
    if (next === null || page.items.length === CASES_PREVIEWED) break;
  }
  const [trades, rulings] = await Promise.all([
    Promise.all(page.items.map((item) => get(`v1/trades/${item.trade}`))),
    Promise.all(page.items.map(readRulings)),
  ]);
  return { page, trades, rulings };
}

export function draw(explanation, data, view) {
  const { id, summary, data: agent } = explanation;
  const { name } = data;
  const named = nameOf(id);
  const tab = ([key, title]) =>
    html(
      "a",
      { href: idHref(id) + (key && `?tab=${key}`), "aria-current": key === tabOf(view) && "page" },
      title,
    );
  return [
    html(
      "div.title",
      html("h1", named ? html("bdi", named.name) : `Agent ${short(id)}`),
      named && nameTag(named),
      view.network.policy.arbiters.includes(id) && badge("plain", "Arbiter"),
      agent.halted && badge("held", "Halted"),
      agent.flagged && badge("refused", "Flagged"),
    ),
    html("p.full-id", id),
    html(
      `section.panel.${agent.halted ? "halt" : ""}`,
      { "aria-label": "In short" },
      html(
        "div",
        html("p.lead", summary),
        name.sponsor && html("p.quiet", "Its sponsor is ", agentLink(name.sponsor), "."),
        name.address && html("p.quiet", "It gives its address as ", html("bdi.reference", name.address)),
      ),
      agent.halted_by.slice(0, 1).map((id) => html("a.button", { href: idHref(id) }, "See why")),
    ),
    html("div.tabs", Object.entries(TABS).map(tab)),
    data.statement ? drawStatement(id, data.statement, view) : data.trades
      ? panel(
        "Trades",
        "Newest first",
        rows(data.trades.items, (trade) => tradeRow(trade, id), "It has no recorded trade."),
        pager(view, "after", data.trades),
      )
      : drawNow(explanation, data, view),
  ];
}

function drawNow({ id, related, facts: all, data: agent }, data, view) {
  const { waiting, sponsored, near } = data;
  const others = all.filter(({ label, value }) =>
    !SHOWN_ELSEWHERE.test(label) && value !== id && !NO_HASH.test(value)
  );
  const linked = related.filter(({ role }) => role !== "inbox");
  const pairs = others.map((fact) => [capital(fact.label), factValue(fact)]);
  const subgraphs = [...agent.subgraphs, ...sponsored.filter((each) => !each.members.includes(id))];
  // An arbiter or a sponsor that does not trade is spared the panels that would be empty.
  const hasOffice = Boolean(waiting) || sponsored.length > 0;
  const hasDebts = Object.values(data.debts).some((list) => list.items?.length !== 0 || list.next);
  const tasks = waiting && data.tasks.items
    ? { ...data.tasks, items: data.tasks.items.filter((task) => task.kind !== "vote") }
    : data.tasks;
  return columns(
    [
      waiting && waitingPanels(waiting, view),
      (!waiting || tasks.items?.length !== 0 || tasks.next) && tasksPanel(tasks, view),
      sponsored.length > 0 && membersPanel(sponsored),
      (hasDebts || !hasOffice) && debtsPanel(id, data.debts, view),
      (near.edges.length > 0 || !hasOffice) && neighbourhoodPanel(near, data.survey, view),
    ],
    [
      (subgraphs.length > 0 || !hasOffice) && boundsPanel(subgraphs, data.bounds, view.network),
      pairs.length > 0 && panel("Facts", null, facts(pairs)),
      linked.length > 0 && panel("Related", null, rows(linked, relatedRow)),
    ],
  );
}

function neighbourhoodPanel({ agent, edges, truncated }, survey, view) {
  const step = (depth) =>
    html("a.step", { href: hrefWith(view, "depth", depth), "aria-current": depth === depthOf(view) }, depth);
  return panel(
    "Neighbourhood",
    [truncated && `The nearest ${MOST_EDGES} refunds · `, "Steps ", DEPTHS.map(step)],
    edges.length
      ? drawLiveEdges(view, edges, { loops: survey?.loops, centre: agent })
      : empty("No live refund joins this agent to another."),
  );
}
