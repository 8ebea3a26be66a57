// Numbers, amounts and times, in words. An amount can pass 2^53, so none is ever a float.

const TIME_UNITS = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000]];
// More decimals than any asset has.
const SCALE = 40;
const FOREVER_MS = 2 ** 51;

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text).replace(/\.?$/, ".");
/** `REFUND_APPROVED` as "Refund approved". */
export const codeInWords = (code) => capital(code.toLowerCase().replaceAll("_", " "));

/** A decimal string as an integer, on one scale for every asset. */
export function exact(amount) {
  const [whole, fraction = ""] = amount.split(".");
  return BigInt(whole + fraction.padEnd(SCALE, "0"));
}

/** Rounded down to a tenth, so that 100 means full. */
export const percent = (part, whole) => Number((exact(part) * 1000n) / exact(whole)) / 10;

/** Its two largest units, rounded down, such as "2d 23h". */
function duration(ms) {
  const parts = [];
  let left = Math.max(ms, 0);
  for (const [unit, length] of TIME_UNITS) {
    if (left >= length || parts.length) parts.push(`${Math.floor(left / length)}${unit}`);
    left %= length;
  }
  return parts.slice(0, 2).join(" ") || "0s";
}

export const ago = (clockMs, status) => `${duration(status.clock_ms - clockMs)} ago`;

export function timeLeft(clockMs, status) {
  return clockMs >= FOREVER_MS ? "an unlimited time" : duration(clockMs - status.clock_ms);
}

/** A calendar time, to the minute. An entry of protocol version 1 may have none. */
export const dateInWords = (
  ms,
) => (ms ? `${new Date(ms).toISOString().slice(0, 16).replace("T", " ")} UTC` : "");
