// Draws refunds as arrows between agents.
//
// An edge is {from, to, kind, label, id, inLoop}. Its kind is approved, held or refused.

import { html, svg } from "./dom.js";
import { idHref, short } from "./ids.js";
import { cellsBetween, Layout } from "./layout.js";

const CELL = { width: 108, height: 96 };
const RADIUS = 13;
const BEND = 34;
const MOST_LABELLED = 30;
const LONGEST_LABEL = 16;
const KEYLESS = "payer of ";

/** From the API's edge, a reviewed refund or a refund's detail. */
export function edgeOf({ sender, receiver, amount, asset, excused, loop_charge: charge }, id, kind = "approved") {
  const note = kind !== "approved" ? kind : excused ? "excused" : charge && "allowed loop";
  const label = [amount, note].filter(Boolean).join(" ");
  return { from: sender, to: receiver ?? KEYLESS + sender, kind, id, label, asset };
}

/** `halted` is a set of agents. `centre` is ringed. */
export function drawGraph(view, edges, { halted = new Set(), centre = null } = {}) {
  const width = widthOfWideColumn();
  const columns = Math.max(3, Math.floor(width / CELL.width));
  if (view.kept.layout?.columns !== columns) view.kept.layout = new Layout(columns);
  view.kept.layout.place(edges);
  const { cells } = view.kept.layout;
  const point = ({ x, y }) => ({ x: (x + 0.5) * (width / columns), y: (y + 0.55) * CELL.height });
  const taken = [...cells.values()];
  const bundles = [...Map.groupBy(edges, ({ from, to, kind }) => `${from} ${to} ${kind}`).values()];
  const pairs = new Map();
  // Above zero where an agent's edges leave mostly downwards, so that its name goes on top.
  const lean = new Map();
  const arrows = bundles.map((bundle) => {
    const [from, to] = [cells.get(bundle[0].from), cells.get(bundle[0].to)];
    const pair = [bundle[0].from, bundle[0].to].sort().join();
    const down = Math.sign(to.y - from.y) * (to.x === from.x ? 3 : 1);
    lean.set(bundle[0].from, (lean.get(bundle[0].from) ?? 0) + down);
    lean.set(bundle[0].to, (lean.get(bundle[0].to) ?? 0) - down);
    const earlier = pairs.get(pair) ?? 0;
    pairs.set(pair, earlier + 1);
    const blocked = cellsBetween(from, to).some(({ x, y }) =>
      taken.some((cell) => cell.x === x && cell.y === y)
    );
    return { bundle, ...curve(point(from), point(to), BEND * (earlier + blocked)) };
  });
  const isHalted = ({ bundle: [{ from, to }] }) => halted.has(from) && halted.has(to);
  const agents = [...cells].sort(([, a], [, b]) => a.y - b.y || a.x - b.x).map((
    [id, cell],
  ) => [id, point(cell)]);
  const height = (Math.max(...taken.map(({ y }) => y)) + 1.1) * CELL.height;
  return [
    svg(
      "svg.graph",
      {
        viewBox: `0 0 ${width} ${height}`,
        role: "group",
        "aria-label": "Agents, and the refunds between them",
      },
      svg(
        "g.halo",
        arrows.filter(isHalted).map(({ whole }) => svg("path", { d: whole })),
        agents.map(([id, { x, y }]) => halted.has(id) && svg("path", { d: `M${x} ${y}h0` })),
      ),
      svg("g", arrows.map((arrow) => drawArrow(arrow, bundles.length <= MOST_LABELLED, isHalted(arrow)))),
      svg("g", agents.map(([id, at]) => drawAgent(id, at, halted.has(id), id === centre, lean.get(id) > 0))),
    ),
    legend(edges, agents.some(([id]) => halted.has(id))),
  ];
}

/** A drawing is made before it is in the page, so this follows `.columns` and `.panel` in page.css. */
function widthOfWideColumn() {
  const page = document.querySelector("main").clientWidth;
  return Math.max(page - (innerWidth > 900 ? 450 : 54), 280);
}

