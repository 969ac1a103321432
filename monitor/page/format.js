// Numbers and times in words.

const UNKNOWN = "–";
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
/** @type {[string, number][]} */
const UNITS = [["d", 86400], ["h", 3600], ["m", 60]];

/** @type {(value: number | null) => string} */
export const count = (value) => value?.toLocaleString("en") ?? UNKNOWN;

/** @type {(perSecond: number) => string} */
export const rate = (perSecond) => `${compact.format(perSecond >= 10 ? Math.round(perSecond) : perSecond)}/s`;

/** @param {number | null} size */
export function bytes(size) {
  if (size === null) return UNKNOWN;
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${(size / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function span(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.floor(Math.max(0, seconds) / length)}${unit}`;
}

/**
 * `now` is the server's, as the browser's clock can be off.
 * @type {(time: string, now: string) => number}
 */
export const age = (time, now) => (Date.parse(now) - Date.parse(time)) / 1000;

/** @type {(time: string | null, now: string) => string} */
export const ago = (time, now) => (time ? `${span(age(time, now))} ago` : UNKNOWN);

/** @type {(time: string | null) => string} */
export const utc = (time) => time?.slice(0, 19).replace("T", " ") ?? UNKNOWN;

/**
 * `NeverMatched` becomes `Never matched`.
 * @type {(reason: string) => string}
 */
export const words = (reason) => reason.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
