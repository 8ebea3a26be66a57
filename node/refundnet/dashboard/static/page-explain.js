// Any id, in the node's own words. A case, an agent and a refused loop get pictures too.

import { get, Problem } from "./api.js";
import * as oneCase from "./case.js";
import { html } from "./dom.js";
import { toneOf } from "./entries.js";
import { idHref, idLink, short, withLinks } from "./ids.js";
import { badge, columns, empty, facts, hrefWith, line, panel, rows } from "./parts.js";
import { drawLiveEdges, drawLoop, MOST_EDGES, readNeighbourhood } from "./refunds.js";
import { subgraphRow, whyNoSubgraph } from "./subgraphs.js";
import { readSurvey } from "./survey.js";
import { capital, codeInWords, count, number } from "./words.js";

const DEPTHS = ["1", "2", "3"];
const MOST_RELATED = 100;

const depthOf = ({ query }) => DEPTHS.find((depth) => depth === query.get("depth")) ?? "2";

export async function load(view) {
  // Anything else could name another route.
  if (!/^[\w:-]+$/.test(view.id)) throw new Problem(400, `"${view.id.slice(0, 80)}" is not an id`);
  const explanation = await get(`v1/explain/${view.id}`);
  if (explanation.kind === "case") return { explanation, ...(await oneCase.load(explanation, view)) };
  if (explanation.kind !== "agent") return { explanation };
  const [near, surveyed] = await Promise.all([
    readNeighbourhood(explanation.id, depthOf(view)),
    readSurvey(),
  ]);
  return { explanation, near, ...surveyed };
}

export function draw(data, view) {
  const { explanation, near, survey } = data;
  const { id, kind, related, data: thing } = explanation;
  if (kind === "case") return oneCase.draw(explanation, data, view);
  const verdict = kind === "receipt" && thing.verdict;
  const haltedBy = near
    ? thing.halted_by
    : verdict === "SUBGRAPH_HALTED" || thing.outcome?.state === "held"
    ? [thing.detail.case]
    : [];
  const summary = verdict ? explanation.summary.replace(`${verdict}: `, "") : explanation.summary;
  const causes = related.filter(({ role }) => role === "cause");
  const isLoop = verdict && thing.detail.path_edge_count > 0;
  const pairs = explanation.facts.map(({ label, value }) => [capital(label), withLinks(value)]);
  const more = related.length > MOST_RELATED && `The first ${MOST_RELATED} of ${number(related.length)}`;
  return [
    html(
      "div.title",
      html("h1", `${capital(kind)} ${short(id)}`),
      verdict && badge(toneOf(thing), codeInWords(verdict)),
      near && thing.halted && badge("held", "Halted"),
      thing.flagged && badge("refused", "Flagged"),
    ),
    short(id) !== id && html("p.full-id", id),
    html(
      `section.panel.${haltedBy.length ? "halt" : ""}`,
      { "aria-label": "In short" },
      html("p.lead", withLinks(summary)),
      haltedBy.slice(0, 1).map((id) => html("a.button", { href: idHref(id) }, "See why")),
    ),
    columns(
      [
        near && neighbourhoodPanel(near, survey, view),
        isLoop &&
        panel("The loop", count(thing.detail.path_edge_count + 1, "agent"), drawLoop(view, thing, causes)),
        pairs.length > 0 && panel("Facts", null, facts(pairs)),
      ],
      [
        near && panel("Use of bounds", null, rows(thing.subgraphs, subgraphRow, whyNoSubgraph(view.network))),
        related.length > 0 && panel("Related", more, rows(related.slice(0, MOST_RELATED), relatedRow)),
      ],
    ),
  ];
}

function neighbourhoodPanel({ agent, edges, truncated }, survey, view) {
  const step = (depth) =>
    html("a.step", { href: hrefWith(view, "depth", depth), "aria-current": depth === depthOf(view) }, depth);
  return panel(
    "Neighbourhood",
    [truncated && `The nearest ${MOST_EDGES} refunds · `, "Steps ", DEPTHS.map(step)],
    edges.length
      ? drawLiveEdges(view, edges, { loops: survey?.loops, centre: agent })
      : empty("No live refund joins this agent to another."),
  );
}

function relatedRow({ role, id, summary, relation }) {
  const words = summary && html("p.quiet", withLinks(summary.replaceAll(" -> ", " → "), true));
  return [line([capital(role), relation && ` (${relation})`], idLink(id)), words];
}
