// A subgraph's use of its bound.

import { html } from "./dom.js";
import { agentList, idHref } from "./ids.js";
import { badge, line, meter } from "./parts.js";
import { count, percent } from "./words.js";

let sponsors = {};

/** Given the policy's named subgraphs, so that each one's name leads to its sponsor's page. */
export const knowSponsors = (named) => (sponsors = named);

function sponsorLink(name) {
  const { sponsor } = Object.hasOwn(sponsors, name) ? sponsors[name] : {};
  return sponsor ? html("a", { href: idHref(sponsor) }, html("strong", name)) : html("strong", name);
}

export function subgraphRow(subgraph, mostMembers = 2) {
  const { name, members, member_count: size, volume, bound, asset, halted, cases } = subgraph;
  const who = name
    ? [sponsorLink(name), ` · ${count(size, "agent")}`]
    : agentList(members, size, mostMembers);
  // A sponsor's other agents go on while some are halted. Only its first members are listed.
  const isAllHalted = halted.length > 0 && halted.length === members.length;
  const some = `${halted.length}${size > members.length ? " or more" : ` of ${size}`} halted`;
  const href = cases.length === 1 ? idHref(cases[0]) : "#/cases";
  const why = halted.length > 0 &&
    html("a", { href }, isAllHalted ? badge("held", "Halted: why?") : badge("plain", some));
  return [
    line(who, why),
    meter(volume, bound, isAllHalted ? "held" : "plain"),
    html(
      "div.quiet",
      line(
        `${volume} of ${bound} ${asset}${subgraph.own ? ", its own bound" : ""}`,
        `${percent(volume, bound)}%`,
      ),
    ),
  ];
}

export function whyNoSubgraph({ assets, policy }) {
  const isBounded = assets.some((asset) => asset.bound) || policy.agent_bounds ||
    Object.keys(policy.named_subgraphs).length > 0;
  return isBounded ? "No refund counts toward a bound." : "No asset has a bound, so nothing can be halted.";
}
