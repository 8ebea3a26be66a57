// Reads from the node that served the page. The browser adds the token, once it has asked for it.

const TIMEOUT_MS = 30_000;
// Without any user name and password that the page's own address has, which `fetch` refuses.
export const BASE = location.origin + location.pathname;

/** The node's refusal. `status` is 0 if it did not answer. */
export class Problem extends Error {
  constructor(status, detail, retryAfterMs = 0) {
    super(detail);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }

  /** Whether it is about what was asked for, and not about the node. */
  get isAboutRequest() {
    return [400, 404, 410].includes(this.status);
  }
}

async function request(path, query, signal, read) {
  const url = new URL(path, BASE);
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined) url.searchParams.set(name, value);
  }
  let response;
  try {
    response = await fetch(url, { signal, cache: "no-store" });
    if (response.ok) return await read(response);
  } catch {
    throw new Problem(0, "the node does not answer");
  }
  const problem = await response.json().catch(() => ({}));
  const retryAfterMs = 1000 * (Number(response.headers.get("retry-after")) || 0);
  throw new Problem(response.status, problem.detail ?? `the node answered ${response.status}`, retryAfterMs);
}

export function get(path, query = {}) {
  return request(path, query, AbortSignal.timeout(TIMEOUT_MS), (response) => response.json());
}

/** Calls `heard` with how many events came, first with 0 as the stream opens. Resolves when it ends. */
export function listen(signal, heard) {
  return request("v1/events", {}, signal, async (response) => {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    heard(0);
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop();
      const events = lines.filter((line) => line.startsWith("data:")).length;
      if (events) heard(events);
    }
  });
}

/** A read whose refusal, or whose wait for an index, is shown in its own panel. It then gives `{problem}`. */
export function attempt(reading) {
  return reading.catch((problem) => {
    if (problem.isAboutRequest || problem.status === 503) return { problem };
    throw problem;
  });
}
