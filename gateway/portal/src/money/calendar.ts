/** Billing's days and months are in UTC. A month is written `2027-01`, and a day `2027-01-31`. */

export const DAY_MS = 86_400_000;

export const isMonth = (text: string) => /^2\d{3}-(0[1-9]|1[0-2])$/.test(text);
export const thisMonth = () => new Date().toISOString().slice(0, 7);
export const startOfToday = () => Math.floor(Date.now() / DAY_MS) * DAY_MS;

export function addMonths(month: string, count: number): string {
  const date = new Date(month);
  date.setUTCMonth(date.getUTCMonth() + count);
  return date.toISOString().slice(0, 7);
}

/** Newest first. */
export const monthsUpTo = (last: string, length: number) => Array.from({ length }, (_, ago) => addMonths(last, -ago));

/** As the API's `from` and `to`. */
export const span = (from: string | number, to: string | number) => ({
  from: new Date(from).toISOString(),
  to: new Date(to).toISOString(),
});

export function daysBetween(from: string, to: string): string[] {
  const length = (Date.parse(to) - Date.parse(from)) / DAY_MS;
  return Array.from({ length }, (_, index) => new Date(Date.parse(from) + index * DAY_MS).toISOString().slice(0, 10));
}

const formatter = (options: Intl.DateTimeFormatOptions) => (date: string) =>
  new Date(date).toLocaleDateString("en-US", { ...options, timeZone: "UTC" });

export const formatMonth = formatter({ month: "long", year: "numeric" });
export const formatShortMonth = formatter({ month: "short", year: "numeric" });
export const formatDay = formatter({ month: "short", day: "numeric" });
