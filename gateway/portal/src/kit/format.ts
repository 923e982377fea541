import Big from "big.js";

const LOCALE = "en-US";
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** Intl formats a decimal string exactly, without a float. */
const decimal = (value: string | number) => value as Intl.StringNumericLiteral;

/** Amounts under 1 keep further digits, so that they do not read as nothing. `exact` keeps all, as a price needs. */
export function formatMoney(amount: string, currency: string, { exact = false } = {}): string {
  const size = new Big(amount).abs();
  const leadingZeros = -size.e - 1;
  const digits = exact ? 12 : size.gt(0) && size.lt(1) ? Math.max(4, leadingZeros + 2) : undefined;
  const options = { style: "currency", currency, maximumFractionDigits: digits, signDisplay: "negative" } as const;
  return new Intl.NumberFormat(LOCALE, options).format(decimal(amount));
}

export function formatNumber(value: string | number, digits = 2): string {
  const small = Math.abs(Number(value)) < 1 && digits > 0;
  const options = small ? { maximumSignificantDigits: digits + 1 } : { maximumFractionDigits: digits };
  return new Intl.NumberFormat(LOCALE, options).format(decimal(value));
}

/** For a loss or a score, which can be of any magnitude. */
export function formatMetric(value: number): string {
  const rounded = Number(value.toPrecision(Number.isInteger(value) && Math.abs(value) < 1e7 ? 7 : 5));
  const size = Math.abs(rounded);
  return size !== 0 && (size < 1e-3 || size >= 1e7) ? rounded.toExponential() : String(rounded);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10), 0), BYTE_UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(2))} ${BYTE_UNITS[power]}`;
}

/** Reads "2 GiB" and "500MB". Anything else, a bare number too, is undefined. */
export function parseBytes(text: string): number | undefined {
  const [, count, prefix, binary] = /^\s*(\d+(?:\.\d+)?)\s*(?:([kmgtp])(i)?b?|b)\s*$/i.exec(text) ?? [];
  if (!count) return undefined;
  const power = prefix ? "kmgtp".indexOf(prefix.toLowerCase()) + 1 : 0;
  const bytes = Math.round(Number(count) * (binary ? 1024 : 1000) ** power);
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

export function formatDuration(seconds: number): string {
  if (seconds > 0 && seconds < 1) return `${formatNumber(seconds * 1000, 1)} ms`;
  if (seconds < 59.95) return `${formatNumber(seconds, 1)} s`;
  const whole = Math.round(seconds);
  const parts = { d: whole / 86400, h: (whole % 86400) / 3600, min: (whole % 3600) / 60, s: whole % 60 };
  const counts = Object.entries(parts).map(([unit, count]) => ({ unit, count: Math.floor(count) }));
  const first = counts.findIndex(({ count }) => count > 0);
  const shown = counts.slice(first, first + 2).filter(({ count }) => count > 0);
  return shown.map(({ unit, count }) => `${count} ${unit}`).join(" ");
}

type Moment = string | number | Date;

export const formatTime = (time: Moment) =>
  new Date(time).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short" });

/** In UTC, as billing's days are. */
export const formatDate = (time: Moment) =>
  new Date(time).toLocaleDateString(LOCALE, { dateStyle: "medium", timeZone: "UTC" });

/** "5 minutes ago" or "in 3 days"; beyond a month, the date. */
export function formatRelative(time: Moment): string {
  const seconds = (new Date(time).getTime() - Date.now()) / 1000;
  if (Math.abs(seconds) > 31 * 86400) return formatDate(time);
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ] as const;
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  return unit && length ? new Intl.RelativeTimeFormat(LOCALE).format(Math.round(seconds / length), unit) : "just now";
}

/** "past_due" becomes "Past due". */
export const formatWord = (word: string) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");
