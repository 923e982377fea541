import type { Schemas } from "anser";

import { type Column, DownloadButton, formatDate, Money, TextLink, useClient, useTenant } from "@/kit";
import { formatMonth, InvoiceStatus } from "@/money";

export type Invoice = Schemas["Invoice"];

export function InvoiceLink({ number }: { number: string }) {
  return <TextLink to={useTenant().to("invoices", number)}>{number}</TextLink>;
}

export function Download({ number, format, compact }: { number: string; format: "pdf" | "csv"; compact?: boolean }) {
  const { api } = useClient();
  const params = { path: { number }, query: { format } };
  return (
    <DownloadButton
      size={compact ? "compact-sm" : "sm"}
      aria-label={`Download ${number} as ${format.toUpperCase()}`}
      fileName={`${number}.${format}`}
      load={() => api.GET("/api/v1/invoices/{number}/file", { params, parseAs: "blob" })}
    >
      {format.toUpperCase()}
    </DownloadButton>
  );
}

export const columns = {
  number: { header: "Number", cell: ({ number }) => <InvoiceLink number={number} /> },
  month: { header: "Month", cell: ({ month }) => formatMonth(month) },
  status: { header: "Status", cell: (invoice) => <InvoiceStatus invoice={invoice} /> },
  issued: { header: "Issued", cell: ({ issued_at }) => formatDate(issued_at), secondary: true },
  reason: { header: "Reason", cell: ({ lines }) => lines[0]?.description },
  total: { header: "Total", align: "right", cell: ({ total }) => <Money amount={total} /> },
  unpaid: { header: "Unpaid", align: "right", cell: ({ corrects, unpaid }) => !corrects && <Money amount={unpaid} /> },
} satisfies Record<string, Column<Invoice>>;
