// Decides when to read. The event stream says that something changed, and the page then reads what it shows.
// So nothing is lost while the stream is closed, and a busy node can be spared it altogether.

import { get, listen, Problem } from "./api.js";

const SHORTEST_GAP_MS = 1000;
const LONGEST_GAP_MS = 15_000;
const REST_PER_WORK = 5;
// Empty commits and lost peers make no event, and nor does a refund that ages out.
const STATUS_EVERY_MS = 3000;
const READ_EVERY_MS = 30_000;
// A node renders every event for every stream. Above this rate the page samples instead.
const BUSY_EVENTS_PER_S = 50;
const BUSY_GAP_MS = 5000;

export class Live {
  #read;
  #report;
  #stream = null;
  #changed = true;
  #hurried = false;
  #busyUntil = 0;
  #readAt = 0;
  #failures = 0;
  #last = null;
  #wake = () => {};

  /** `read(status, changed)` gives true if it must be called again. `report(state, problem)` follows it. */
  constructor(read, report) {
    this.#read = read;
    this.#report = report;
    document.addEventListener("visibilitychange", () => (document.hidden ? this.#close() : this.hurry()));
    addEventListener("online", () => this.hurry());
  }

  /** Reads at once, for a person who is waiting. */
  hurry() {
    this.#changed = this.#hurried = true;
    this.#wake();
  }

  async run() {
    for (;;) {
      this.#hurried = false;
      const gapMs = document.hidden ? Infinity : await this.#turn();
      await this.#until(gapMs, () => this.#hurried);
      await this.#until(STATUS_EVERY_MS - gapMs, () => this.#changed);
    }
  }

  /** Gives how long to leave the node alone. */
  async #turn() {
    const began = performance.now();
    try {
      const status = await get("v1/status");
      const grew = this.#measure(status);
      const busy = performance.now() < this.#busyUntil;
      const changed = this.#changed || (grew && !this.#stream) || began - this.#readAt > READ_EVERY_MS;
      this.#changed = false;
      if (changed) this.#readAt = began;
      if (busy) this.#close();
      else if (!this.#stream && !document.hidden) this.#open();
      if (await this.#read(status, changed)) this.#changed = true;
      this.#failures = 0;
      this.#report(status.ready ? (busy ? "busy" : "live") : "unready");
      const restMs = Math.min(REST_PER_WORK * (performance.now() - began), LONGEST_GAP_MS);
      return Math.max(restMs, busy ? BUSY_GAP_MS : SHORTEST_GAP_MS);
    } catch (error) {
      if (!(error instanceof Problem)) reportError(error);
      this.#close();
      this.#changed = true;
      this.#report({ 0: "disconnected", 401: "locked" }[error.status] ?? "refused", error);
      // Each try with a wrong token would make the browser ask again.
      if (error.status === 401) return Infinity;
      const backOffMs = Math.min(SHORTEST_GAP_MS * 2 ** this.#failures++, LONGEST_GAP_MS);
      return Math.max(backOffMs, error.retryAfterMs ?? 0);
    }
  }

  /** Notes how fast the log grows, and gives whether it did. */
  #measure({ entry_count: entries }) {
    const [last, at] = [this.#last, performance.now()];
    this.#last = { entries, at };
    if (!last) return true;
    const seconds = Math.max(1, (at - last.at) / 1000);
    if (entries - last.entries > BUSY_EVENTS_PER_S * seconds) this.#busyUntil = at + BUSY_GAP_MS;
    return entries !== last.entries;
  }

  #open() {
    const stream = (this.#stream = new AbortController());
    let [count, since] = [0, performance.now()];
    const heard = (events) => {
      const now = performance.now();
      if (now - since > 1000) [count, since] = [0, now];
      count += events;
      if (count > 2 * BUSY_EVENTS_PER_S) {
        this.#busyUntil = now + BUSY_GAP_MS;
        this.#close();
      }
      this.#changed = true;
      this.#wake();
    };
    let retryAfterMs = 0;
    listen(stream.signal, heard)
      .catch((problem) => (retryAfterMs = problem.retryAfterMs))
      .then(() => {
        if (this.#stream !== stream) return;
        // The next turn finds out why it ended. A node that has no stream to spare is sampled.
        if (retryAfterMs) this.#busyUntil = performance.now() + retryAfterMs;
        this.#stream = null;
        this.#changed = true;
        this.#wake();
      });
  }

  #close() {
    this.#stream?.abort();
    this.#stream = null;
  }

  #until(timeoutMs, holds) {
    if (holds() || timeoutMs <= 0) return Promise.resolve();
    return new Promise((resolve) => {
      const timer = timeoutMs < Infinity && setTimeout(resolve, timeoutMs);
      this.#wake = () => {
        if (!holds()) return;
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
