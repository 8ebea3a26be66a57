// One case: why it opened, its refunds, evidence, votes, deadlines and history.

import { get } from "./api.js";
import {
  awaitsAppeal,
  caseBadge,
  caseTitle,
  howItEnds,
  isOpen,
  rulingInWords,
  whyHalted,
  whyNoPanel,
} from "./case-words.js";
import { html } from "./dom.js";
import { entryRow } from "./entries.js";
import { drawGraph, edgeOf } from "./graph.js";
import { agentLink, agentList, idHref, idLink, withLinks } from "./ids.js";
import { badge, columns, facts, line, pager, panel, quoted, rows } from "./parts.js";
import { MOST_EDGES } from "./refunds.js";
import { HOW_TO_VOTE, readRulings, readTypedRuling, rulingForm, rulingRows } from "./rulings.js";
import { tradeRow } from "./trades.js";
import { ago, capital, count, timeLeft } from "./words.js";

const PAGE_ITEMS = 25;
const AMOUNTS = ["released", "dropped", "awarded", "deferred", "slashed", "settled"];
const HALTED_MEANS =
  "A halted agent cannot refund, be refunded, enter an escrow, give or claim. Everyone else goes on.";

export async function load({ data: item }, { query }) {
  const list = (name, limit) => get(`v1/cases/${item.id}/${name}`, { after: query.get(name), limit });
  const isHeard = item.waits_for.length > 0;
  const [opening, refunds, evidence, history, trade, rulings, typed] = await Promise.all([
    item.kind === "halt" ? get(`v1/receipts/${item.opened_by}`) : null,
    list("refunds", MOST_EDGES),
    list("evidence", PAGE_ITEMS),
    list("history", PAGE_ITEMS),
    get(`v1/trades/${item.trade}`),
    isHeard ? readRulings(item) : null,
    isHeard ? readTypedRuling(item, query) : null,
  ]);
  return { opening, refunds, evidence, history, trade, rulings, typed };
}

export function draw({ data: item, id, summary }, data, view) {
  const { opening, refunds, evidence, history, trade, rulings, typed } = data;
  const { status } = view;
  const halts = isOpen(item) && item.halted_count > 0;
  return [
    html(
      "div.title",
      html(
        "h1",
        opening
          ? `Why this ${item.halted_count === 1 ? "agent" : "subgraph"} ${halts ? "is" : "was"} halted`
          : caseTitle(item),
      ),
      caseBadge(item),
    ),
    html("p.full-id", `Case ${id}`),
    html(
      `section.panel.${halts ? "halt" : ""}`,
      { "aria-label": "In short" },
      html(
        "div",
        opening && html("p.lead", whyHalted(item, opening)),
        halts && html("p", HALTED_MEANS),
        html(opening ? "p" : "p.lead", isOpen(item) ? howItEnds(item, status) : withLinks(summary, true)),
        item.note && [html("p.quiet", agentLink(item.started_by), " wrote:"), quoted(item.note)],
      ),
    ),
    columns(
      [
        panel("The trade", null, rows([trade], (each) => tradeRow({ ...each, open_cases: [] }))),
        (opening || item.reviewed_count > 0) && refundsPanel(item, opening, refunds, view),
        panel(
          "Evidence",
          "Only parties and the panel can read a sealed file",
          rows(evidence.items, evidenceRow, "No party has given evidence."),
          pager(view, "evidence", evidence),
        ),
        rulings && panel(
          "What each ruling would do",
          null,
          html("p.quiet", HOW_TO_VOTE),
          rulingRows(item, rulings),
          rulingForm(item, trade, typed, view),
        ),
        panel(
          "History",
          "Oldest first",
          rows(history.items, (entry) => entryRow(entry, status), "Nothing more."),
          pager(view, "history", history),
        ),
      ],
      [
        item.first_ruling?.appellant && appealPanel(item),
        votesPanel(item),
        isOpen(item) ? deadlinesPanel(item, status) : outcomePanel(item),
        detailsPanel(item),
      ],
    ),
  ];
}

