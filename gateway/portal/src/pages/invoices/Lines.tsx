import { Text } from "@mantine/core";
import type { Schemas } from "anser";

import { type Column, DataTable, Dialog, DialogButton, formatDate, Money, QueryState, useGet } from "@/kit";
import { lineColumns, Quantity } from "@/money";

import type { Invoice } from "./parts";

type Line = Schemas["InvoiceLine"];

const traceColumns: Column<Schemas["TraceRow"]>[] = [
  { header: "Day", cell: (row) => formatDate(row.day) },
  { header: "Endpoint, index or workload", cell: (row) => row.endpoint },
  { header: "Quantity", align: "right", cell: (row) => row.quantity && <Quantity value={row.quantity} /> },
  { header: "Amount", align: "right", cell: (row) => <Money amount={row.amount} /> },
];

export function Lines({ invoice: { number, lines, corrects } }: { invoice: Invoice }) {
  const explain = (line: Line) => (
    <DialogButton size="compact-sm" dialog={(close) => <Trace number={number} line={line} onClose={close} />}>
      By day
    </DialogButton>
  );
  return (
    <DataTable
      label="Lines"
      rows={lines}
      columns={lineColumns}
      rowKey={({ line }) => line}
      actions={!corrects && explain}
    />
  );
}

function Trace({ number, line, onClose }: { number: string; line: Line; onClose: () => void }) {
  const trace = useGet("/api/v1/invoices/{number}/lines/{line}", { params: { path: { number, line: line.line } } });
  return (
    <Dialog size="lg" title={line.description} onClose={onClose}>
      <Text c="dimmed" mb="sm">
        The amounts add up to this line's. A quantity is the meter's, in all of its tiers.
      </Text>
      <QueryState query={trace}>
        {({ items }) => <DataTable label="Days" rows={items} columns={traceColumns} rowKey={(_, index) => index} />}
      </QueryState>
    </Dialog>
  );
}
