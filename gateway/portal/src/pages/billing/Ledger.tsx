import type { Schemas } from "anser";
import Big from "big.js";

import { type Column, Empty, formatWord, Money, PagedTable, Section, Time } from "@/kit";

function Change({ transfer: { credit, amount } }: { transfer: Schemas["Transfer"] }) {
  const change = new Big(amount).times(credit === "tenant" ? 1 : -1);
  return (
    <span style={{ color: change.gt(0) ? "var(--good)" : undefined }}>
      {change.gt(0) && "+"}
      <Money amount={change.toFixed()} />
    </span>
  );
}

const columns: Column<Schemas["Transfer"]>[] = [
  { header: "Time", cell: (transfer) => <Time value={transfer.time} absolute /> },
  { header: "Kind", cell: (transfer) => formatWord(transfer.kind) },
  { header: "Note", cell: (transfer) => transfer.note },
  { header: "Amount", align: "right", cell: (transfer) => <Change transfer={transfer} /> },
];

export function Ledger() {
  return (
    <Section
      title="Ledger"
      description="Every change to the balance. Usage is entered once an hour, so the balance can be ahead of it."
    >
      <PagedTable
        label="Ledger"
        path="/api/v1/ledger"
        columns={columns}
        rowKey={(transfer) => transfer.id}
        empty={<Empty title="Nothing has been entered yet" />}
      />
    </Section>
  );
}
