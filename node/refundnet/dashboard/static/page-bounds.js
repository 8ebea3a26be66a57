// Each subgraph's use of its bound: the fullest, or all of them page by page.

import { get } from "./api.js";
import { html } from "./dom.js";
import { columns, facts, pager, panel, rows } from "./parts.js";
import { subgraphRow, whyNoSubgraph } from "./subgraphs.js";
import { readSurvey } from "./survey.js";
import { number } from "./words.js";

const PAGE_ITEMS = 50;

export async function load({ query, kept }) {
  if (!query.has("all")) return readSurvey();
  // The node looks at every agent to give a page, so this is read once and not on each event.
  kept.page ??= await get("v1/subgraphs", { after: query.get("after"), limit: PAGE_ITEMS });
  return { page: kept.page };
}

export function draw({ survey, page }, view) {
  const { assets, policy } = view.network;
  const list = (items) => rows(items, (each) => subgraphRow(each, 3), whyNoSubgraph(view.network));
  const asOf = (height) => height !== undefined && `As of height ${number(height)}`;
  const all = survey?.subgraph_count > survey?.fullest.length &&
    html("a", { href: "#/bounds?all=1" }, `All ${number(survey.subgraph_count)} subgraphs →`);
  const subgraphs = page
    ? panel("Every subgraph", asOf(page.items[0]?.height), list(page.items), pager(view, "after", page))
    : panel(
      "Fullest first",
      asOf(survey?.height),
      survey ? list(survey.fullest) : html("p.loading", "Measuring…"),
      all && html("p.pager", all),
    );
  const rules = [
    ...assets.map(({ name, bound }) => [`Bound on ${name}`, bound ?? "none"]),
    ...Object.entries(policy.assets).map((
      [name, asset],
    ) => [`Loop allowance in ${name}`, asset.loop_allowance]),
    ["Refunds count for", policy.bound_window],
    ["Two agents link at", `${policy.link_share} of the bound`],
  ];
  const words =
    "Agents with large refunds between them form a subgraph. Its volume is every recent refund that touches " +
    "a member. A refund that would take it past the bound is held, and the subgraph is halted.";
  return [
    html("h1", "Use of bounds"),
    columns(subgraphs, panel("The rule", null, html("p", words), facts(rules))),
  ];
}
