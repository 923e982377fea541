import type { Schemas } from "anser";
import Big from "big.js";

import {
  type Column,
  DataTable,
  Details,
  DownloadButton,
  formatDate,
  formatNumber,
  Money,
  QueryState,
  Section,
  StackedBarChart,
  useClient,
  useGet,
  useMoney,
} from "@/kit";
import { addMonths, daysBetween, span, useMonth } from "@/money";

import { meterName } from "../common/words";

type Line = Schemas["UsageLine"];

const nameOf = ({ meter, gpu_type, preemptible }: Line) => meterName(meter, gpu_type, preemptible && "preemptible");

const columns: Column<Line>[] = [
  { header: "Meter", cell: nameOf },
  { header: "Quantity", cell: ({ quantity }) => formatNumber(quantity), align: "right" },
  { header: "Cost", cell: ({ amount }) => <Money amount={amount} />, align: "right" },
];

function DailyCost({ usage: { from, to, items } }: { usage: Schemas["Usage"] }) {
  const money = useMoney();
  const days = daysBetween(from, to);
  const charged = items.filter(({ amount }) => new Big(amount).gt(0));
  const series = [...Map.groupBy(charged, nameOf)].map(([label, lines]) => ({
    label,
    values: days.map((day) => Number(lines.find((line) => line.day === day)?.amount ?? 0)),
  }));
  return (
    <div className="panel">
      <StackedBarChart
        label="Cost by day"
        x={days}
        series={series}
        formatX={formatDate}
        formatValue={(value) => money(String(value))}
      />
    </div>
  );
}

export function Usage({ tenant }: { tenant: string }) {
  const { api } = useClient();
  const { month, select } = useMonth();
  const period = span(month, addMonths(month, 1));
  const grouped = (group_by?: string) => ({ path: { name: tenant }, query: { ...period, group_by } });
  const totals = useGet("/api/v1/operator/tenants/{name}/usage", { params: grouped() });
  const daily = useGet("/api/v1/operator/tenants/{name}/usage", { params: grouped("day") });
  const download = (
    <DownloadButton
      fileName={`${tenant}-usage-${month}.csv`}
      load={() =>
        api.GET("/api/v1/operator/tenants/{name}/usage/export", { params: grouped("day,endpoint"), parseAs: "blob" })
      }
    >
      CSV
    </DownloadButton>
  );
  return (
    <Section
      title="Usage"
      description="In UTC, before rounding and tax."
      actions={
        <>
          {select}
          {download}
        </>
      }
    >
      <QueryState query={daily}>{(usage) => <DailyCost usage={usage} />}</QueryState>
      <QueryState query={totals}>
        {({ items, fees, total }) => (
          <>
            <DataTable label="Usage by meter" rows={items} rowKey={nameOf} columns={columns} />
            <Details items={{ "Fees and reserved QPS": <Money amount={fees} />, Total: <Money amount={total} /> }} />
          </>
        )}
      </QueryState>
    </Section>
  );
}
