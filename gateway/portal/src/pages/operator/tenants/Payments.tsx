import { Button, Text } from "@mantine/core";
import type { Schemas } from "anser";
import Big from "big.js";
import { useState } from "react";

import {
  type Column,
  Empty,
  FormDialog,
  Money,
  MoneyField,
  optional,
  PagedTable,
  StatusBadge,
  TextField,
  Time,
  useClient,
  useForm,
  useMoney,
  useOnce,
} from "@/kit";
import { isPositive, purposeName, usePayableCheck } from "@/money";

type Payment = Schemas["PaymentRecord"];

const givenBack = ({ refunded, refund_pending }: Payment) => new Big(refunded).plus(refund_pending);
const isRefundable = (payment: Payment) =>
  payment.state === "succeeded" && !isPositive(payment.disputed) && givenBack(payment).lt(payment.amount);

export function RecordPayment({ tenant, onClose }: { tenant: string; onClose: () => void }) {
  const { api } = useClient();
  const checkPayable = usePayableCheck();
  const once = useOnce(`payment ${tenant}`);
  const form = useForm({
    initial: { amount: "", note: "" },
    submit: ({ amount, note }) =>
      once((header) =>
        api.POST("/api/v1/operator/tenants/{name}/payments", {
          params: { path: { name: tenant }, header },
          body: { amount, note: optional(note) },
        }),
      ),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Record a payment by ${tenant}`} submit="Record payment" onClose={onClose}>
      <Text c="dimmed">For money that came another way than by card. It pays the oldest invoices first.</Text>
      <MoneyField form={form} name="amount" label="Amount" check={checkPayable} required autoFocus />
      <TextField form={form} name="note" label="Note" placeholder="Bank transfer of 3 May" />
    </FormDialog>
  );
}

/** `payment` must stay as it was when the dialog opened: a repeat then names the same total, and refunds nothing more. */
function Refund({ tenant, payment, onClose }: { tenant: string; payment: Payment; onClose: () => void }) {
  const { api } = useClient();
  const money = useMoney();
  const checkPayable = usePayableCheck();
  const before = givenBack(payment);
  const left = new Big(payment.amount).minus(before).toFixed();
  const form = useForm({
    initial: { amount: left },
    submit: ({ amount }) =>
      api.PUT("/api/v1/operator/tenants/{name}/payments/{id}/refund", {
        params: { path: { name: tenant, id: payment.id } },
        body: { total: before.plus(amount).toFixed() },
      }),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Refund a payment of ${money(payment.amount)}`} submit="Refund" onClose={onClose}>
      <Text c="dimmed">
        {payment.processor_id ? "Stripe sends it back to the card." : "This only records it: send the money yourself."}{" "}
        It comes off the balance, so what it had paid for is owed again. This cannot be undone.
      </Text>
      <MoneyField
        form={form}
        name="amount"
        path="total"
        label="Amount"
        description={before.gt(0) && `Besides the ${money(before.toFixed())} that is refunded already.`}
        check={(amount) => (new Big(amount).gt(left) ? `Only ${money(left)} is left to refund.` : checkPayable(amount))}
        required
        autoFocus
      />
    </FormDialog>
  );
}

function TakenBack({ refunded, refund_pending, disputed }: Payment) {
  const parts = Object.entries({ refunded, "being refunded": refund_pending, disputed });
  return parts
    .filter(([, amount]) => isPositive(amount))
    .map(([word, amount]) => (
      <div key={word}>
        <Money amount={amount} /> {word}
      </div>
    ));
}

const columns: Column<Payment>[] = [
  { header: "Payment", cell: ({ purpose }) => purposeName(purpose) },
  { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
  { header: "Note", cell: ({ note, processor_id }) => note || processor_id },
  { header: "Time", cell: ({ created_at }) => <Time value={created_at} absolute /> },
  { header: "Amount", cell: ({ amount }) => <Money amount={amount} />, align: "right" },
  { header: "Taken back", cell: (payment) => <TakenBack {...payment} />, align: "right" },
];

export function Payments({ tenant }: { tenant: string }) {
  const [refunding, setRefunding] = useState<Payment>();
  return (
    <>
      <PagedTable
        label="Payments"
        path="/api/v1/operator/tenants/{name}/payments"
        params={{ path: { name: tenant } }}
        poll={5000}
        columns={columns}
        rowKey={({ id }) => id}
        empty={<Empty title="No payments yet">Those by card appear here, and those that you record.</Empty>}
        actions={(payment) =>
          isRefundable(payment) && (
            <Button variant="default" size="compact-sm" onClick={() => setRefunding(payment)}>
              Refund
            </Button>
          )
        }
      />
      {refunding && <Refund tenant={tenant} payment={refunding} onClose={() => setRefunding(undefined)} />}
    </>
  );
}
