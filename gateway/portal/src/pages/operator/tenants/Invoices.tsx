import { Anchor, Button, Group, Stack, Text } from "@mantine/core";
import type { Schemas } from "anser";
import Big from "big.js";
import { useState } from "react";

import {
  type Column,
  DataTable,
  Details,
  Dialog,
  DownloadButton,
  Empty,
  formatDate,
  FormDialog,
  Money,
  MoneyField,
  optional,
  PagedTable,
  TextField,
  useClient,
  useForm,
  useMoney,
  useOnce,
} from "@/kit";
import { formatMonth, InvoiceStatus, isPositive, lineColumns, usePayableCheck } from "@/money";

type Invoice = Schemas["Invoice"];

interface InvoiceProps {
  invoice: Invoice;
  onClose: () => void;
}

function Download({ number, format }: { number: string; format: "pdf" | "csv" }) {
  const { api } = useClient();
  const params = { path: { number }, query: { format } };
  return (
    <DownloadButton
      size="compact-sm"
      fileName={`${number}.${format}`}
      load={() => api.GET("/api/v1/operator/invoices/{number}/file", { params, parseAs: "blob" })}
    >
      {format.toUpperCase()}
    </DownloadButton>
  );
}

function InvoiceDialog({ invoice, onClose }: InvoiceProps) {
  const { number, corrects } = invoice;
  return (
    <Dialog size="xl" title={corrects ? `${number}, which corrects ${corrects}` : number} onClose={onClose}>
      <Stack>
        <DataTable label="Lines" rows={invoice.lines} rowKey={({ line }) => line} columns={lineColumns} />
        <Details
          items={{
            Subtotal: <Money amount={invoice.subtotal} />,
            [`Tax at ${invoice.tax_percent}%`]: <Money amount={invoice.tax} />,
            Total: <Money amount={invoice.total} />,
            "Paid from the balance": !corrects && <Money amount={invoice.credit_applied} />,
            "Unpaid now": !corrects && <Money amount={invoice.unpaid} />,
            Issued: formatDate(invoice.issued_at),
            Due: !corrects && formatDate(invoice.due_at),
          }}
        />
        <Group justify="flex-end" gap="xs">
          <Download number={number} format="csv" />
          <Download number={number} format="pdf" />
        </Group>
      </Stack>
    </Dialog>
  );
}

function IssueCreditNote({ invoice: { number, subtotal }, onClose }: InvoiceProps) {
  const { api } = useClient();
  const money = useMoney();
  const checkPayable = usePayableCheck();
  const once = useOnce(`credit note ${number}`);
  const form = useForm({
    initial: { amount: "", reason: "" },
    submit: ({ amount, reason }) =>
      once((header) =>
        api.POST("/api/v1/operator/invoices/{number}/credit-notes", {
          params: { path: { number }, header },
          body: { amount: optional(amount), reason },
        }),
      ),
    onDone: onClose,
  });
  const check = (amount: string) =>
    new Big(amount).gt(subtotal) ? `The invoice is of only ${money(subtotal)} before tax.` : checkPayable(amount);
  return (
    <FormDialog form={form} title={`Credit note for ${number}`} submit="Issue credit note" onClose={onClose}>
      <Text c="dimmed">
        It reduces what is unpaid of the invoice, and the rest goes to the balance. This cannot be undone.
      </Text>
      <MoneyField
        form={form}
        name="amount"
        label="Amount"
        placeholder="All that is left"
        description={`Before tax, which is given back too. The invoice is of ${money(subtotal)}.`}
        check={check}
        autoFocus
      />
      <TextField
        form={form}
        name="reason"
        label="Reason"
        placeholder="Outage on 3 May"
        description="It is printed on the note."
        required
      />
    </FormDialog>
  );
}

export function Invoices({ tenant }: { tenant: string }) {
  const [shown, show] = useState<Invoice>();
  const [crediting, credit] = useState<Invoice>();
  const columns: Column<Invoice>[] = [
    {
      header: "Number",
      cell: (invoice) => (
        <Anchor component="button" onClick={() => show(invoice)}>
          {invoice.number}
        </Anchor>
      ),
    },
    { header: "For", cell: ({ corrects, month }) => corrects ?? formatMonth(month) },
    { header: "Status", cell: (invoice) => <InvoiceStatus invoice={invoice} /> },
    { header: "Issued", cell: ({ issued_at }) => formatDate(issued_at), secondary: true },
    { header: "Total", cell: ({ total }) => <Money amount={total} />, align: "right" },
    { header: "Unpaid", cell: ({ corrects, unpaid }) => !corrects && <Money amount={unpaid} />, align: "right" },
  ];
  return (
    <>
      <PagedTable
        label="Invoices"
        path="/api/v1/operator/invoices"
        params={{ query: { tenant } }}
        poll={10_000}
        columns={columns}
        rowKey={({ number }) => number}
        empty={<Empty title="No invoices yet">One is issued after each month in which it used or owed anything.</Empty>}
        actions={(invoice) => (
          <>
            {isPositive(invoice.subtotal) && (
              <Button variant="default" size="compact-sm" onClick={() => credit(invoice)}>
                Credit note
              </Button>
            )}
            <Download number={invoice.number} format="pdf" />
          </>
        )}
      />
      {shown && <InvoiceDialog invoice={shown} onClose={() => show(undefined)} />}
      {crediting && <IssueCreditNote invoice={crediting} onClose={() => credit(undefined)} />}
    </>
  );
}
