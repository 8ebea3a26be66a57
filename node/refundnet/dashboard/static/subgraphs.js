// A subgraph's use of its bound.

import { html } from "./dom.js";
import { agentList, idHref } from "./ids.js";
import { badge, line, meter } from "./parts.js";
import { count, percent } from "./words.js";

export function subgraphRow(subgraph, mostMembers = 3) {
  const { name, members, member_count: size, volume, bound, asset, halted, cases } = subgraph;
  const who = name
    ? [html("strong", name), ` · ${count(size, "agent")}`]
    : [agentList(members, size, mostMembers), subgraph.own && " · own bound"];
  const why = cases.map((id) => html("a", { href: idHref(id) }, badge("held", "Halted: why?")));
  return [
    line(who, why),
    meter(volume, bound, halted.length ? "held" : "plain"),
    html("div.quiet", line(`${volume} of ${bound} ${asset}`, `${percent(volume, bound)}%`)),
  ];
}

export function whyNoSubgraph({ assets, policy }) {
  const isBounded = assets.some((asset) => asset.bound) || policy.agent_bounds ||
    Object.keys(policy.named_subgraphs).length > 0;
  return isBounded ? "No refund counts toward a bound." : "No asset has a bound, so nothing can be halted.";
}
