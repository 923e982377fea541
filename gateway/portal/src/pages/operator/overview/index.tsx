import { Stack } from "@mantine/core";

import { DataTable, Empty, formatNumber, Money, PageHeader, QueryState, Section, Stat, Stats, TextLink } from "@/kit";
import { formatMonth, thisMonth } from "@/money";

import { useMachines } from "../common/capacity";
import { TenantLink } from "../common/links";
import { amountOf, gpuHoursOf, type Line, sharesOf, useRevenue } from "../common/revenue";
import { Utilisation } from "../common/Utilisation";
import { HostTroubles } from "./HostTroubles";
import { QueueLength } from "./QueueLength";

const TENANTS_SHOWN = 5;

function Earnings({ lines }: { lines: Line[] }) {
  const tenants = sharesOf(lines, "tenant");
  return (
    <Stack gap="sm">
      <Stats>
        <Stat label="Revenue" value={<Money amount={amountOf(lines)} />} hint="Before tax and credit notes" />
        <Stat label="GPU-hours sold" value={formatNumber(gpuHoursOf(lines))} />
        <Stat label="Tenants billed" value={formatNumber(tenants.length)} />
      </Stats>
      <DataTable
        label="Largest tenants"
        rows={tenants.slice(0, TENANTS_SHOWN)}
        rowKey={({ name }) => name}
        columns={[
          { header: "Largest tenants", cell: ({ name }) => <TenantLink name={name} /> },
          { header: "Revenue", cell: ({ amount }) => <Money amount={amount} />, align: "right" },
        ]}
        empty={
          <Empty title="Nothing sold yet this month">
            Set your prices in a <TextLink to="/operator/plans">plan</TextLink>, and put a{" "}
            <TextLink to="/operator/tenants">tenant</TextLink> on it.
          </Empty>
        }
      />
    </Stack>
  );
}

export default function Overview() {
  const [revenue, machines] = [useRevenue(thisMonth()), useMachines()];
  return (
    <>
      <PageHeader title="Overview" description="What the installation earns, and how busy it is." />
      <HostTroubles />
      <Section
        title={`${formatMonth(thisMonth())} so far`}
        actions={<TextLink to="/operator/revenue">All revenue</TextLink>}
      >
        <QueryState query={revenue}>{(lines) => <Earnings lines={lines} />}</QueryState>
      </Section>
      <Section title="Utilisation now" actions={<TextLink to="/operator/machines">All machines</TextLink>}>
        <QueryState query={machines}>{(all) => <Utilisation machines={all} />}</QueryState>
      </Section>
      <Section title="Workloads" actions={<TextLink to="/operator/queue">The whole queue</TextLink>}>
        <QueueLength />
      </Section>
    </>
  );
}
