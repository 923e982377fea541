import type { Schemas } from "anser";
import Big from "big.js";

import { QueryState, type Series, StackedBarChart, useGet, useMoney } from "@/kit";
import { addMonths, daysBetween, formatDay, span } from "@/money";

import { dailyGroups, type Grouping } from "./groupings";

/** As many as the chart has colours. */
const MOST_SERIES = 8;

type Lines = Schemas["UsageLine"][];

const costOf = (lines: Lines) => lines.reduce((sum, line) => sum.plus(line.amount), new Big(0));

/** The dearest groups first, and the rest as one. What is free is left out. */
function seriesOf(lines: Lines, days: string[], { nameOf }: Grouping): Series[] {
  const groups = [...Map.groupBy(lines, nameOf)]
    .map(([label, own]) => ({ label, own, cost: costOf(own) }))
    .filter(({ cost }) => cost.gt(0))
    .sort((a, b) => b.cost.cmp(a.cost));
  const rest = groups.length > MOST_SERIES ? groups.splice(MOST_SERIES - 1) : [];
  const others = rest.length ? [{ label: `${rest.length} others`, own: rest.flatMap(({ own }) => own) }] : [];
  return [...groups, ...others].map(({ label, own }) => {
    const byDay = Map.groupBy(own, (line) => line.day);
    return { label, values: days.map((day) => costOf(byDay.get(day) ?? []).toNumber() || null) };
  });
}

export function DailyCost({ month, grouping }: { month: string; grouping: Grouping }) {
  const money = useMoney();
  const query = { ...span(month, addMonths(month, 1)), group_by: dailyGroups(grouping) };
  const usage = useGet("/api/v1/usage", { params: { query }, poll: 30_000 });
  const days = daysBetween(query.from, query.to);
  return (
    <QueryState query={usage}>
      {({ items }) => (
        <StackedBarChart
          label="Cost of each day"
          x={days}
          series={seriesOf(items, days, grouping)}
          formatX={formatDay}
          formatValue={(value) => money(String(value))}
        />
      )}
    </QueryState>
  );
}
