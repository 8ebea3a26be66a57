// A trade, as a row.

import { html } from "./dom.js";
import { agentLink, idHref } from "./ids.js";
import { badge, line, referenceLink } from "./parts.js";
import { dateInWords } from "./words.js";

/** With `agent`, it is told from that party's side. */
export function tradeRow(trade, agent) {
  const { id, payer, payee, amount, asset, returned, held, open_cases: cases, kind } = trade;
  const who = agent === payee
    ? ["Paid by ", payer || kind !== "escrow" ? agentLink(payer) : "the auction's winner"]
    : agent === payer
    ? ["Paid to ", agentLink(payee)]
    : [agentLink(payer), " paid ", agentLink(payee)];
  const marks = [
    kind !== "external" && badge("plain", kind),
    held && badge("held", `${held.amount} held`),
    !held && cases.length > 0 && html("a", { href: idHref(cases[0]) }, badge("plain", "Open case")),
    trade.unconfirmed.length > 0 && badge("refused", "Unconfirmed"),
  ];
  const more = [returned !== "0" && `${returned} gone back`, dateInWords(trade.timestamp_ms)];
  return [
    line(
      [referenceLink(id, trade.reference), marks.map((mark) => mark && [" ", mark])],
      `${amount} ${asset}`,
    ),
    html("div.quiet", line(who, more.filter(Boolean).join(" · "))),
  ];
}
