// An agent's statement for a period: its opening and closing figures, and each movement.

import { attempt, get } from "./api.js";
import { html } from "./dom.js";
import { agentLink, idHref } from "./ids.js";
import {
  command,
  empty,
  field,
  line,
  orProblem,
  pager,
  panel,
  queryForm,
  quoted,
  referenceLink,
  rows,
} from "./parts.js";
import { codeInWords, dateInWords } from "./words.js";

const PAGE_ITEMS = 50;
const DAY = /^\d{4}-\d\d-\d\d$/;
const FIGURES = {
  balance: "Balance",
  locked: "Locked",
  claimable: "Can claim",
  owes_unclaimed: "Owes, not yet claimed",
  owes_payable: "Owes, payable",
  owed_unclaimed: "Is owed, not yet claimed",
  owed_payable: "Is owed, payable",
};

/** Only whole days, so that nothing else in an address can reach the command that is shown. */
const periodOf = ({ query }) =>
  Object.fromEntries(["from", "to"].map((name) => [name, DAY.exec(query.get(name))?.[0]]));

export function readStatement(agent, view) {
  const query = { ...periodOf(view), after: view.query.get("after"), limit: PAGE_ITEMS };
  return attempt(get(`v1/agents/${agent}/statement`, query));
}

export function drawStatement(agent, statement, view) {
  const { from, to } = periodOf(view);
  const dates = [from && `--from ${from}`, to && `--to ${to}`].filter(Boolean);
  const warning = statement.exact === false
    ? "Some movements have no date, and may belong to another period"
    : statement.final === false && "The period has not ended";
  return [
    panel(
      "Statement",
      warning,
      queryForm(
        "Show",
        html("input", { type: "hidden", name: "tab", value: "statement" }),
        field(view, "from", "First day (UTC)", { type: "date" }),
        field(view, "to", "Last day", { type: "date" }),
      ),
      orProblem(statement, () => [
        statement.assets.length
          ? statement.assets.map(figuresTable)
          : empty("It has no books in this period."),
        command(["refundnet statement", agent, ...dates, "--csv statement.csv"].join(" ")),
      ]),
    ),
    !statement.problem && panel(
      "Movements",
      "Oldest first",
      rows(statement.rows, movementRow, "Nothing moved in this period."),
      pager(view, "after", statement),
    ),
  ];
}

function figuresTable({ asset, opening, closing }) {
  const used = Object.keys(FIGURES).filter((name) => opening[name] !== "0" || closing[name] !== "0");
  const row = (name) =>
    html(
      "tr",
      html("th", { scope: "row" }, FIGURES[name]),
      html("td", opening[name]),
      html("td", closing[name]),
    );
  return html(
    "table",
    html(
      "thead",
      html("tr", [asset, "Opening", "Closing"].map((title) => html("th", { scope: "col" }, title))),
    ),
    html("tbody", (used.length ? used : ["balance"]).map(row)),
  );
}

function movementRow(
  { kind, amount, asset, changes, counterpart, reference, receipt, trade, reason, ...row },
) {
  const signed = (change) => (change.startsWith("-") ? `−${change.slice(1)}` : `+${change}`);
  const changed = Object.entries(changes).map(([name, change]) => `${FIGURES[name]} ${signed(change)}`);
  const about = [
    html("a", { href: idHref(receipt) }, html("strong", codeInWords(kind))),
    reference && [" · ", referenceLink(trade ?? receipt, reference)],
    counterpart && [" · ", agentLink(counterpart)],
  ];
  return [
    line(about, `${amount} ${asset}`),
    html("div.quiet", line(changed.join(" · "), dateInWords(row.timestamp_ms))),
    quoted(
      [reason, ...Object.entries(row.metadata).map((pair) => pair.join(": "))].filter(Boolean).join("\n"),
    ),
  ];
}
