import Big from "big.js";

import { DownloadButton, Empty, Money, PageHeader, QueryState, Section, Stat, Stats, useClient, useGet } from "@/kit";
import { addMonths, formatMonth, span } from "@/money";

import { Breakdown } from "./Breakdown";
import { DailyCost } from "./DailyCost";
import { Filters, useFilters } from "./Filters";
import { dailyGroups, type Grouping } from "./groupings";

interface Selection {
  month: string;
  grouping: Grouping;
}

export default function Usage() {
  const filters = useFilters();
  const { month, grouping } = filters;
  return (
    <>
      <PageHeader
        title="Usage"
        description="What was used and what it cost, before tax. Days and months are in UTC."
        actions={grouping && <Export month={month} grouping={grouping} />}
      />
      <Filters {...filters} />
      {grouping ? (
        <Report month={month} grouping={grouping} />
      ) : (
        <Empty title="Name a label">Endpoints, indexes and workloads can carry labels, such as team=search.</Empty>
      )}
    </>
  );
}

function Export({ month, grouping }: Selection) {
  const { api } = useClient();
  const query = { ...span(month, addMonths(month, 1)), group_by: dailyGroups(grouping) };
  return (
    <DownloadButton
      fileName={`usage-${month}.csv`}
      load={() => api.GET("/api/v1/usage/export", { params: { query }, parseAs: "blob" })}
    >
      Export CSV
    </DownloadButton>
  );
}

function Report({ month, grouping }: Selection) {
  const query = { ...span(month, addMonths(month, 1)), group_by: grouping.groups.join(",") || undefined };
  const usage = useGet("/api/v1/usage", { params: { query }, poll: 30_000 });
  return (
    <QueryState query={usage}>
      {({ items, fees, total }) => {
        const lines = items.filter((line) => new Big(line.quantity).gt(0));
        return (
          <>
            <Stats>
              <Stat label="Total" value={<Money amount={total} />} hint={formatMonth(month)} />
              <Stat
                label="Metered"
                value={<Money amount={new Big(total).minus(fees).toFixed()} />}
                hint="Shown below"
              />
              <Stat label="Fees" value={<Money amount={fees} />} hint="The monthly fee and reserved QPS" />
            </Stats>
            {lines.length === 0 ? (
              <Empty title={`Nothing was used in ${formatMonth(month)}`} />
            ) : (
              <>
                <Section panel title="Daily cost">
                  <DailyCost month={month} grouping={grouping} />
                </Section>
                <Breakdown key={grouping.header} lines={lines} grouping={grouping} />
              </>
            )}
          </>
        );
      }}
    </QueryState>
  );
}
