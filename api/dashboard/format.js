// Formats numbers, times and names for display.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = [["days", 86400], ["h", 3600], ["min", 60]];

export const SPAN_NAMES = { "15m": "15 minutes", "1h": "hour", "24h": "24 hours", "7d": "7 days" };

export const number = (value) => whole.format(value);
export const compact = (value) => short.format(value);
export const megabytes = (bytes) => `${number(bytes / 1e6)} MB`;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const poolName = (pool) => `${pool.protocol} ${pool.kind}s`;
export const poolKey = (pool) => [pool.protocol, pool.kind, pool.security, pool.insecure].join("/");

/** Capitalise a message from the node, which starts in lower case to follow "error: ". */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds) {
  if (seconds > 365 * 86400) return "over a year";
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${number(Math.max(seconds / length, 1))} ${unit}`;
}

export const ago = (seconds) => (seconds < 5 ? "just now" : `${duration(seconds)} ago`);

export function rate(perSecond) {
  const [unit, length] = [["s", 1], ["min", 60], ["h", 3600]].find(([, n]) => perSecond * n >= 10) ?? ["day", 86400];
  return `${number(Math.max(perSecond * length, 1))}/${unit}`;
}

export function clock(at, { day = false, seconds = false } = {}) {
  return new Date(at * 1000).toLocaleString("en-GB", {
    ...(day && { day: "numeric", month: "short" }),
    hour: "2-digit",
    minute: "2-digit",
    ...(seconds && { second: "2-digit" }),
  });
}

export const timestamp = (text) => Date.parse(text) / 1000;
