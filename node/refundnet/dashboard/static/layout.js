// Gives each agent a cell of a grid. Once placed it stays put, so that an update never moves the picture.

const SEARCH_ROWS = 6;
const cellKey = (x, y) => `${x},${y}`;

export class Layout {
  cells = new Map();

  constructor(columns) {
    this.columns = columns;
  }

  /** `edges` have a `from` and a `to`. Groups are placed in the order of their first edges. */
  place(edges) {
    const neighbours = neighboursOf(edges);
    for (const agent of this.cells.keys()) {
      if (!neighbours.has(agent)) this.cells.delete(agent);
    }
    for (const group of groupsOf(neighbours)) {
      const fresh = group.filter((agent) => !this.cells.has(agent));
      if (fresh.length < group.length) this.#grow(this.cells, fresh, neighbours);
      else this.#pack(this.#arrange(group, neighbours));
    }
  }

  #arrange(group, neighbours) {
    const degree = (agent) => neighbours.get(agent).size;
    const busiest = group.reduce((best, agent) => (degree(agent) > degree(best) ? agent : best));
    const isSource = (agent) => [...neighbours.get(agent).values()].every((way) => way >= 0);
    // A hub goes in the middle. Anything else reads from left to right.
    const [first, x] = degree(busiest) > 4
      ? [busiest, this.columns >> 1]
      : [group.find(isSource) ?? group[0], 0];
    const cells = new Map([[first, { x, y: 0 }]]);
    this.#grow(cells, group.filter((agent) => agent !== first), neighbours, -Infinity);
    return cells;
  }

  #grow(cells, fresh, neighbours, topRow = 0) {
    const waiting = new Set(fresh);
    const taken = new Set([...cells.values()].map(({ x, y }) => cellKey(x, y)));
    const placed = [...cells.keys()];
    for (const anchor of placed) {
      for (const agent of neighbours.get(anchor).keys()) {
        if (!waiting.delete(agent)) continue;
        const known = [...neighbours.get(agent)].filter(([other]) => cells.has(other));
        const pulls = known.map(([other, way]) => ({ ...cells.get(other), way }));
        const cell = this.#bestCell(pulls, taken, topRow);
        cells.set(agent, cell);
        taken.add(cellKey(cell.x, cell.y));
        placed.push(agent);
      }
    }
  }

  #bestCell(pulls, taken, topRow) {
    let best = { cost: Infinity };
    const row = pulls[0].y;
    for (let y = Math.max(topRow, row - SEARCH_ROWS); y <= row + SEARCH_ROWS || best.cost === Infinity; y++) {
      for (let x = 0; x < this.columns; x++) {
        if (taken.has(cellKey(x, y))) continue;
        const cost = pulls.reduce((sum, pull) => sum + strain({ x, y }, pull, taken), 0);
        if (cost <= best.cost) best = { x, y, cost };
      }
    }
    return { x: best.x, y: best.y };
  }

  /** Puts a new group in the first free rectangle that holds it. */
  #pack(group) {
    const [xs, ys] = ["x", "y"].map((axis) => [...group.values()].map((cell) => cell[axis]));
    const [left, top] = [Math.min(...xs), Math.min(...ys)];
    const [width, height] = [Math.max(...xs) - left + 1, Math.max(...ys) - top + 1];
    const others = [...this.cells.values()];
    for (let y = 0;; y++) {
      const level = others.filter((cell) => cell.y >= y && cell.y < y + height);
      for (let x = 0; x + width <= this.columns; x++) {
        if (level.some((cell) => cell.x >= x && cell.x < x + width)) continue;
        for (const [agent, cell] of group) {
          this.cells.set(agent, { x: x + cell.x - left, y: y + cell.y - top });
        }
        return;
      }
    }
  }
}

/** How bad an edge from this cell would look: long, running leftwards, or passing through an agent. */
function strain(cell, pull, taken) {
  const [dx, dy] = [pull.x - cell.x, pull.y - cell.y];
  const backwards = pull.way && Math.sign(dx) !== pull.way ? (dx ? 0.9 : 0.6) : 0;
  const crossed = cellsBetween(cell, pull).filter(({ x, y }) => taken.has(cellKey(x, y))).length;
  return Math.hypot(dx, dy) + backwards + 1.5 * crossed;
}

/** The cells whose centres a straight line between two cells passes through. */
export function cellsBetween(from, to) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  let [steps, rest] = [Math.abs(dx), Math.abs(dy)];
  while (rest) [steps, rest] = [rest, steps % rest];
  return Array.from({ length: Math.max(steps - 1, 0) }, (_, at) => ({
    x: from.x + (dx * (at + 1)) / steps,
    y: from.y + (dy * (at + 1)) / steps,
  }));
}

/** agent -> neighbour -> 1 if the agent sends to it, -1 if it receives from it, or 0 for a refused refund. */
function neighboursOf(edges) {
  const neighbours = new Map();
  for (const { from, to, kind } of edges) {
    for (const [agent, other, way] of [[from, to, 1], [to, from, -1]]) {
      if (!neighbours.has(agent)) neighbours.set(agent, new Map());
      const known = neighbours.get(agent);
      known.set(other, known.get(other) || (kind === "refused" ? 0 : way));
    }
  }
  return neighbours;
}

function groupsOf(neighbours) {
  const [groups, met] = [[], new Set()];
  for (const first of neighbours.keys()) {
    if (met.has(first)) continue;
    const group = new Set([first]);
    for (const agent of group) {
      met.add(agent);
      for (const other of neighbours.get(agent).keys()) group.add(other);
    }
    groups.push([...group]);
  }
  return groups;
}
