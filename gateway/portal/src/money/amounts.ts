import Big from "big.js";

import { useServerInfo } from "@/kit";

export const isPositive = (amount: string) => new Big(amount).gt(0);

export const checkPositive = (amount: string) => (isPositive(amount) ? undefined : "Enter more than 0.");

/** For money that changes hands, which has no fractions of a cent. */
export function usePayableCheck({ mayBeZero = false } = {}) {
  const format = new Intl.NumberFormat("en-US", { style: "currency", currency: useServerInfo().currency });
  // Browsers give some currencies fewer decimals than they have, so the server judges those.
  const decimals = Math.max(format.resolvedOptions().maximumFractionDigits ?? 0, 2);
  return (amount: string) => {
    if (!new Big(amount).round(decimals).eq(amount)) return `Use at most ${decimals} decimals.`;
    return mayBeZero ? undefined : checkPositive(amount);
  };
}
