import { Text } from "@mantine/core";
import type { Schemas } from "anser";

import { type Column, DataTable, Dialog, formatDate, formatNumber, Money, QueryState, useGet } from "@/kit";

import { DialogButton } from "../billing/DialogButton";
import type { Invoice } from "./parts";

type Line = Schemas["InvoiceLine"];

const quantity = (value: string) => <span title={value}>{formatNumber(value, 4)}</span>;

const lineColumns: Column<Line>[] = [
  { header: "Description", cell: (line) => line.description },
  { header: "Quantity", align: "right", cell: (line) => quantity(line.quantity) },
  { header: "Unit price", align: "right", cell: (line) => <Money amount={line.unit_price} exact /> },
  { header: "Amount", align: "right", cell: (line) => <Money amount={line.amount} /> },
];

const traceColumns: Column<Schemas["TraceRow"]>[] = [
  { header: "Day", cell: (row) => formatDate(row.day) },
  { header: "Endpoint or workload", cell: (row) => row.endpoint },
  { header: "Quantity", align: "right", cell: (row) => row.quantity && quantity(row.quantity) },
  { header: "Amount", align: "right", cell: (row) => <Money amount={row.amount} /> },
];

export function Lines({ invoice: { number, lines, corrects } }: { invoice: Invoice }) {
  const explain = (line: Line) => (
    <DialogButton compact label="By day">
      {(close) => <Trace number={number} line={line} onClose={close} />}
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
