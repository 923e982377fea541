import type { Schemas } from "anser";

import { type Column, Empty, PagedTable, Section } from "@/kit";
import { ledgerColumns } from "@/money";

const accounts: Column<Schemas["Transfer"]> = {
  header: "Accounts",
  cell: ({ debit, credit }) => `${debit} → ${credit}`,
  secondary: true,
};

export function Ledger({ tenant }: { tenant: string }) {
  return (
    <Section
      title="Transfers"
      description="Usage is entered each hour. The balance also counts what has accrued since."
    >
      <PagedTable
        label="Transfers"
        path="/api/v1/operator/tenants/{name}/ledger"
        params={{ path: { name: tenant } }}
        poll={5000}
        columns={ledgerColumns.toSpliced(-1, 0, accounts)}
        rowKey={({ id }) => id}
        empty={<Empty title="No transfers yet" />}
      />
    </Section>
  );
}