function refundsPanel(item, opening, refunds, view) {
  const edges = refunds.items.map((refund) => edgeOf({ ...refund, asset: item.asset }, refund.id));
  if (opening) {
    const held = edgeOf({ ...opening.detail, asset: item.asset }, opening.id, "held");
    edges.push(isOpen(item) ? held : { ...held, label: `${opening.detail.amount} ${opening.outcome.state}` });
  }
  const row = ({ id, sender, receiver, amount, excused, sequence, clock_ms: clockMs }) =>
    line(
      [
        agentLink(sender),
        " → ",
        agentLink(receiver),
        " · ",
        html("a", { href: idHref(id) }, `${amount} ${item.asset}`),
        excused && " · excused",
      ],
      html("span.quiet", `entry ${sequence} · ${ago(clockMs, view.status)}`),
    );
  return panel(
    "Refunds under review",
    count(item.reviewed_count, "approved refund"),
    edges.length > 0 && drawGraph(view, edges, { halted: new Set(isOpen(item) ? item.halted : []) }),
    refunds.items.length > 0 && rows(refunds.items, row),
    pager(view, "refunds", refunds),
  );
}

function evidenceRow({ party, note, file_hash: hash, receipt, number, size_bytes: bytes }) {
  const link = html("a", { href: idHref(receipt) }, "Receipt");
  const kept = bytes === null ? " · only its hash" : ` · item ${number}, sealed, ${count(bytes, "byte")}`;
  return [line(["From ", agentLink(party), kept], link), quoted(note), html("p.full-id", `SHA-256 ${hash}`)];
}

function appealPanel({ first_ruling: first, asset }) {
  const ruling = html("strong", rulingInWords(first.ruling, asset));
  return panel(
    "First ruling",
    null,
    html("p", ruling),
    rows(first.votes, (vote) => [agentLink(vote.arbiter), quoted(vote.reason)]),
    html("p.quiet", "Appealed by ", agentLink(first.appellant)),
    quoted(first.note),
  );
}

function votesPanel(item) {
  const row = (arbiter) => {
    const vote = item.votes.find((each) => each.arbiter === arbiter);
    if (!vote) {
      const words = item.waits_for.includes(arbiter)
        ? "Yet to vote"
        : isOpen(item) && !awaitsAppeal(item)
        ? "Lost its seat"
        : "Did not vote";
      return line(agentLink(arbiter), html("span.quiet", words));
    }
    const ruling = html("strong", rulingInWords(vote.ruling, item.asset));
    return [
      line(agentLink(arbiter), !vote.counts && badge("refused", "Void")),
      html("p", ruling),
      quoted(vote.ruling.answer),
      quoted(vote.reason),
    ];
  };
  const which = item.first_ruling?.appellant ? "On appeal: " : item.panel_number > 1 ? "Second panel: " : "";
  const aside = item.panel.length > 0 && `${which}${item.majority} must agree`;
  return panel("Votes", aside, rows(item.panel, row, whyNoPanel(item)));
}

function deadlinesPanel(item, status) {
  const losers = item.first_ruling?.may_appeal;
  const within = (clockMs) => `in ${timeLeft(clockMs, status)}`;
  const pairs = [
    ["Opened", ago(item.opened_ms, status)],
    ["New panel", !item.queued && item.deadline_ms < item.voided_at_ms && within(item.deadline_ms)],
    [item.first_ruling ? "Ruling takes effect" : "Voided", !item.queued && within(item.voided_at_ms)],
    ["May appeal", awaitsAppeal(item) && agentList(losers, losers.length)],
  ];
  return panel("Deadlines", "Outages do not count", facts(pairs));
}

function outcomePanel({ outcome, asset, state }) {
  const pairs = [
    ["Ruling", outcome.ruling ? rulingInWords(outcome.ruling, asset) : `None: it was ${state.toLowerCase()}`],
    ...AMOUNTS.map((name) => [capital(name), outcome[name] !== "0" && `${outcome[name]} ${asset}`]),
    ["Excused", outcome.excused_count && count(outcome.excused_count, "refund")],
  ];
  return panel("Outcome", null, facts(pairs), quoted(outcome.ruling?.answer));
}

function detailsPanel(item) {
  const link = (id) => id && idLink(id);
  const pairs = [
    ["Parties", agentList(item.parties, item.party_count, 32)],
    ["Opened by", link(item.opened_by)],
    ["Appealed", link(item.appealed)],
    ["About", link(item.subject)],
    ...item.offers.map((
      { party, amount },
    ) => ["Offer to settle", [`${amount} ${item.asset}, by `, agentLink(party)]]),
  ];
  return panel("Details", null, facts(pairs));
}
