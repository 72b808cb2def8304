// Numbers, times and names, as people read them.

export const ABSENT = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export const count = (number) => whole.format(number);

/** @param {number} number */
export const compact = (number) => short.format(Math.round(number * 10) / 10);

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} number */
export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  const scaled = number / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return ABSENT;
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  if (minutes) return `${minutes}m ${Math.floor(seconds % 60)}s`;
  return seconds < 1 ? `${Math.floor(seconds * 1000)}ms` : `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
}

/**
 * In the reader's time zone, with the date unless it is today.
 * @param {string} timestamp
 */
export function time(timestamp) {
  const moment = new Date(timestamp);
  const clock = moment.toLocaleTimeString([], { hourCycle: "h23" });
  return moment.toDateString() === new Date().toDateString() ? clock : `${moment.toLocaleDateString()} ${clock}`;
}

/**
 * In the reader's time zone, in the form that `readTime` takes.
 * @param {number} milliseconds
 */
export function fullTime(milliseconds) {
  const local = new Date(milliseconds - new Date(milliseconds).getTimezoneOffset() * 60_000);
  return local
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z$/, "");
}

/** @param {string} text */
export function readTime(text) {
  const [, day, clock = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d.*))?$/.exec(text.trim()) ?? [];
  const milliseconds = Date.parse(`${day}T${clock}`);
  // The browser would take 30 February for a day in March.
  if (day && milliseconds >= 0 && new Date(day).toISOString().startsWith(day)) return milliseconds;
  throw new Error(`“${text}” is not a time such as 2026-03-04 02:10.`);
}

/** @param {string} identifier */
export const words = (identifier) => identifier.replaceAll("_", " ");

/** @type {(id: number, name: string | null) => string} */
export const channelName = (id, name) => name ?? `Channel ${id}`;
