import { Route, Routes } from "react-router";

import { Empty, NotFound, PagedTable, PageHeader } from "@/kit";

import { InvoicePage } from "./InvoicePage";
import { columns, Download } from "./parts";

export default function Invoices() {
  return (
    <Routes>
      <Route index element={<InvoiceList />} />
      <Route path=":number" element={<InvoicePage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}

function InvoiceList() {
  return (
    <>
      <PageHeader title="Invoices" description="Each calendar month's invoice, and any credit notes." />
      <PagedTable
        label="Invoices"
        path="/api/v1/invoices"
        columns={[columns.number, columns.month, columns.status, columns.issued, columns.total, columns.unpaid]}
        rowKey={({ number }) => number}
        actions={({ number }) => <Download number={number} format="pdf" compact />}
        empty={<Empty title="No invoices yet">One is issued after each month in which anything was used.</Empty>}
      />
    </>
  );
}
