import { Button, Group, SimpleGrid, Stack, Text } from "@mantine/core";
import type { ReactNode } from "react";
import { Link, useParams } from "react-router";

import {
  DataTable,
  ErrorNotice,
  formatDate,
  isMissing,
  Money,
  NotFound,
  PageHeader,
  QueryState,
  Section,
  useAll,
  useGet,
  useTenant,
} from "@/kit";
import { formatMonth, InvoiceStatus, isPositive } from "@/money";

import { Lines } from "./Lines";
import { columns, Download, type Invoice, InvoiceLink } from "./parts";

export function InvoicePage() {
  const { number = "" } = useParams();
  const query = useGet("/api/v1/invoices/{number}", { params: { path: { number } } });
  if (isMissing(query.error)) return <NotFound />;
  return <QueryState query={query}>{(invoice) => <Document invoice={invoice} />}</QueryState>;
}

function Document({ invoice }: { invoice: Invoice }) {
  const { to } = useTenant();
  const { number, corrects, issuer, billing_name, address, tax_id } = invoice;
  const actions = (
    <>
      <Download number={number} format="pdf" />
      <Download number={number} format="csv" />
      {isPositive(invoice.unpaid) && (
        <Button component={Link} to={`${to("billing")}?add=credit`}>
          Pay
        </Button>
      )}
    </>
  );
  return (
    <>
      <PageHeader
        title={number}
        description={`For ${formatMonth(invoice.month)}`}
        badge={<InvoiceStatus invoice={invoice} />}
        back={{ to: to("invoices"), label: "Invoices" }}
        actions={actions}
      />
      <SimpleGrid className="panel" cols={{ base: 2, sm: 4 }}>
        <Fact label="From">{issuer}</Fact>
        <Fact label="To">{[billing_name, address, tax_id && `Tax ID ${tax_id}`].filter(Boolean).join("\n")}</Fact>
        <Fact label="Issued">{formatDate(invoice.issued_at)}</Fact>
        {corrects ? (
          <Fact label="Corrects">
            <InvoiceLink number={corrects} />
          </Fact>
        ) : (
          <Fact label="Due">{formatDate(invoice.due_at)}</Fact>
        )}
      </SimpleGrid>
      <Lines invoice={invoice} />
      <Totals invoice={invoice} />
      {!corrects && <CreditNotes number={number} />}
    </>
  );
}

function Fact({ label, children }: { label: string; children: ReactNode }) {
  return (
    <div>
      <Text c="dimmed">{label}</Text>
      <Text style={{ whiteSpace: "pre-line" }}>{children}</Text>
    </div>
  );
}

function Sum({ label, amount, strong }: { label: string; amount: string; strong?: boolean }) {
  return (
    <Group role="group" aria-label={label} justify="space-between" fw={strong ? 600 : undefined}>
      {label} <Money amount={amount} />
    </Group>
  );
}

function Totals({ invoice }: { invoice: Invoice }) {
  return (
    <Stack className="panel" gap={6} w={{ base: "100%", sm: 340 }} ml="auto">
      <Sum label="Subtotal" amount={invoice.subtotal} />
      <Sum label={`Tax at ${invoice.tax_percent}%`} amount={invoice.tax} />
      <Sum label="Total" amount={invoice.total} strong />
      {!invoice.corrects && (
        <>
          <Sum label="Paid from the balance" amount={invoice.credit_applied} />
          <Sum label="Due when issued" amount={invoice.amount_due} />
          <Sum label="Unpaid now" amount={invoice.unpaid} strong />
        </>
      )}
    </Stack>
  );
}

function CreditNotes({ number }: { number: string }) {
  const { data = [], error } = useAll("/api/v1/invoices");
  const notes = data.filter(({ corrects }) => corrects === number);
  if (notes.length === 0 && !error) return null;
  return (
    <Section title="Credit notes" description="Each reduces what is unpaid here, and the rest goes to the balance.">
      <ErrorNotice error={error} />
      {notes.length > 0 && (
        <DataTable
          label="Credit notes"
          rows={notes}
          columns={[columns.number, columns.issued, columns.reason, columns.total]}
          rowKey={(note) => note.number}
        />
      )}
    </Section>
  );
}
