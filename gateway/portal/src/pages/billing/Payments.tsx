import type { Schemas } from "anser";

import {
  type Column,
  DataTable,
  Empty,
  Money,
  PagedTable,
  Section,
  StatusBadge,
  Time,
  useMoney,
  useServerInfo,
} from "@/kit";
import { isPositive, purposeName } from "@/money";

import { type Account } from "./account";
import { HowToPay } from "./AddCredit";
import { CardSettings } from "./Card";

function Remarks({ payment }: { payment: Schemas["PaymentRecord"] }) {
  const money = useMoney();
  const parts = { refunded: payment.refunded, "being refunded": payment.refund_pending, disputed: payment.disputed };
  const taken = Object.entries(parts).filter(([, amount]) => isPositive(amount));
  return [payment.note, ...taken.map(([what, amount]) => `${money(amount)} ${what}`)].filter(Boolean).join(" · ");
}

const paymentColumns: Column<Schemas["PaymentRecord"]>[] = [
  { header: "Time", cell: (payment) => <Time value={payment.created_at} absolute /> },
  { header: "Kind", cell: ({ purpose }) => purposeName(purpose) },
  { header: "State", cell: (payment) => <StatusBadge status={payment.state} /> },
  { header: "Note", cell: (payment) => <Remarks payment={payment} /> },
  { header: "Amount", align: "right", cell: (payment) => <Money amount={payment.amount} /> },
];

const promotionColumns: Column<Schemas["Promotion"]>[] = [
  { header: "Expires", cell: (promotion) => <Time value={promotion.expires_at} absolute /> },
  { header: "Remaining", align: "right", cell: (promotion) => <Money amount={promotion.remaining} /> },
];

export function Payments({ account }: { account: Account }) {
  return (
    <>
      {useServerInfo().takes_cards ? (
        <CardSettings account={account} />
      ) : (
        <Section panel title="How to pay">
          <HowToPay />
        </Section>
      )}
      {account.promotions.length > 0 && (
        <Section
          title="Promotional credit"
          description="This part of the balance is spent first. What is left when it expires is taken back."
        >
          <DataTable label="Promotions" rows={account.promotions} columns={promotionColumns} rowKey={(_, at) => at} />
        </Section>
      )}
      <Section title="Payments">
        <PagedTable
          label="Payments"
          path="/api/v1/payments"
          poll={15_000}
          columns={paymentColumns}
          rowKey={(payment) => payment.id}
          empty={<Empty title="No payments yet" />}
        />
      </Section>
    </>
  );
}
