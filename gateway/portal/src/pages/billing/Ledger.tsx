import { Empty, PagedTable, Section } from "@/kit";
import { ledgerColumns } from "@/money";

export function Ledger() {
  return (
    <Section
      title="Ledger"
      description="Every change to the balance. Usage is entered once an hour, so the balance can be ahead of it."
    >
      <PagedTable
        label="Ledger"
        path="/api/v1/ledger"
        columns={ledgerColumns}
        rowKey={(transfer) => transfer.id}
        empty={<Empty title="Nothing has been entered yet" />}
      />
    </Section>
  );
}
