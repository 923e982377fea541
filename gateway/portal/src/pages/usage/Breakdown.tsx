import { Text } from "@mantine/core";
import type { Schemas } from "anser";
import Big from "big.js";

import { type Column, DataTable, formatNumber, Money } from "@/kit";

import { BY_METER, type Grouping } from "./groupings";
import { meterOf, productName } from "./meters";

type Line = Schemas["UsageLine"];

const meterColumns: Column<Line>[] = [
  { header: "Meter", cell: productName },
  {
    header: "Quantity",
    align: "right",
    cell: ({ quantity, meter }) => (
      <>
        <span title={quantity}>{formatNumber(quantity)}</span>{" "}
        <Text span c="dimmed">
          {meterOf(meter).units}
        </Text>
      </>
    ),
  },
  { header: "Cost", align: "right", cell: (line) => <Money amount={line.amount} /> },
];

export function Breakdown({ lines, grouping }: { lines: Line[]; grouping: Grouping }) {
  const grouped = grouping !== BY_METER;
  return (
    <DataTable
      label="Usage"
      rows={lines.toSorted((a, b) => new Big(b.amount).cmp(a.amount))}
      columns={grouped ? [{ header: grouping.header, cell: grouping.nameOf }, ...meterColumns] : meterColumns}
      rowKey={(_, index) => index}
      search={grouped ? grouping.nameOf : undefined}
    />
  );
}
