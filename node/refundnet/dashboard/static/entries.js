// An entry of the log, as a row.

import { html } from "./dom.js";
import { agentLink, idHref } from "./ids.js";
import { badge, line } from "./parts.js";
import { ago, codeInWords } from "./words.js";

export function toneOf({ verdict, accepted }) {
  if (!verdict) return "plain";
  return verdict === "HELD_FOR_ARBITRATION" ? "held" : accepted ? "good" : "refused";
}

export function entryRow({ receipt, notice }, status) {
  const when = html("span.quiet", ago((receipt ?? notice).clock_ms, status));
  if (notice) {
    // A change of validators or policy is about the network, which the validators' page shows.
    const href = notice.kind.endsWith("_changed") ? "#/validators" : idHref(notice.subject);
    return [
      line(html("a", { href }, badge("plain", codeInWords(notice.kind))), when),
      html("p.quiet", notice.meaning),
    ];
  }
  const { id, verdict, detail, asset, signer, kind } = receipt;
  const what = detail.sender && detail.amount
    ? [agentLink(detail.sender), " → ", agentLink(detail.receiver), ` · ${detail.amount} ${asset ?? ""}`]
    : [agentLink(signer), ` · ${kind.replaceAll("_", " ")}`];
  const link = html("a", { href: idHref(id) }, badge(toneOf(receipt), codeInWords(verdict)));
  return [line(link, when), html("p.quiet", what)];
}
