// The server's rules for prices. Its own refusals do not say which of many fields is at fault.

import Big from "big.js";

import { formatNumber } from "@/kit";

import { type Draft, productOf, type Row, textOf } from "./draft";

export const MAX_PRICES = 100;
export const MAX_TIERS = 20;
const MAX_PRICE = 1_000_000;

export const checkPrice = (price: string) =>
  new Big(price).gt(MAX_PRICE) ? `Enter at most ${formatNumber(MAX_PRICE)}.` : undefined;

export const checkGpuType = (type: string) =>
  /^[a-z\d][\w.-]{0,31}$/i.test(type) ? undefined : "Use up to 32 letters, digits, _, - and .";

export function checkPricedOnce(draft: Draft, row: Row) {
  const { meter, gpu_type } = productOf(draft, row);
  const first = draft.prices.find((price) => {
    const other = productOf(draft, price.row);
    return other.meter === meter && other.gpu_type === gpu_type;
  });
  return first?.row === row ? undefined : "This has a price already.";
}

export function checkRises(draft: Draft, tierBefore: Row | undefined, end: string) {
  const start = tierBefore ? Number(textOf(draft, tierBefore, "up_to")) : 0;
  return Number(end) <= start ? `Enter more than ${formatNumber(start)}.` : undefined;
}

/** For a tiering or a form of QPS. */
export function checkKnownInTime({ payment }: Draft, kind: string) {
  const isKnownLater = ["volume", "daily_peak", "percentile"].includes(kind);
  return isKnownLater && payment === "prepaid" ? "This is known only later, so it needs a postpaid plan." : undefined;
}
