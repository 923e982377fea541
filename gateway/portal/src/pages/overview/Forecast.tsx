import type { Client } from "anser";
import Big from "big.js";

import { messageOf, Stat, useLoad, useMoney } from "@/kit";
import { addMonths, DAY_MS, span, startOfToday, thisMonth } from "@/money";

import { type Account, effectiveCap } from "../billing/account";

const FEWEST_DAYS = 3;
const MOST_DAYS = 7;
/** Usage this far back shows that idle days since were idle, and not before the tenant began. */
const HISTORY_DAYS = 60;

/** The mean charge of the last whole days, with fees. The first day of use is only part of one, and does not count. */
async function loadPace({ api }: Client, today: number, signal: AbortSignal) {
  async function usage(days: number, group_by?: string) {
    const query = { ...span(today - days * DAY_MS, today), group_by };
    return (await api.GET("/api/v1/usage", { params: { query }, signal })).data;
  }
  const { items } = await usage(HISTORY_DAYS, "day");
  const first = Math.min(today, ...items.map(({ day }) => (day ? Date.parse(day) : today)));
  const days = Math.min((today - first) / DAY_MS - 1, MOST_DAYS);
  return days < FEWEST_DAYS ? null : { days, daily: new Big((await usage(days)).total).div(days).toFixed() };
}

export function Forecast({ account }: { account: Account }) {
  const money = useMoney();
  const today = startOfToday();
  const { data: pace, error } = useLoad(["pace", today], (client, signal) => loadPace(client, today, signal));
  const label = "Forecast for the month";
  if (!pace) {
    const waiting = pace === null ? `It needs ${FEWEST_DAYS} whole days of usage` : <span aria-busy>Loading</span>;
    return <Stat label={label} value="—" hint={error ? messageOf(error) : waiting} />;
  }
  const daysLeft = (Date.parse(addMonths(thisMonth(), 1)) - Date.now()) / DAY_MS;
  const total = new Big(pace.daily).times(daysLeft).plus(account.spent);
  const cap = effectiveCap(account);
  const method = `At the average of the last ${pace.days} days, ${money(pace.daily)} a day`;
  const hint = cap && total.gt(cap) ? `${method}. The cap would be reached first.` : method;
  return <Stat label={label} value={money(total.toFixed())} hint={hint} />;
}
