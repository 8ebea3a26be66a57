// A case in plain words: why it opened, and how it can end.

import { html } from "./dom.js";
import { agentLink, agentList } from "./ids.js";
import { badge } from "./parts.js";
import { codeInWords, count, exact, timeLeft } from "./words.js";

const TITLES = {
  halt: "A refund would have passed a bound",
  dispute: "A trade is disputed",
  appeal: "A refusal or a flag is appealed",
  loop: "A refund request went round in circles",
  payout: "A payout is disputed",
};

export const isOpen = (item) => item.state === "OPEN";
export const awaitsAppeal = (item) => isOpen(item) && item.first_ruling?.appellant === null;
export const caseTitle = (item) => TITLES[item.kind] ?? codeInWords(item.kind);

export function caseBadge(item) {
  if (isOpen(item) && item.queued) return badge("plain", "Queued");
  if (awaitsAppeal(item)) return badge("plain", "Open to appeal");
  if (isOpen(item) && item.first_ruling) return badge("plain", "On appeal");
  if (isOpen(item)) return item.halted_count ? badge("held", "Halting") : badge("plain", "Open");
  return badge(item.state === "VOIDED" ? "refused" : "good", codeInWords(item.state));
}

/** `refund` is the receipt that opened the case. */
export function whyHalted(item, refund) {
  const { sender, receiver, amount } = refund.detail;
  const { asset, bound, volume, named_subgraphs: named } = item;
  const sum = (figure) => html("strong", `${figure} ${asset}`);
  const reasons = [];
  if (bound !== null && exact(volume) + exact(amount) > exact(bound)) {
    reasons.push([
      " Recent refunds had already used ",
      sum(volume),
      refund.detail.own_bound ? " of its own bound of " : " of the subgraph's bound of ",
      sum(bound),
      ".",
    ]);
  } else if (!named.length) {
    reasons.push([" That would have linked two subgraphs into one, past the bound of ", sum(bound), "."]);
    reasons.push([" The fuller of the two had used ", sum(volume), "."]);
  }
  for (const name of named) {
    reasons.push([
      " That would have taken the named subgraph ",
      html("strong", name),
      " past its own bound.",
    ]);
  }
  const halted = agentList(item.halted, item.halted_count);
  const effect = isOpen(item)
    ? [" So the refund is held, and ", halted, item.halted_count === 1 ? " is halted." : " are halted."]
    : [" So the refund was held, and the case halted ", halted, "."];
  return [
    agentLink(sender),
    " tried to refund ",
    sum(amount),
    " to ",
    agentLink(receiver),
    ".",
    reasons,
    effect,
  ];
}

export function whyNoPanel(item) {
  if (item.queued) return "It waits its turn for a panel.";
  if (item.panel_number === 0) return "It ended before a panel was drawn.";
  return item.no_panel === "shared_sponsors"
    ? "There is no panel: too many arbiters have shared a sponsor with a party."
    : "Too few arbiters are left to form a panel.";
}

export function howItEnds(item, status) {
  if (item.queued) return [whyNoPanel(item), " No deadline runs against it meanwhile."];
  const left = (clockMs) => html("strong", timeLeft(clockMs, status));
  const first = item.first_ruling;
  if (first) {
    const ruling = html("strong", rulingInWords(first.ruling, item.asset));
    if (!first.appellant) {
      const when = [". That takes effect in ", left(item.deadline_ms), ", unless it is appealed."];
      return ["The panel has ruled: ", ruling, when];
    }
    const needed = `${item.majority} of ${count(item.panel.length, "new arbiter")}`;
    const unless = [` has appealed. Unless ${needed} agree within `, left(item.deadline_ms)];
    return [agentLink(first.appellant), unless, ", the first ruling stands: ", ruling, "."];
  }
  const voided = item.halted_count
    ? "the refund is dropped and the halt lifts by itself"
    : "the case is voided";
  const votes = item.votes.filter((vote) => vote.counts).length;
  const panel = item.panel.length
    ? `It ends when ${item.majority} of ${count(item.panel.length, "arbiter")} agree; ` +
      `${votes || "none"} ${votes > 1 ? "have" : "has"} voted.`
    : whyNoPanel(item);
  return [panel, " With no ruling in ", left(item.voided_at_ms), `, ${voided}.`];
}

export function rulingInWords(ruling, asset) {
  const parts = [
    ruling.decision === "award" ? `Award ${ruling.award} ${asset}` : codeInWords(ruling.decision),
    ruling.assignee && [agentLink(ruling.assignee), " in place of ", agentLink(ruling.replaced)],
    ruling.excuse.length > 0 &&
    `excuse ${count(ruling.excuse.length, "refund")} (${ruling.excuse.join(", ")})`,
    ruling.clear_flag && "clear the flag",
    ruling.slash !== "0" && `slash ${ruling.slash} ${asset}`,
    ruling.bound !== "0" && `give its sender a bound of ${ruling.bound} ${asset}`,
    ruling.end_escrow && `${ruling.end_escrow} the escrow`,
  ];
  return parts.filter(Boolean).map((part, at) => [at ? ", " : "", part]);
}
