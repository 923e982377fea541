import type { Schemas } from "anser";
import Big from "big.js";

import { type Column, formatNumber, formatWord, Money, StatusBadge, Time } from "@/kit";

import { isPositive } from "./amounts";

function Change({ transfer: { credit, amount } }: { transfer: Schemas["Transfer"] }) {
  const change = new Big(amount).times(credit === "tenant" ? 1 : -1);
  return (
    <span style={{ color: change.gt(0) ? "var(--good)" : undefined }}>
      {change.gt(0) && "+"}
      <Money amount={change.toFixed()} exact />
    </span>
  );
}

export const ledgerColumns: Column<Schemas["Transfer"]>[] = [
  { header: "Time", cell: (transfer) => <Time value={transfer.time} absolute /> },
  { header: "Kind", cell: (transfer) => formatWord(transfer.kind) },
  { header: "Note", cell: (transfer) => transfer.note },
  { header: "Amount", align: "right", cell: (transfer) => <Change transfer={transfer} /> },
];

export function InvoiceStatus({ invoice: { corrects, unpaid, due_at } }: { invoice: Schemas["Invoice"] }) {
  if (corrects) return <StatusBadge status="credit_note" />;
  if (!isPositive(unpaid)) return <StatusBadge status="paid" />;
  return <StatusBadge status={new Date(due_at) < new Date() ? "overdue" : "open"} />;
}

export const Quantity = ({ value }: { value: string }) => <span title={value}>{formatNumber(value, 4)}</span>;

export const lineColumns: Column<Schemas["InvoiceLine"]>[] = [
  { header: "Description", cell: (line) => line.description },
  { header: "Quantity", align: "right", cell: (line) => <Quantity value={line.quantity} /> },
  { header: "Unit price", align: "right", cell: (line) => <Money amount={line.unit_price} exact /> },
  { header: "Amount", align: "right", cell: (line) => <Money amount={line.amount} /> },
];

const PURPOSES: Record<string, string> = {
  manual: "Recorded by the operator",
  top_up: "Top-up",
  automatic_top_up: "Automatic top-up",
  invoices: "Invoices",
};

export const purposeName = (purpose: string) => PURPOSES[purpose] ?? formatWord(purpose);
