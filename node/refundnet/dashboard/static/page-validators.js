// The validators, and the block DAG as it commits.

import { get } from "./api.js";
import { drawDag, roundsThatFit } from "./dag.js";
import { html } from "./dom.js";
import { agentLink, idLink } from "./ids.js";
import { badge, columns, empty, facts, line, panel, rows } from "./parts.js";
import { count, number } from "./words.js";

const MOST_COMMITS = 24;
const MOST_EQUIVOCATIONS = 20;

// Most commits make no event.
export const followsCommits = true;

export async function load({ status, network, kept }) {
  const known = kept.commits ?? [];
  const oldest = Math.max(status.height - Math.min(roundsThatFit(), MOST_COMMITS), status.pruned_height);
  const after = Math.max(oldest, known.at(-1)?.height ?? 0);
  const [fresh, equivocations] = await Promise.all([
    get("v1/commits", { after, limit: MOST_COMMITS }).catch((problem) => {
      // A node that started from a snapshot has no blocks from before it.
      if (problem.status !== 410) throw problem;
      return { items: [{ height: status.height }] };
    }),
    get("v1/equivocations", { limit: MOST_EQUIVOCATIONS }),
  ]);
  kept.commits = [...known.filter(({ height }) => height > oldest), ...fresh.items];
  return {
    commits: kept.commits.filter(({ dag }) => dag === network.dag),
    equivocations: equivocations.items,
  };
}

export function draw({ commits, equivocations }, { status, network }) {
  const { validators } = network;
  const validatorRow = ({ index, name, key, address }) => [
    line(
      [html("strong", name), index === status.validator && " (this node)"],
      status.reachable.includes(index) ? badge("good", "Reachable") : badge("refused", "Not reachable"),
    ),
    html(
      "div.quiet",
      line(
        [agentLink(key), address && ` · ${address.split("/p2p/")[0]}`],
        `committed to round ${number(status.frontier[index] ?? 0)}`,
      ),
    ),
  ];
  const equivocationRow = ({ dag, author, round }) => {
    const name = dag === network.dag ? validators[author].name : `Validator ${author} of an earlier set`;
    return `${name} signed two blocks for round ${number(round)}.`;
  };
  const node = [
    ["Role", status.validator === null ? "Follows the validators" : "Validator"],
    ["Height", status.height ? idLink(String(status.height), number(status.height)) : "0"],
    ["Certified to", number(status.certified_height)],
    ["Epoch", number(status.epoch)],
    ["Pending", count(status.pending_count, "operation")],
    ["Peers", number(status.peer_count)],
    ["Version", status.version],
    ["Network", html("span.full-id", status.network)],
  ];
  return [
    html("h1", `${status.reachable.length} of ${count(status.validator_count, "validator")} reachable`),
    html("p.under-title", `It takes ${status.needed} to commit. Reachable means from this node.`),
    panel(
      "Block DAG",
      "Committed blocks, newest on the right",
      commits.length ? drawDag(commits, validators) : empty("This node has no committed block to show yet."),
    ),
    columns(
      [
        panel("Validators", null, rows(validators, validatorRow)),
        panel(
          "Equivocations",
          null,
          rows(
            equivocations,
            equivocationRow,
            "This node has seen no validator sign two blocks for one round.",
          ),
        ),
      ],
      panel("This node", null, facts(node)),
    ),
  ];
}
