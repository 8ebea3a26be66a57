// The first page: whether anything is halted and why, the refund graph, and what has just happened.

import { get } from "./api.js";
import { howItEnds, whyHalted } from "./case-words.js";
import { html } from "./dom.js";
import { entryRow } from "./entries.js";
import { agentLink, idHref } from "./ids.js";
import { badge, columns, empty, line, panel, rows } from "./parts.js";
import { drawLiveEdges, MOST_EDGES, readNeighbourhood } from "./refunds.js";
import { subgraphRow, whyNoSubgraph } from "./subgraphs.js";
import { readSurvey } from "./survey.js";
import { ago, count, number } from "./words.js";

const ENTRIES_SHOWN = 6;
const SUBGRAPHS_SHOWN = 4;

export async function load({ status, kept }) {
  const [halts, whole, entries, surveyed] = await Promise.all([
    get("dashboard/halts"),
    get("v1/graph", { limit: MOST_EDGES + 1 }),
    get("v1/entries", { after: Math.max(status.entry_count - ENTRIES_SHOWN, 0) - 1, limit: ENTRIES_SHOWN }),
    readSurvey(),
  ]);
  const data = { halts, edges: whole.items, entries: entries.items.reverse(), ...surveyed };
  if (whole.items.length <= MOST_EDGES) return data;
  // Only a halt takes the picture away from where it is.
  kept.centre = halts.oldest[0]?.case.halted[0] ?? kept.centre;
  kept.centre ??= data.survey?.loops[0]?.detail.sender ?? data.survey?.fullest[0]?.members[0];
  const centre = kept.centre ?? whole.items[0].sender;
  const near = await readNeighbourhood(centre, 3);
  if (near.edges.length) return { ...data, edges: near.edges, centre };
  kept.centre = null;
  return { ...data, edges: whole.items.slice(0, MOST_EDGES), isCut: true };
}

export function draw(data, view) {
  const { halts, entries, survey } = data;
  const { status, network } = view;
  const halted = `${halts.more ? "Over " : ""}${count(halts.count, "subgraph")} ${
    halts.count > 1 ? "are" : "is"
  } halted`;
  const isOneAgent = halts.count === 1 && halts.oldest[0].case.halted_count === 1;
  const others = halts.count > halts.oldest.length && html("a", { href: "#/cases" }, "See every open case →");
  const surveyed = (list) => (survey ? list() : html("p.loading", "Measuring…"));
  return [
    html(
      "div.summary",
      html("h1", isOneAgent ? "1 agent is halted" : halts.count ? halted : "Nothing is halted"),
      html(
        "p.quiet",
        html(
          "a",
          { href: "#/validators" },
          `${status.reachable.length} of ${count(status.validator_count, "validator")} reachable`,
        ),
      ),
    ),
    html("div", halts.oldest.map((halt) => haltCard(halt, status)), others && html("p.pager", others)),
    columns(
      [
        graphPanel(data, view),
        panel(
          "Refused loops",
          "The latest",
          surveyed(() =>
            rows(survey.loops, (loop) => loopRow(loop, status), "No recent refund would have closed a loop.")
          ),
        ),
      ],
      [
        panel(
          "Use of bounds",
          survey?.subgraph_count > 0 &&
            html("a", { href: "#/bounds" }, `All ${number(survey.subgraph_count)}`),
          surveyed(() =>
            rows(
              survey.fullest.slice(0, SUBGRAPHS_SHOWN),
              (each) => subgraphRow(each),
              whyNoSubgraph(network),
            )
          ),
        ),
        panel(
          "Activity",
          `${number(status.entry_count)} in all`,
          rows(entries, (entry) => entryRow(entry, status), "Nothing has happened yet."),
        ),
      ],
    ),
  ];
}

function haltCard({ case: item, refund }, status) {
  return html(
    "section.panel.halt",
    { "aria-label": "Halt" },
    html("div", html("p.lead", whyHalted(item, refund)), html("p.quiet", howItEnds(item, status))),
    html("a.button", { href: idHref(item.id) }, "Open the case"),
  );
}

function graphPanel({ edges, centre, isCut, survey }, view) {
  if (!edges.length) {
    return panel("Refund graph", null, empty("No refund is live. Each will appear here as it is judged."));
  }
  const some = centre ? ["those near ", agentLink(centre)] : isCut && "the oldest";
  const aside = some
    ? ["Too large to draw whole: ", some, ". Pick an agent to move."]
    : count(edges.length, "live refund");
  return panel("Refund graph", aside, drawLiveEdges(view, edges, { loops: survey?.loops, centre }));
}

function loopRow({ id, detail, asset, flagged, clock_ms: clockMs }, status) {
  const words = [
    agentLink(detail.sender),
    ` tried to refund ${detail.amount} ${asset} to `,
    agentLink(detail.receiver),
  ];
  const path = html("a", { href: idHref(id) }, `a loop of ${count(detail.path_edge_count + 1, "agent")}`);
  return line(
    [words, ", which would close ", path, ". ", flagged && badge("refused", "Flagged")],
    html("span.quiet", ago(clockMs, status)),
  );
}
