// The node's survey of subgraphs and loops. On a large ledger it takes a while, and no page waits for it.

import { get } from "./api.js";

const PATIENCE_MS = 500;
let latest = null;
let asking = null;

/** `survey` is null until the first has come. `unfinished` if a newer one is to be had. */
export async function readSurvey() {
  // One that an earlier read gave up waiting for may have missed what happened since.
  const isLate = asking !== null;
  asking ??= get("dashboard/survey");
  const waited = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS, null));
  const answer = await Promise.race([asking, waited]).catch((problem) => {
    asking = null;
    throw problem;
  });
  if (answer) [latest, asking] = [answer, null];
  return { survey: latest, unfinished: !answer || answer.stale || isLate };
}
