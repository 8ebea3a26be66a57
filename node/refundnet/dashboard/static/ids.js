// Ids: their short forms, and the links that explain them.

import { html } from "./dom.js";
import { nameOf, nameTag } from "./names.js";
import { capital } from "./words.js";

const AGENT = /(did:key:z[1-9A-HJ-NP-Za-km-z]{47})/;
// Facts that an agent typed, or in which the whole id matters.
const VERBATIM = /reference|terms|note|address|reason|metadata|answer|action|pay to|key/;
const ID = /^(did:\S*|[0-9a-f]{64}(-\d+)?)$/i;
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

/** With no `text`, an agent that has a name is shown by that, its sponsor and its short id. */
export function idLink(id, text) {
  const [named, attributes] = [text === undefined && nameOf(id), { href: idHref(id), title: id }];
  if (!named) return html("a.id", attributes, text ?? short(id));
  return html("a.named", attributes, html("bdi", named.name), " ", nameTag(named));
}

/** Null is the payer of a one-sided trade. */
export const agentLink = (id) => (id ? idLink(id) : "a payer with no key");

export function agentList(ids, count = ids.length, most = 4) {
  const links = ids.slice(0, most).map(agentLink);
  if (count > links.length) links.push(`${count - links.length} more`);
  return links.map((link, at) => [at === 0 ? "" : at === links.length - 1 ? " and " : ", ", link]);
}

/** Text in which each agent is a link. It reads exactly as it did unless `shorten` is asked for. */
export function withLinks(text, shorten = false) {
  return text.split(AGENT).map((part, at) => (at % 2 ? idLink(part, shorten ? undefined : part) : part));
}

/** A fact has room for the whole id of an agent that has no name. */
export function factValue({ label, value }) {
  if (VERBATIM.test(label)) return withLinks(value);
  const parts = value.replaceAll(" -> ", " → ").split(AGENT);
  return parts.map((part, at) => (at % 2 ? idLink(part, nameOf(part) ? undefined : part) : part));
}

export function relatedRow({ role, id, summary, relation }) {
  const words = summary && html("p.quiet", withLinks(summary.replaceAll(" -> ", " → "), true));
  const title = html("span", capital(role), relation && ` (${relation})`);
  return [html("div.line", title, html("span.end", idLink(id))), words];
}

/** Where a search leads: to an id's own page, or else to the names and references that fit. */
export function searchHref(typed) {
  const id = completeId(typed);
  return ID.test(id) ? idHref(id) : `#/search?${new URLSearchParams({ q: typed.trim() })}`;
}

/** The id that somebody means, given what they pasted, or a short form that fits only one. */
function completeId(typed) {
  const text = typed.replace(/^[\s"'`<(]+|[\s"'`>),.;]+$/g, "");
  const fits = [...shown].filter((id) => shortForm(id) === text);
  return fits.length === 1 ? fits[0] : text.replace(/^0x(?=[0-9a-f]{64})/i, "");
}
