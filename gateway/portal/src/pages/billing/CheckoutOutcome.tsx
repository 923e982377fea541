import { useQueryClient } from "@tanstack/react-query";
import type { Schemas } from "anser";
import { useEffect } from "react";

import { messageOf, Notice, useGet, useMoney, useTenant } from "@/kit";

import { lastCheckout } from "./checkout";

/** Stripe returns to the same address whether or not the person paid, so only the payment's state tells. */
export function CheckoutOutcome() {
  const money = useMoney();
  const cache = useQueryClient();
  const id = lastCheckout(useTenant().name);
  const find = (page?: { items: Schemas["PaymentRecord"][] }) => page?.items.find((it) => it.id === id);
  const payments = useGet("/api/v1/payments", { poll: (page) => find(page)?.state === "pending" && 2000 });
  const payment = find(payments.data);
  const arrived = payment?.state === "succeeded";
  useEffect(() => {
    if (arrived) void cache.invalidateQueries();
  }, [arrived, cache]);

  if (!payment) return null;
  const amount = money(payment.amount);
  if (arrived) return <Notice tone="good">Your payment of {amount} has been added to the balance.</Notice>;
  if (payment.state === "failed") {
    return (
      <Notice tone="bad" title={`The payment of ${amount} did not go through`}>
        {messageOf(payment.note)}
      </Notice>
    );
  }
  return (
    <Notice tone="busy" title={`Stripe has not confirmed the payment of ${amount} yet`}>
      It will show here when it does. If you left the checkout without paying, nothing is charged.
    </Notice>
  );
}
