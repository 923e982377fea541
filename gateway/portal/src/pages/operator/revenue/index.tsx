import { Stack } from "@mantine/core";
import Big from "big.js";

import {
  type Column,
  DataTable,
  Empty,
  formatNumber,
  Money,
  PageHeader,
  PageTabs,
  QueryState,
  Section,
  Stat,
  Stats,
} from "@/kit";
import { formatMonth, useMonth } from "@/money";

import { TenantLink } from "../common/links";
import { amountOf, gpuHoursOf, type Line, quantityOf, type Share, sharesOf, useRevenue } from "../common/revenue";
import { itemName } from "../common/words";
import { History } from "./History";

function Breakdown({ lines }: { lines: Line[] }) {
  const total = new Big(amountOf(lines));
  const percent = (amount: string) => (total.eq(0) ? "—" : `${new Big(amount).times(100).div(total).toFixed(1)}%`);
  const earned: Column<Share | Line>[] = [
    { header: "Share", cell: ({ amount }) => percent(amount), align: "right", secondary: true },
    { header: "Revenue", cell: ({ amount }) => <Money amount={amount} />, align: "right" },
  ];
  const byTenant = (
    <DataTable<Share>
      label="Revenue by tenant"
      rows={sharesOf(lines, "tenant")}
      rowKey={({ name }) => name}
      search={({ name }) => name}
      columns={[
        { header: "Tenant", cell: ({ name }) => <TenantLink name={name} /> },
        { header: "GPU-hours", cell: (share) => formatNumber(gpuHoursOf(share.lines)), align: "right" },
        ...earned,
      ]}
    />
  );
  const byItem = (
    <DataTable<Share>
      label="Revenue by item"
      rows={sharesOf(lines, "item")}
      rowKey={({ name }) => name}
      columns={[
        { header: "Item", cell: ({ name }) => itemName(name) },
        { header: "Quantity", cell: (share) => formatNumber(quantityOf(share.lines)), align: "right" },
        ...earned,
      ]}
    />
  );
  const byBoth = (
    <DataTable<Line>
      label="Revenue by tenant and item"
      rows={lines}
      rowKey={({ tenant, item }) => `${tenant} ${item}`}
      search={({ tenant, item }) => `${tenant} ${itemName(item)}`}
      columns={[
        { header: "Tenant", cell: ({ tenant }) => <TenantLink name={tenant} /> },
        { header: "Item", cell: ({ item }) => itemName(item) },
        { header: "Quantity", cell: ({ quantity }) => formatNumber(quantity), align: "right" },
        ...earned,
      ]}
    />
  );
  return (
    <PageTabs
      tabs={[
        { id: "tenants", label: "By tenant", content: byTenant },
        { id: "items", label: "By item", content: byItem },
        { id: "both", label: "By both", content: byBoth },
      ]}
    />
  );
}

export default function Revenue() {
  const { month, select } = useMonth();
  const query = useRevenue(month);
  return (
    <>
      <PageHeader
        title="Revenue"
        description="By the month of the usage in UTC, before rounding, tax and credit notes."
        actions={select}
      />
      <QueryState query={query} empty={<Empty title={`Nothing was sold in ${formatMonth(month)}`} />}>
        {(lines) => (
          <Stack gap="lg">
            <Stats>
              <Stat label="Revenue" value={<Money amount={amountOf(lines)} />} />
              <Stat label="GPU-hours sold" value={formatNumber(gpuHoursOf(lines))} hint="Those that have a price" />
              <Stat label="Tenants billed" value={formatNumber(new Set(lines.map(({ tenant }) => tenant)).size)} />
            </Stats>
            <Breakdown lines={lines} />
          </Stack>
        )}
      </QueryState>
      <Section title="By month" panel>
        <History last={month} />
      </Section>
    </>
  );
}
