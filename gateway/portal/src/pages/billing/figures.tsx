import { Money, Stat, useMoney } from "@/kit";

import { type Account, effectiveCap } from "./account";

export function BalanceStat({ account: { balance, payment } }: { account: Account }) {
  const hint = payment === "prepaid" ? "Prepaid: usage is taken from it" : "Postpaid: what is below zero is invoiced";
  return <Stat label="Balance" value={<Money amount={balance} />} hint={hint} />;
}

export function SpentStat({ account }: { account: Account }) {
  const money = useMoney();
  const cap = effectiveCap(account);
  const hint = cap ? `Before tax, of a cap of ${money(cap)}` : "Before tax, with no cap";
  return <Stat label="Spent this month" value={<Money amount={account.spent} />} hint={hint} />;
}
