// The lists of cases.

import { get } from "./api.js";
import { awaitsAppeal, caseBadge, caseTitle, isOpen, rulingInWords } from "./case-words.js";
import { html } from "./dom.js";
import { agentLink, agentList, idHref, short } from "./ids.js";
import { line, pager, panel, rows } from "./parts.js";
import { ago, timeLeft } from "./words.js";

const PAGE_ITEMS = 25;
const MOST_ARBITERS = 50;

export async function load({ query }) {
  const page = get("v1/cases", { open: !query.has("all"), after: query.get("after"), limit: PAGE_ITEMS });
  if (query.has("all")) return { listed: await page };
  const [listed, newest, queued] = await Promise.all([
    page,
    get("dashboard/cases"),
    get("v1/cases", { queued: true, after: query.get("queued"), limit: PAGE_ITEMS }),
  ]);
  return { listed, queued, ended: newest.filter((item) => !isOpen(item)) };
}

export function draw({ listed, queued, ended }, view) {
  const list = (items, whenEmpty) => rows(items, (item) => caseRow(item, view.status), whenEmpty);
  const { arbiters } = view.network.policy;
  const all = html("a", { href: "#/cases?all=1" }, "Every case");
  return [
    html("h1", "Cases"),
    panel(
      ended ? "Open" : "Every case",
      "Oldest first",
      list(listed.items, ended ? "No case is open." : "There are no cases."),
      pager(view, "after", listed),
    ),
    (queued?.items.length > 0 || view.query.has("queued")) &&
    panel(
      "Queued",
      "Each waits for an earlier case of its starter to end",
      list(queued?.items ?? [], "None."),
      queued && pager(view, "queued", queued),
    ),
    ended && panel("Ended", all, list(ended, "No recent case has ended.")),
    ended && arbiters.length > 0 && panel(
      "Arbiters",
      "Each one's page has the cases that wait for its vote",
      html("p.crowd", arbiters.slice(0, MOST_ARBITERS).map(agentLink)),
      arbiters.length > MOST_ARBITERS && html("p.quiet", "Search for any other."),
    ),
  ];
}

function caseRow(item, status) {
  const title = html("a", { href: idHref(item.id) }, html("strong", caseTitle(item)));
  const votes = item.votes.filter((vote) => vote.counts).length;
  const voting = item.panel.length ? `${votes} of ${item.panel.length} voted` : "No panel";
  const panelStands = awaitsAppeal(item) ? "Ruled" : voting;
  const stands = item.queued
    ? "Waits its turn"
    : isOpen(item)
    ? `${panelStands} · ${timeLeft(item.deadline_ms, status)} left`
    : item.outcome.ruling && rulingInWords(item.outcome.ruling, item.asset);
  const about = [
    short(item.id),
    ` · opened ${ago(item.opened_ms, status)} · `,
    agentList(item.parties, item.party_count, 2),
  ];
  return [line(title, caseBadge(item)), html("div.quiet", line(about, stands))];
}
