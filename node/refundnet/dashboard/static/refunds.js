// Which refunds a drawing shows: the live graph, a neighbourhood, or the loop in a refusal.

import { get } from "./api.js";
import { drawGraph, edgeOf } from "./graph.js";

export const MOST_EDGES = 60;

export const readNeighbourhood = (agent, depth) => get(`v1/graph/${agent}`, { depth, limit: MOST_EDGES });

/** The API's edges, with each refused loop whose whole path is among them. */
export function drawLiveEdges(view, live, { loops = [], centre } = {}) {
  const sequences = new Set(live.map((edge) => edge.sequence));
  const drawn = loops.filter(({ detail }) => detail.caused_by.every((sequence) => sequences.has(sequence)));
  const inLoop = new Set(drawn.flatMap(({ detail }) => detail.caused_by));
  const edges = [
    ...live.map((edge) => ({
      ...edgeOf(edge, edge.source, edge.held ? "held" : "approved"),
      inLoop: inLoop.has(edge.sequence),
    })),
    ...drawn.map(refusedEdge).reverse(),
  ];
  const rank = (edge) => (edge.kind === "held" ? 0 : edge.inLoop ? 1 : 2);
  edges.sort((a, b) => rank(a) - rank(b));
  return drawGraph(view, edges, { halted: new Set(live.flatMap((edge) => edge.halted)), centre });
}

/** The loop as it stood at the verdict, though its refunds may since have aged out. */
export function drawLoop(view, refusal, causes) {
  const { path, path_edge_count: length } = refusal.detail;
  const leftOut = length + 1 - path.length;
  const edges = path.slice(1).map((to, at) => {
    const isGap = leftOut > 0 && at === path.length - 2;
    const label = isGap ? `${leftOut + 1} steps` : "";
    return { from: path[at], to, kind: "approved", inLoop: true, label, id: !isGap && causes[at]?.id };
  });
  return drawGraph(view, [...edges, closingEdge(refusal)]);
}

const refusedEdge = ({ detail, asset, id }) => edgeOf({ ...detail, asset }, id, "refused");

/** A loop within its sender's allowance is approved, or held for a bound. */
function closingEdge(receipt) {
  const kind = receipt.accepted ? "approved" : receipt.outcome ? "held" : "refused";
  return edgeOf({ ...receipt.detail, asset: receipt.asset }, receipt.id, kind);
}
