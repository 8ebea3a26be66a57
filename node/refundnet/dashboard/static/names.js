// The names that agents have published. Anybody can take any name, so one is never shown alone.

import { get } from "./api.js";
import { html } from "./dom.js";

const MOST_ASKED = 50;
const MOST_REMEMBERED = 5000;
const GOOD_FOR_MS = 10_000;
// The node has spelt out whatever in a name could pass for something else, quotes included.
const LABEL = /^"([^"]*)" \(/;
const known = new Map();
const wanted = new Set();

/** `{name, sponsor, tail}`, or undefined for an agent with no name. Asking has it read by `readNames`. */
export function nameOf(id) {
  if (!id.startsWith("did:")) return undefined;
  const entry = known.get(id);
  if (!entry || performance.now() - entry.at > GOOD_FOR_MS) wanted.add(id);
  return entry?.shown;
}

export function remember(record) {
  const shown = record.name && {
    name: LABEL.exec(record.label)[1],
    sponsor: record.sponsors ? `sponsor of ${record.sponsors}` : record.sponsor_name ?? "no sponsor",
    tail: record.short_id.split("...")[1],
  };
  known.set(record.agent, { shown: shown || undefined, at: performance.now() });
}

/** Reads the names that `draw` asks for, so that a page never shows an id first and its name later. */
export async function readNames(draw) {
  if (known.size > MOST_REMEMBERED) known.clear();
  wanted.clear();
  draw();
  const ids = [...wanted];
  for (let at = 0; at < ids.length; at += MOST_ASKED) {
    const query = new URLSearchParams(ids.slice(at, at + MOST_ASKED).map((id) => ["agent", id]));
    (await get(`dashboard/names?${query}`)).forEach(remember);
  }
}

/** What the agent did not choose, in a box that no name can imitate. */
export const nameTag = ({ sponsor, tail }) =>
  html("span.tag", html("bdi", sponsor), " ", html("span.id", tail));
