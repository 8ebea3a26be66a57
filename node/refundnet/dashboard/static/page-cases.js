// The lists of cases.

import { get } from "./api.js";
import { awaitsAppeal, caseBadge, caseTitle, isOpen, rulingInWords } from "./case-words.js";
import { html } from "./dom.js";
import { agentList, idHref, short } from "./ids.js";
import { line, pager, panel, rows } from "./parts.js";
import { ago, timeLeft } from "./words.js";

const PAGE_ITEMS = 25;

export async function load({ query }) {
  const page = get("v1/cases", { open: !query.has("all"), after: query.get("after"), limit: PAGE_ITEMS });
  const [listed, newest] = await Promise.all([page, query.has("all") ? null : get("dashboard/cases")]);
  return { listed, ended: newest?.filter((item) => !isOpen(item)) };
}

export function draw({ listed, ended }, view) {
  const list = (items, whenEmpty) => rows(items, (item) => caseRow(item, view.status), whenEmpty);
  const all = html("a", { href: "#/cases?all=1" }, "Every case");
  return [
    html("h1", "Cases"),
    panel(
      ended ? "Open" : "Every case",
      "Oldest first",
      list(listed.items, ended ? "No case is open." : "There are no cases."),
      pager(view, "after", listed),
    ),
    ended && panel("Ended", all, list(ended, "No recent case has ended.")),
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
    agentList(item.parties, item.party_count, 4),
  ];
  return [line(title, caseBadge(item)), html("div.quiet", line(about, stands))];
}
