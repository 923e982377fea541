import type { Client } from "anser";

import { DataTable, formatNumber, Money, QueryState, StackedBarChart, useLoad, useMoney } from "@/kit";
import { formatMonth, formatShortMonth, monthsUpTo } from "@/money";

import { amountOf, gpuHoursOf, type Line } from "../common/revenue";
import { splitItem } from "../common/words";

const MONTHS_SHOWN = 6;
const GROUPS = ["GPUs", "Cores and memory", "Inference", "Storage", "Fees"];
const GROUP_OF_METER: Record<string, string> = {
  gpu_hours: "GPUs",
  cpu_hours: "Cores and memory",
  memory_gib_hours: "Cores and memory",
  storage_gib_months: "Storage",
  monthly_fee: "Fees",
};
const groupOf = ({ item }: Line) => GROUP_OF_METER[splitItem(item).meter] ?? "Inference";

async function summarise(client: Client, month: string, signal: AbortSignal) {
  const lines: Line[] = [];
  const params = { query: { month, limit: 1000 } };
  for await (const line of client.list("/api/v1/operator/billing/revenue", { params, signal })) lines.push(line);
  const byGroup = Map.groupBy(lines, groupOf);
  const heights = GROUPS.map((group) => Number(amountOf(byGroup.get(group) ?? [])));
  return { month, amount: amountOf(lines), gpuHours: gpuHoursOf(lines), heights };
}

export function History({ last }: { last: string }) {
  const money = useMoney();
  const query = useLoad(["revenue history", last], (client, signal) =>
    Promise.all(monthsUpTo(last, MONTHS_SHOWN).map((month) => summarise(client, month, signal))),
  );
  return (
    <QueryState query={query}>
      {(months) => {
        const rising = months.toReversed();
        const series = GROUPS.map((label, index) => ({ label, values: rising.map((it) => it.heights[index] ?? 0) }));
        return (
          <>
            <StackedBarChart
              label="Revenue by month"
              x={rising.map(({ month }) => formatShortMonth(month))}
              series={series.filter(({ values }) => values.some(Boolean))}
              formatValue={(value) => money(String(value))}
            />
            <DataTable
              label="Revenue by month"
              rows={months}
              rowKey={({ month }) => month}
              columns={[
                { header: "Month", cell: ({ month }) => formatMonth(month) },
                { header: "GPU-hours", cell: ({ gpuHours }) => formatNumber(gpuHours), align: "right" },
                { header: "Revenue", cell: ({ amount }) => <Money amount={amount} />, align: "right" },
              ]}
            />
          </>
        );
      }}
    </QueryState>
  );
}
