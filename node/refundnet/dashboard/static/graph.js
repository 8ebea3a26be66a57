// Draws refunds as arrows between agents.
//
// An edge is {from, to, kind, label, id, inLoop}. Its kind is approved, held or refused.

import { html, svg } from "./dom.js";
import { idHref, short } from "./ids.js";
import { box, placesBeside, Room, textWidth } from "./labels.js";
import { cellsBetween, Layout } from "./layout.js";
import { nameOf } from "./names.js";

const CELL = { width: 108, height: 96 };
// A name takes three lines beside its agent.
const NAMED_CELL = { width: 132, height: 136 };
const LINE = 12;
const TAIL_WIDTH = 88;
const SHORT_WIDTH = 46;
const RADIUS = 13;
const BEND = 34;
const MOST_LABELLED = 40;
const LONGEST_LABEL = 20;
const KEYLESS = "payer of ";

/** From the API's edge, a reviewed refund or a refund's detail. */
export function edgeOf(
  { sender, receiver, amount, asset, excused, loop_charge: charge },
  id,
  kind = "approved",
) {
  const note = kind !== "approved" ? kind : excused ? "excused" : charge && "allowed loop";
  const label = [amount, note].filter(Boolean).join(" ");
  return { from: sender, to: receiver ?? KEYLESS + sender, kind, id, label, asset };
}

/** `halted` is a set of agents. `centre` is ringed. */
export function drawGraph(view, edges, { halted = new Set(), centre = null } = {}) {
  const width = widthOfWideColumn();
  const names = edges.flatMap(({ from, to }) => [nameOf(from), nameOf(to)]);
  const size = names.some(Boolean) ? NAMED_CELL : CELL;
  const columns = Math.max(3, Math.floor(width / size.width));
  if (view.kept.layout?.columns !== columns) view.kept.layout = new Layout(columns);
  view.kept.layout.place(edges);
  const { cells } = view.kept.layout;
  const point = ({ x, y }) => ({ x: (x + 0.5) * (width / columns), y: (y + 0.55) * size.height });
  const taken = [...cells.values()];
  const bundles = [...Map.groupBy(edges, ({ from, to, kind }) => `${from} ${to} ${kind}`).values()];
  const pairs = new Map();
  const arrows = bundles.map((bundle) => {
    const [from, to] = [cells.get(bundle[0].from), cells.get(bundle[0].to)];
    const pair = [bundle[0].from, bundle[0].to].sort().join();
    const earlier = pairs.get(pair) ?? 0;
    pairs.set(pair, earlier + 1);
    const blocked = cellsBetween(from, to).some(({ x, y }) =>
      taken.some((cell) => cell.x === x && cell.y === y)
    );
    const notable = bundle[0].kind !== "approved";
    const words = (notable || bundles.length <= MOST_LABELLED) && shortened(wordsOf(bundle));
    return { bundle, notable, words, ...curve(point(from), point(to), BEND * (earlier + blocked)) };
  });
  const isHalted = ({ bundle: [{ from, to }] }) => halted.has(from) && halted.has(to);
  const agents = [...cells].sort(([, a], [, b]) => a.y - b.y || a.x - b.x).map((
    [id, cell],
  ) => [id, point(cell)]);
  const crosses = arrows.filter(({ bundle }) => bundle[0].kind === "refused");
  const room = new Room(width, [
    ...agents.map(([, at]) => box(at, 2 * RADIUS + 4, 2 * RADIUS + 4)),
    ...crosses.map(({ middle }) => box(middle, 12, 12)),
  ], arrows);
  const captions = new Map(agents.map(([id, at]) => [id, caption(id, at, room, width / columns - 8)]));
  // An ordinary label with no free place stays in its arrow's tooltip.
  for (const arrow of arrows.filter(({ words }) => words).sort((a, b) => b.notable - a.notable)) {
    arrow.place = room.take(placesBeside(arrow), arrow.notable);
  }
  const height = (Math.max(...taken.map(({ y }) => y)) + 1.1) * size.height;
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
      svg("g", arrows.map((arrow) => drawArrow(arrow, isHalted(arrow)))),
      svg("g", agents.map(([id, at]) => drawAgent(id, at, halted.has(id), id === centre, captions.get(id)))),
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
    at: (share) => along(along(from, pull, share), along(pull, to, share), share),
    tip: `translate(${text(inset(to, RADIUS + 2))}) rotate(${degrees.toFixed(1)})`,
    middle: { x: Math.round(half.x + bow.x), y: Math.round(half.y + bow.y) },
  };
}

