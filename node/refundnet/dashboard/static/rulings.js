// What each ruling would do, and the command that casts it. The page itself signs nothing.

import { attempt, get } from "./api.js";
import { rulingInWords } from "./case-words.js";
import { html } from "./dom.js";
import { agentLink, agentList } from "./ids.js";
import { badge, command, field, line, orProblem, queryForm, quoted, rows } from "./parts.js";
import { codeInWords, count } from "./words.js";

const PARTS = [
  "decision",
  "award",
  "slash",
  "bound",
  "excuse",
  "clear_flag",
  "end_escrow",
  "answer",
  "assignee",
  "replaced",
];
const MOVED = {
  released: "is released",
  dropped: "is dropped",
  awarded: "is awarded",
  deferred: "more is awarded if another case drops its held refund",
  slashed: "of the bond is slashed",
};

export const HOW_TO_VOTE = "Put your key's name for KEY, and add --reason. A vote is final, and a majority " +
  "must vote for exactly the same ruling.";

export const readRulings = (item) => get(`dashboard/cases/${item.id}/rulings`);

export function readTypedRuling(item, query) {
  const parts = Object.fromEntries(PARTS.map((name) => [name, query.get(name)]));
  return query.has("decision") ? attempt(get(`dashboard/cases/${item.id}/ruling`, parts)) : null;
}

export function rulingRows(item, choices) {
  return rows(choices, (choice) => rulingRow(item, choice), "Every ruling here needs its details typed in.");
}

function rulingRow(item, { preview, command: words }) {
  const { ruling, agreeing, majority } = preview;
  const title = html("strong", rulingInWords(ruling, item.asset));
  if (!preview.valid) {
    return [line(title, badge("refused", "A vote would be refused")), html("p", preview.directive)];
  }
  return [
    line(
      title,
      agreeing.length > 0 && badge("plain", `Has ${agreeing.length} of ${count(majority, "vote")}`),
    ),
    quoted(ruling.answer),
    html("p", effects(preview, item.asset).map((effect) => [effect, ". "])),
    command(words, "--as KEY"),
  ];
}

function effects(preview, asset) {
  const { outcome, freed, still_halted: halted, may_appeal: losers } = preview;
  const moved = Object.entries(MOVED).filter(([name]) => outcome[name] !== "0");
  const claims = Object.entries(preview.claimable).filter(([, amount]) => amount !== "0");
  return [
    ...moved.map(([name, words]) => `${outcome[name]} ${asset} ${words}`),
    !moved.length && !claims.length && "No money moves",
    outcome.excused_count > 0 && `It excuses ${count(outcome.excused_count, "earlier refund")}`,
    preview.escrow &&
    (preview.escrow === "ACTIVE"
      ? "The escrow goes on"
      : `The escrow is then ${preview.escrow.toLowerCase()}`),
    ...claims.map(([party, amount]) => [agentLink(party), ` can then claim ${amount} ${asset}`]),
    freed.length > 0 && ["It frees ", agentList(freed, freed.length, 3)],
    halted.length > 0 && ["Another case still halts ", agentList(halted, halted.length, 3)],
    losers.length > 0 &&
    [losers.length > 1 ? `${losers.length} parties` : agentLink(losers[0]), " could appeal first"],
  ].filter(Boolean);
}

/** Only the fields that this case can use. */
export function rulingForm(item, trade, typed, view) {
  const has = (decision) => item.decisions.includes(decision);
  const text = (name, label, more) => field(view, name, label, more);
  const select = (name, label, values) =>
    html(
      "label",
      label,
      html(
        "select",
        { name },
        values.map((value) =>
          html("option", { selected: value === view.query.get(name) && "selected" }, value)
        ),
      ),
    );
  const amount = { inputmode: "decimal", placeholder: "0" };
  const isEscrow = trade.kind === "escrow";
  return [
    queryForm(
      "Preview",
      select("decision", "Another ruling", item.decisions),
      has("award") && text("award", `Award, in ${item.asset}`, amount),
      has("release") && text("bound", "New bound, with release", amount),
      item.reviewed_count > 0 && text("excuse", "Entries to excuse", { placeholder: "12, 15" }),
      isEscrow &&
        [text("slash", "Slash", amount), select("end_escrow", "End the escrow", ["", "finalize", "cancel"])],
      item.appealed && select("clear_flag", "Clear the flag", ["", "yes"]),
      has("answer") && text("answer", "Answer"),
      has("reassign") && ["assignee", "replaced"].map((name) => text(name, `${codeInWords(name)}'s id`)),
    ),
    typed && html("div.typed", orProblem(typed, () => rulingRow(item, typed))),
  ];
}
