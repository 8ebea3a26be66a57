// Any id, in the node's own words. A case and an agent have pages of their own, and a loop gets a picture.

import * as oneAgent from "./agent.js";
import { get, Problem } from "./api.js";
import * as oneCase from "./case.js";
import { html } from "./dom.js";
import { toneOf } from "./entries.js";
import { factValue, idHref, relatedRow, short, withLinks } from "./ids.js";
import { badge, columns, facts, panel, rows } from "./parts.js";
import { drawLoop } from "./refunds.js";
import { capital, codeInWords, count, number } from "./words.js";

const MOST_RELATED = 100;
const OWN_PAGES = { case: oneCase, agent: oneAgent };

export async function load(view) {
  // Anything else could name another route.
  if (!/^[\w:-]+$/.test(view.id)) throw new Problem(400, `"${view.id.slice(0, 80)}" is not an id`);
  const explanation = await get(`v1/explain/${view.id}`);
  return { explanation, ...(await OWN_PAGES[explanation.kind]?.load(explanation, view)) };
}

export function draw(data, view) {
  const { explanation } = data;
  const { id, kind, related, data: thing } = explanation;
  if (kind in OWN_PAGES) return OWN_PAGES[kind].draw(explanation, data, view);
  const verdict = kind === "receipt" && thing.verdict;
  const isHalted = verdict === "SUBGRAPH_HALTED" || thing.outcome?.state === "held";
  const summary = verdict ? explanation.summary.replace(`${verdict}: `, "") : explanation.summary;
  const causes = related.filter(({ role }) => role === "cause");
  const isLoop = verdict && thing.detail.path_edge_count > 0;
  const pairs = explanation.facts.map((fact) => [capital(fact.label), factValue(fact)]);
  const more = related.length > MOST_RELATED && `The first ${MOST_RELATED} of ${number(related.length)}`;
  return [
    html(
      "div.title",
      html("h1", `${capital(kind)} ${short(id)}`),
      verdict && badge(toneOf(thing), codeInWords(verdict)),
      thing.flagged && badge("refused", "Flagged"),
    ),
    short(id) !== id && html("p.full-id", id),
    html(
      `section.panel.${isHalted ? "halt" : ""}`,
      { "aria-label": "In short" },
      html(
        "p.lead",
        withLinks(summary, true),
        thing.accepted && isLoop &&
          ` It closed a loop, and took ${thing.detail.loop_charge} ${thing.asset} of its sender's loop allowance.`,
      ),
      isHalted && html("a.button", { href: idHref(thing.detail.case) }, "See why"),
    ),
    columns(
      [
        isLoop &&
        panel("The loop", count(thing.detail.path_edge_count + 1, "agent"), drawLoop(view, thing, causes)),
        pairs.length > 0 && panel("Facts", null, facts(pairs)),
      ],
      related.length > 0 && panel("Related", more, rows(related.slice(0, MOST_RELATED), relatedRow)),
    ),
  ];
}
