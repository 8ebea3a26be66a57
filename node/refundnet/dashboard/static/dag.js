// Draws committed blocks: a row for each validator, and a column for each round.

import { html, svg } from "./dom.js";
import { idHref } from "./ids.js";
import { count, number } from "./words.js";

const STEP = { x: 56, y: 52 };
const NAMES_WIDTH = 76;
const LONGEST_NAME = 10;
// With more, every block's parents would be a solid mesh, so only the leaders' are drawn.
const MOST_MESHED = 7;

export const roundsThatFit = () =>
  Math.max(3, Math.floor((document.querySelector("main").clientWidth - NAMES_WIDTH - 70) / STEP.x));

export function drawDag(commits, validators) {
  const blocks = commits.flatMap(({ height, blocks }) =>
    blocks.map((block, at) => ({ ...block, height, leads: at === blocks.length - 1 }))
  );
  const rounds = roundsThatFit();
  const last = Math.max(...blocks.map(({ round }) => round));
  const first = Math.max(last - rounds + 1, Math.min(...blocks.map(({ round }) => round)));
  const shown = blocks.filter(({ round }) => round >= first);
  const x = (round) => NAMES_WIDTH + (round - first + 0.5) * STEP.x;
  const y = (author) => 20 + (author + 0.5) * STEP.y;
  const digests = new Set(shown.map(({ digest }) => digest));
  const links = (block) =>
    block.parents
      .filter(({ digest }) => digests.has(digest))
      .map(({ round, author }) => `M${x(block.round)} ${y(block.author)}L${x(round)} ${y(author)}`);
  const mesh = (leads) => shown.filter((block) => block.leads === leads).flatMap(links).join("");
  const name = ({ name, index }) =>
    svg(
      "text.name",
      { y: y(index) + 4 },
      svg("title", name),
      name.length > LONGEST_NAME ? `${name.slice(0, 4)}…${name.slice(-5)}` : name,
    );
  const columns = Array.from({ length: last - first + 1 }, (_, at) => first + at);
  const key = (sign, words) =>
    html(
      "li",
      svg("svg", { viewBox: "-16 -16 32 32", width: 20, height: 20, "aria-hidden": true }, sign),
      words,
    );
  return [
    svg(
      "svg.dag",
      {
        viewBox: `0 0 ${x(first + rounds - 0.5)} ${y(validators.length - 0.5)}`,
        role: "group",
        "aria-label": "Committed blocks, by validator and round",
      },
      svg("text.name", { y: 12 }, "Round"),
      svg(
        "g",
        columns.map((round) => (last < 1e6 || round % 2 === 0) && svg("text", { x: x(round), y: 12 }, round)),
      ),
      svg("g", validators.map(name)),
      svg("path.parents", { d: validators.length <= MOST_MESHED && mesh(false) }),
      svg("path.parents.of-leader", { d: mesh(true) }),
      svg(
        "g",
        shown.map((block) => drawBlock(block, x(block.round), y(block.author), validators[block.author])),
      ),
    ),
    html(
      "ul.legend",
      key(svg("g.block", shape(false)), "Empty block"),
      key(svg("g.block.carries", shape(false)), "Block, with its count of operations"),
      key(svg("g.block.leads", shape(true)), "Leader, which commits its past"),
    ),
  ];
}

const shape = (
  leads,
) => (leads ? svg("path", { d: "M0 -15l15 15l-15 15l-15 -15z" }) : svg("circle", { r: 11 }));

function drawBlock({ round, operations, height, leads }, x, y, validator) {
  const carried = operations.length;
  return svg(
    `a.block.${leads ? "leads" : ""}.${carried ? "carries" : ""}`,
    { href: idHref(height), tabindex: leads ? 0 : -1, transform: `translate(${x} ${y})` },
    svg(
      "title",
      `${validator?.name}, round ${number(round)}: ${count(carried, "operation")}, in commit ${
        number(height)
      }`,
    ),
    shape(leads),
    carried > 0 && svg("text", { y: 4 }, carried > 999 ? `${Math.floor(carried / 1000)}k` : carried),
  );
}
