// Ids: their short forms, and the links that explain them.

import { html } from "./dom.js";

const AGENT = /(did:key:z[1-9A-HJ-NP-Za-km-z]{47})/;
const MOST_REMEMBERED = 5000;
// Ids that have been shown, so that a search for the short form finds them.
const shown = new Set();

export const idHref = (id) => `#/id/${encodeURIComponent(id).replaceAll("%3A", ":")}`;

/** Every agent's id starts alike, so it is known by its end. */
function shortForm(id) {
  if (id.startsWith("did:")) return id.slice(-6);
  return id.length < 64 ? id : id.slice(0, 8) + id.slice(64);
}

export function short(id) {
  if (shown.size >= MOST_REMEMBERED) shown.clear();
  shown.add(id);
  return shortForm(id);
}

export function idLink(id, text = short(id)) {
  return html("a.id", { href: idHref(id), title: id }, text);
}

/** Null is the payer of a one-sided trade. */
export const agentLink = (id) => (id ? idLink(id) : "a payer with no key");

export function agentList(ids, count = ids.length, most = 8) {
  const links = ids.slice(0, most).map(agentLink);
  if (count > links.length) links.push(`${count - links.length} more`);
  return links.map((link, at) => [at === 0 ? "" : at === links.length - 1 ? " and " : ", ", link]);
}

/** Text in which each agent is a link. It reads exactly as it did unless `shorten` is asked for. */
export function withLinks(text, shorten = false) {
  return text.split(AGENT).map((part, at) => (at % 2 ? idLink(part, shorten ? short(part) : part) : part));
}

/** The id that somebody means, given what they pasted, or a short form that fits only one. */
export function completeId(typed) {
  const text = typed.replace(/^[\s"'`<(]+|[\s"'`>),.;]+$/g, "");
  if (/^\d{1,3}(,\d{3})+$/.test(text)) return text.replaceAll(",", "");
  const fits = [...shown].filter((id) => shortForm(id) === text);
  return fits.length === 1 ? fits[0] : text.replace(/^0x(?=[0-9a-f]{64})/i, "");
}