/** An arc that bows upwards, or else to the right, and stops short of both agents. */
function curve(from, to, bend) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const side = (Math.sign(to.x - from.x) || Math.sign(to.y - from.y)) * bend;
  const along = (a, b, share) => ({ x: a.x + (b.x - a.x) * share, y: a.y + (b.y - a.y) * share });
  const half = along(from, to, 0.5);
  const bow = { x: ((to.y - from.y) / length) * side, y: ((from.x - to.x) / length) * side };
  const pull = { x: half.x + 2 * bow.x, y: half.y + 2 * bow.y };
  const inset = (end, by) => along(end, pull, by / Math.hypot(pull.x - end.x, pull.y - end.y));
  const text = ({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const degrees = (Math.atan2(to.y - pull.y, to.x - pull.x) * 180) / Math.PI;
  return {
    path: `M${text(inset(from, RADIUS + 2))}Q${text(pull)} ${text(inset(to, RADIUS + 9))}`,
    whole: `M${text(from)}Q${text(pull)} ${text(to)}`,
    slope: Math.abs(to.y - from.y) / length,
    tip: `translate(${text(inset(to, RADIUS + 2))}) rotate(${degrees.toFixed(1)})`,
    middle: { x: Math.round(half.x + bow.x), y: Math.round(half.y + bow.y) },
  };
}

function drawArrow({ bundle, path, tip, middle, slope }, labelAll, inHalt) {
  const { from, to, kind, id, label, asset } = bundle.at(-1);
  const inLoop = bundle.some((edge) => edge.inLoop);
  const words = bundle.length > 1 ? `${bundle.length} ${kind === "approved" ? "refunds" : kind}` : label;
  const shown = words.length > LONGEST_LABEL ? `${words.slice(0, 6)}…${words.slice(-8)}` : words;
  const notable = kind !== "approved";
  return svg(
    `a.edge.${kind}.${inLoop ? "in-loop" : ""}.${inHalt ? "in-halt" : ""}`,
    // Plain edges are reached through their agents, or a large graph would be hundreds of tab stops.
    { href: id && idHref(id), tabindex: id && (notable ? 0 : -1) },
    svg("title", `${nameOf(from)} to ${nameOf(to)}: ${words || "a refund"}${asset ? ` (${asset})` : ""}`),
    svg("path.reach", { d: path }),
    svg("path.shaft", { d: path }),
    inLoop && svg("path.core", { d: path }),
    svg("path.tip", { d: "M0 0l-10 -5v10z", transform: tip }),
    kind === "refused" && svg("path.cross", { d: `M${middle.x - 5} ${middle.y - 5}l10 10m0 -10l-10 10` }),
    (labelAll || notable) && svg("text", labelPlace(middle, slope, kind), shown),
  );
}

/** Above a level edge, and beside a steep one. */
function labelPlace({ x, y }, slope, kind) {
  if (slope > 0.9) return { x: x + 9, y: y + 4, "text-anchor": "start" };
  if (slope > 0.3) return { x: x - 14, y: y + 6, "text-anchor": "end" };
  return { x, y: y - (kind === "refused" ? 11 : 8) };
}

const nameOf = (id) => (id.startsWith(KEYLESS) ? "no key" : short(id));

function drawAgent(id, { x, y }, isHalted, isCentre, nameOnTop) {
  const keyless = id.startsWith(KEYLESS);
  return svg(
    `a.agent.${isHalted ? "halted" : ""}.${keyless ? "keyless" : ""}`,
    { href: !keyless && idHref(id), transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` },
    svg("title", keyless ? "A payer with no key" : `${id}${isHalted ? ", halted" : ""}`),
    svg(`circle.ring.${isCentre ? "centre" : ""}`, { r: RADIUS + 4 }),
    svg("circle.body", { r: RADIUS }),
    isHalted && svg("path.pause", { d: "M-3.5 -5v10M3.5 -5v10" }),
    svg("text", { y: nameOnTop ? -RADIUS - 8 : RADIUS + 16 }, nameOf(id)),
  );
}

function legend(edges, anyHalted) {
  const has = (kind) => edges.some((edge) => edge.kind === kind);
  const stroke = (classes, ...more) => svg(`g.edge.${classes}`, svg("path.shaft", { d: "M1 8h26" }), more);
  const pause = svg(
    "g.agent.halted",
    svg("circle.body", { cx: 18, cy: 8, r: 7.5 }),
    svg("path.pause", { d: "M15.5 5v6M20.5 5v6" }),
  );
  const keys = [
    edges.some((edge) => edge.kind === "approved" && !edge.inLoop) && [stroke("approved"), "Approved"],
    has("held") && [stroke("held"), "Held"],
    anyHalted && [pause, "Halted agent"],
    has("refused") && [stroke("in-loop", svg("path.core", { d: "M1 8h26" })), "A loop's path"],
    has("refused") && [stroke("refused", svg("path.cross", { d: "M10 4l8 8m0 -8l-8 8" })), "Refused"],
  ];
  const item = ([sign, words]) =>
    html("li", svg("svg", { width: 28, height: 16, "aria-hidden": true }, sign), words);
  return html("ul.legend", keys.filter(Boolean).map(item));
}
