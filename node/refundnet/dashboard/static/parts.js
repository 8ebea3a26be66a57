// The pieces that pages are made of.

import { BASE } from "./api.js";
import { html, svg } from "./dom.js";
import { idHref, short } from "./ids.js";
import { percent, sentence } from "./words.js";

export function panel(title, aside, ...content) {
  const head = html("div.head", html("h2", title), aside && html("p.quiet", aside));
  return html("section.panel", { "aria-label": title }, head, content);
}

export const columns = (wide, narrow) => html("div.columns", html("div", wide), html("div", narrow));
export const empty = (...words) => html("p.empty", words);
/** `tone` is good, held, refused or plain. Each has a sign of its own as well as a colour. */
export const badge = (tone, words) => html(`span.badge.${tone}`, words);
/** What somebody typed, set apart so that it cannot pass for the node's own words. */
export const quoted = (text) => text && html("blockquote", { dir: "auto" }, text);

export function rows(items, row, whenEmpty) {
  return items.length ? html("ul.rows", items.map((item) => html("li", row(item)))) : empty(whenEmpty);
}

export const line = (left, right) => html("div.line", html("span", left), html("span.end", right));

export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return given.length > 0 &&
    html("dl", given.map(([label, value]) => html("div", html("dt", label), html("dd", value))));
}

export function meter(volume, bound, tone = "plain") {
  const used = percent(volume, bound);
  return svg(
    `svg.meter.${tone}`,
    { role: "meter", "aria-label": "Use of the bound", "aria-valuenow": Math.min(used, 100) },
    svg("rect", { width: `${Math.min(used, 100)}%`, height: "100%" }),
  );
}

/** A link to this page with one setting changed, or taken away by null. */
export function hrefWith(view, name, value) {
  const query = new URLSearchParams(view.query);
  if (value === null) query.delete(name);
  else query.set(name, value);
  return `#/${view.path}${query.size ? "?" : ""}${query}`;
}

/** Links through a list whose cursor is the setting `name`. */
export function pager(view, name, page, more = "Next page") {
  const first = view.query.has(name) && html("a", { href: hrefWith(view, name, null) }, "← First page");
  const next = page.next !== null && html("a", { href: hrefWith(view, name, page.next) }, `${more} →`);
  return (first || next) && html("p.pager", first, next);
}

/** `result` is from `attempt`. */
export const orProblem = (result, draw) =>
  result.problem ? html("p.problem", sentence(result.problem.message)) : draw();

export const referenceLink = (id, reference) =>
  html("a", { href: idHref(id) }, html("bdi.reference", reference || short(id)));

/** A command to copy, for the node that served the page. `words` must be quoted for a shell already. */
export function command(words, last) {
  const node = BASE.replace(/\/$/, "").replaceAll("'", "%27");
  return html("code.command", [words, `--node '${node}'`, last].filter(Boolean).join(" "));
}

/** Sending it puts its fields in the page's address, which is where a page reads them. */
export const queryForm = (action, ...fields) => html("form.query", fields, html("button", action));

export function field({ query }, name, label, attributes = {}) {
  return html(
    "label",
    label,
    html("input", { name, value: query.get(name), autocomplete: "off", ...attributes }),
  );
}
