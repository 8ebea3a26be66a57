// Agents by the start of their name or short id, and trades by their whole reference.

import { attempt, get } from "./api.js";
import { html } from "./dom.js";
import { agentLink } from "./ids.js";
import { remember } from "./names.js";
import { orProblem, pager, panel, rows } from "./parts.js";
import { tradeRow } from "./trades.js";

const PAGE_ITEMS = 25;
const LONGEST_NAME = 64;
const ID_TAIL = /^[1-9A-HJ-NP-Za-km-z]{16}$/;

export async function load({ query, status }) {
  const text = (query.get("q") ?? "").normalize("NFC").trim();
  if (!text) return { text };
  const named = (search) => get("v1/names", { search, after: query.get("agents"), limit: PAGE_ITEMS });
  const findAgents = async () => {
    if (text.length > LONGEST_NAME) return { items: [], next: null };
    const byId = ID_TAIL.test(text) && await named(`z6Mk...${text}`);
    return byId?.items?.length ? byId : named(text.replace(/\s+/g, " "));
  };
  const [agents, trades] = await Promise.all([
    attempt(findAgents()),
    attempt(get("dashboard/trades", { reference: text, after: query.get("trades"), limit: PAGE_ITEMS })),
  ]);
  agents.items?.forEach(remember);
  // A number that nothing else fits is a commit's height, as it is in `refundnet explain`.
  if (/^\d{1,15}$/.test(text) && agents.items?.length === 0 && trades.items?.length === 0) {
    if (Number(text) <= status.height && location.hash.startsWith("#/search")) {
      location.replace(`#/id/${text}`);
    }
  }
  return { text, agents, trades };
}

export function draw({ text, agents, trades }, view) {
  if (!text) return [html("h1", "Search"), html("p.lead", "Type a name, a reference or an id in the box.")];
  const agentRow = (
    { agent, address },
  ) => [agentLink(agent), address && html("p.quiet", html("bdi", address))];
  const panels = [
    panel(
      "Agents",
      agents.items?.length > 1 && "Anybody can take any name: check the sponsor and the id",
      orProblem(agents, () => [
        rows(agents.items, agentRow, "No agent's name starts with this."),
        pager(view, "agents", agents),
      ]),
    ),
    panel(
      "Trades",
      trades.items?.length > 1 && "Any two agents can use any reference",
      orProblem(trades, () => [
        rows(trades.items, (trade) => tradeRow(trade), "No trade has exactly this reference."),
        pager(view, "trades", trades),
      ]),
    ),
  ];
  // A number may be an order's reference as well as a commit's height.
  const height = /^\d[\d,]{0,14}$/.test(text) && Number(text.replaceAll(",", ""));
  return [
    html("h1", "Search for “", html("bdi", text), "”"),
    height > 0 && height <= view.status.height &&
    panel("Commit", null, html("a", { href: `#/id/${height}` }, `The commit at height ${text}`)),
    agents.items?.length ? panels : panels.reverse(),
  ];
}