function wordsOf(bundle) {
  const { kind, label } = bundle.at(-1);
  return bundle.length > 1 ? `${bundle.length} ${kind === "approved" ? "refunds" : kind}` : label;
}

const shortened = (
  words,
) => (words.length > LONGEST_LABEL ? `${words.slice(0, 6)}…${words.slice(-12)}` : words);

function drawArrow({ bundle, path, tip, middle, notable, words, place }, inHalt) {
  const { from, to, kind, id, asset } = bundle.at(-1);
  const inLoop = bundle.some((edge) => edge.inLoop);
  return svg(
    `a.edge.${kind}.${inLoop ? "in-loop" : ""}.${inHalt ? "in-halt" : ""}`,
    // Plain edges are reached through their agents, or a large graph would be hundreds of tab stops.
    { href: id && idHref(id), tabindex: id && (notable ? 0 : -1) },
    svg(
      "title",
      `${describe(from)} to ${describe(to)}: ${wordsOf(bundle) || "a refund"}${asset ? ` (${asset})` : ""}`,
    ),
    svg("path.reach", { d: path }),
    svg("path.shaft", { d: path }),
    inLoop && svg("path.core", { d: path }),
    svg("path.tip", { d: "M0 0l-10 -5v10z", transform: tip }),
    kind === "refused" && svg("path.cross", { d: `M${middle.x - 5} ${middle.y - 5}l10 10m0 -10l-10 10` }),
    place && svg("text", { x: place.x.toFixed(1), y: (place.y + 4).toFixed(1) }, words),
  );
}

function describe(id) {
  if (id.startsWith(KEYLESS)) return "no key";
  const named = nameOf(id);
  return named ? `"${named.name}" (${named.sponsor}, ${named.tail})` : short(id);
}

/** The lines beside an agent, as `[class, text]`, and where they stand: below it, unless that is worse. */
function caption(id, at, room, mostWidth) {
  const named = !id.startsWith(KEYLESS) && nameOf(id);
  const fit = (text, font) => {
    const letters = [...text];
    while (textWidth(letters.join(""), font) > mostWidth) letters.splice(-2, 2, "…");
    return letters.join("");
  };
  const lines = named
    ? [["name", fit(named.name, "600 12px")], ["sponsor", fit(named.sponsor, "10px")], ["tail", named.tail]]
    : [["", describe(id)]];
  const width = named
    ? Math.max(textWidth(lines[0][1], "600 12px"), textWidth(lines[1][1], "10px"), TAIL_WIDTH)
    : SHORT_WIDTH;
  const height = LINE * lines.length + 3;
  const [aside, apart] = [RADIUS + 7 + width / 2, RADIUS + 5 + height / 2];
  const offsets = [[0, apart], [0, -apart], [aside, 0], [-aside, 0]];
  const place = room.take(
    offsets.map(([x, y]) => box({ x: at.x + x, y: at.y + y }, width + 4, height + 2)),
    true,
  );
  return { lines, centre: place.x - at.x, top: place.y - at.y - height / 2 };
}

function drawAgent(id, { x, y }, isHalted, isCentre, { lines, centre, top }) {
  const keyless = id.startsWith(KEYLESS);
  const title = keyless ? "A payer with no key" : nameOf(id) ? describe(id) : id;
  return svg(
    `a.agent.${isHalted ? "halted" : ""}.${keyless ? "keyless" : ""}`,
    { href: !keyless && idHref(id), transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` },
    svg("title", `${title}${isHalted ? ", halted" : ""}`),
    svg(`circle.ring.${isCentre ? "centre" : ""}`, { r: RADIUS + 4 }),
    svg("circle.body", { r: RADIUS }),
    isHalted && svg("path.pause", { d: "M-3.5 -5v10M3.5 -5v10" }),
    lines.map(([kind, text], at) =>
      svg(`text.${kind}`, { x: centre.toFixed(1), y: top + LINE * (at + 1) - (at ? 0 : 1) }, text)
    ),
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
    edges.some((edge) => edge.inLoop) &&
    [stroke("in-loop", svg("path.core", { d: "M1 8h26" })), "A loop's path"],
    has("refused") && [stroke("refused", svg("path.cross", { d: "M10 4l8 8m0 -8l-8 8" })), "Refused"],
  ];
  const item = ([sign, words]) =>
    html("li", svg("svg", { width: 28, height: 16, "aria-hidden": true }, sign), words);
  return html("ul.legend", keys.filter(Boolean).map(item));
}
