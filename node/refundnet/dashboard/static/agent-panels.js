// The parts of an agent's page: its tasks, debts and bounds and, for an arbiter, its waiting cases.

import { caseTitle, howItEnds } from "./case-words.js";
import { html } from "./dom.js";
import { agentLink, idHref } from "./ids.js";
import { badge, facts, line, orProblem, pager, panel, quoted, referenceLink, rows } from "./parts.js";
import { HOW_TO_VOTE, rulingRows } from "./rulings.js";
import { subgraphRow, whyNoSubgraph } from "./subgraphs.js";
import { tradeRow } from "./trades.js";
import { codeInWords, count, exact, timeLeft } from "./words.js";

const TASKS = {
  debt: "Pay a debt",
  payout: "Acknowledge a payout",
  claim: "Claim",
  vote: "Vote on a case",
  appeal: "Appeal a ruling, or waive",
  case: "Answer in a case",
  request: "Answer a refund request",
  reply: "Reply to an answer",
  escrow: "Finalize an escrow",
  bound: "Grant or decline a bound",
  change: "Vote on a change",
  keys: "Check a change of keys",
  offer: "Answer an offer",
};

export function tasksPanel(tasks, view) {
  const row = ({ kind, id, reference, counterpart, amount, asset, deadline_ms: deadline, directive }) => [
    line(
      html("a", { href: idHref(id), title: directive }, html("strong", TASKS[kind] ?? codeInWords(kind))),
      amount && `${amount} ${asset}`,
    ),
    html(
      "div.quiet",
      line(
        [
          reference && html("bdi.reference", reference),
          reference && counterpart && " · ",
          counterpart && agentLink(counterpart),
        ],
        deadline !== null && `${timeLeft(deadline, view.status)} left`,
      ),
    ),
  ];
  const none = tasks.next ? "None on this page." : "Nothing waits for this agent.";
  return panel(
    "Tasks",
    null,
    orProblem(tasks, () => [rows(tasks.items, row, none), pager(view, "tasks", tasks)]),
  );
}

/** `lists` are the pages of payable debts, and of unclaimed refunds on each side, by their cursors' names. */
export function debtsPanel(agent, lists, view) {
  const row = ({ payment, trade, debtor, creditor, amount, asset, reference, state }) => {
    const other = debtor === agent ? creditor : debtor;
    const stands = payment ? codeInWords(state ?? "payable") : "Approved, not yet claimed";
    return [
      line(
        [debtor === agent ? "Owes " : "Is owed by ", other ? agentLink(other) : "a party with no key"],
        `${amount} ${asset}`,
      ),
      html("div.quiet", line(referenceLink(payment ?? trade, reference), stands)),
    ];
  };
  const debts = Object.values(lists).flatMap((list) => list.items ?? []);
  debts.sort((a, b) => (b.debtor === agent) - (a.debtor === agent));
  const isWhole = Object.values(lists).every((list) => list.next === null);
  return panel(
    "Debts",
    "On other rails",
    rows(debts, row, isWhole ? "It owes nothing, and is owed nothing." : "None on this page."),
    Object.entries(lists).map(([name, list]) =>
      orProblem(list, () => pager(view, name, list, MORE_DEBTS[name]))
    ),
  );
}

const MORE_DEBTS = { debts: "More payable debts", owes: "More that it owes", owed: "More that it is owed" };

export function boundsPanel(subgraphs, bounds, network) {
  const pairs = bounds.assets.flatMap((each) => [
    [
      "Own bound",
      each.source &&
      `${each.bound} ${each.asset}, by ${each.source === "ruling" ? "a ruling" : `its ${each.source}`}`,
    ],
    [
      "Loop allowance",
      exact(each.loop_allowance) > 0n &&
      `${each.loop_allowance_left} of ${each.loop_allowance} ${each.asset} left`,
    ],
    ["Has asked for", each.requested && `${each.requested} ${each.asset}`],
  ]);
  return panel(
    "Use of bounds",
    null,
    rows(subgraphs, (each) => subgraphRow(each), whyNoSubgraph(network)),
    facts(pairs),
  );
}

export function membersPanel([{ members, member_count: size, halted }]) {
  const row = (member) => line(agentLink(member), halted.includes(member) && badge("held", "Halted"));
  const first = size > members.length ? `The first ${members.length} of ` : "";
  const ordered = members.toSorted((a, b) => halted.includes(b) - halted.includes(a));
  return panel("Its agents", first + count(size, "agent"), rows(ordered, row, "It has admitted nobody."));
}

export function waitingPanels({ page, trades, rulings }, view) {
  const casePanel = (item, at) => {
    const votes = item.votes.filter((vote) => vote.counts).length;
    const stands = `${votes} of ${item.panel.length} voted · ${timeLeft(item.deadline_ms, view.status)} left`;
    return panel(
      caseTitle(item),
      stands,
      rows([trades[at]], (trade) => tradeRow({ ...trade, open_cases: [] })),
      item.note && [html("p.quiet", agentLink(item.started_by), " wrote:"), quoted(item.note)],
      item.first_ruling && [html("p", howItEnds(item, view.status)), quoted(item.first_ruling.note)],
      html("p.pager", html("a", { href: idHref(item.id) }, "Read the evidence, or try another ruling →")),
      rulingRows(item, rulings[at]),
    );
  };
  const none = page.next ? "None on this page." : "No case waits for this arbiter.";
  return [
    panel(
      "Waiting for its vote",
      page.items.length > 0 && "Oldest first",
      html("p.quiet", page.items.length ? HOW_TO_VOTE : none),
      pager(view, "cases", page, "More cases"),
    ),
    page.items.map(casePanel),
  ];
}
