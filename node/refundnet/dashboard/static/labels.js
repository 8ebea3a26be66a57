// Finds each name and each edge's label a place where it hides no agent and no other text.

const HEIGHT = 15;
const GAP = 3;
const SHARES = [0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74];
const SAMPLES = 32;
// A panel's padding leaves this much beside a drawing.
const MARGIN = 8;
const ruler = new OffscreenCanvas(0, 0).getContext("2d");

export function textWidth(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

/** A box is its centre, with half its width and half its height. */
export const box = ({ x, y }, width, height) => ({ x, y, dx: width / 2, dy: height / 2 });
const overlap = (a, b) => Math.abs(a.x - b.x) < a.dx + b.dx && Math.abs(a.y - b.y) < a.dy + b.dy;

/** A drawing's free room. An arrow's `at(share)` is a point on it. */
export class Room {
  #taken;
  #lines;
  #width;

  constructor(width, obstacles, arrows) {
    this.#width = width;
    this.#taken = [...obstacles];
    this.#lines = arrows.flatMap((arrow) =>
      Array.from({ length: SAMPLES }, (_, step) => box(arrow.at((step + 0.5) / SAMPLES), 4, 4))
    );
  }

  /**
   * Takes the box that hides least, and then crosses the fewest arrows, and then comes first.
   * If all of them hide something, it takes none unless one `isNeeded`.
   */
  take(boxes, isNeeded) {
    let best = { cost: Infinity };
    boxes.forEach((place, rank) => {
      const isOutside = place.x < place.dx - MARGIN || place.x > this.#width - place.dx + MARGIN;
      const hidden = this.#taken.filter((other) => overlap(place, other)).length + isOutside;
      const cost = 1000 * hidden + 8 * this.#lines.filter((point) => overlap(place, point)).length + rank;
      if (cost < best.cost) best = { place, cost, hidden };
    });
    if (best.hidden && !isNeeded) return null;
    this.#taken.push(best.place);
    return best.place;
  }
}

/** On either side of the arrow, from its middle outwards. A notable label may stand further off. */
export function placesBeside(arrow) {
  const length = textWidth(arrow.words, arrow.notable ? "bold 12px" : "12px") + 4;
  const gaps = arrow.notable ? [GAP + 3, GAP + 18, GAP + 34] : [GAP];
  return gaps.flatMap((gap) =>
    SHARES.flatMap((share) => {
      const [point, ahead] = [arrow.at(share), arrow.at(share + 0.01)];
      const step = Math.hypot(ahead.x - point.x, ahead.y - point.y);
      const across = { x: (ahead.y - point.y) / step, y: (point.x - ahead.x) / step };
      const away = gap + (Math.abs(across.x) * length + Math.abs(across.y) * HEIGHT) / 2;
      return (across.y > 0 ? [-away, away] : [away, -away]).map((by) =>
        box({ x: point.x + across.x * by, y: point.y + across.y * by }, length, HEIGHT)
      );
    })
  );
}
