import type { Schemas } from "anser";
import Big from "big.js";

import { formatNumber } from "./format";

export interface Use {
  cpu?: number;
  memoryBytes?: number;
  gpu?: number;
  gpuType?: string | null;
  diskBytes?: number;
  preemptible?: boolean;
  /** It answers requests. `shared` is in a shared worker, whose engine time is metered. */
  requests?: "shared" | "dedicated";
  /** It is an embedding model. */
  tokens?: boolean;
  /** It is a language model. */
  generates?: boolean;
}

const GIB = 2 ** 30;
const QPS_FORMS = {
  reserved: "reserved QPS",
  daily_peak: "each day's peak QPS",
  percentile: "the month's 95th percentile of QPS",
};

/** What a use costs at each meter's first paid tier, with notes on what would change that. */
export function quote(plan: Schemas["Plan"], use: Use) {
  const notes: string[] = [];

  function cost(meter: string, unit: string, quantity: number | undefined, gpuType?: string | null): Big {
    if (!quantity || !Number.isFinite(quantity) || quantity < 0) return new Big(0);
    const prices = plan.prices.filter((price) => price.meter === meter);
    // A plan has its GPU types in lower case, however they were typed.
    const typed = prices.find((it) => gpuType && it.gpu_type === gpuType.toLowerCase());
    const price = typed ?? prices.find((it) => !it.gpu_type);
    if (!gpuType && prices.some((it) => it.gpu_type)) notes.push("Some types of GPU have a price of their own.");
    const [tier] = price?.graduated ?? price?.volume ?? [];
    if (price?.free) notes.push(`The first ${formatNumber(price.free)} ${unit} of each month are free.`);
    if (tier?.up_to) notes.push(`The price changes after ${formatNumber(tier.up_to)} paid ${unit} in a month.`);
    return new Big(price?.unit_price ?? tier?.unit_price ?? 0).times(quantity);
  }

  // A sum over resources is shown rounded, and a plan's own price in full.
  const lines: { amount: string; per: string; exact: boolean }[] = [];
  const add = (amount: Big, per: string, exact = true) =>
    lines.push({ amount: amount.round(12).toFixed(), per, exact });
  const addIfPriced = (amount: Big, per: string) => amount.gt(0) && add(amount, per);

  if (use.cpu || use.memoryBytes || use.gpu) {
    const discount = use.preemptible ? plan.preemptible_discount_percent : 0;
    const hourly = cost("cpu_hours", "core-hours", use.cpu)
      .plus(cost("memory_gib_hours", "GiB-hours", (use.memoryBytes ?? 0) / GIB))
      .plus(cost("gpu_hours", "GPU-hours", use.gpu, use.gpuType));
    add(hourly.times(100 - discount).div(100), "per hour", false);
    if (discount) notes.push(`This includes ${discount}% off for being preemptible.`);
  }
  if (use.requests) add(cost("requests", "requests", 1000), "per 1,000 requests");
  if (use.requests === "shared")
    addIfPriced(cost("inference_seconds", "engine seconds", 1), "per second of engine time");
  if (use.requests && plan.qps) notes.push(`Your plan also charges for ${QPS_FORMS[plan.qps.form]}.`);
  if (use.tokens) addIfPriced(cost("tokens", "tokens", 1_000_000), "per million tokens");
  if (use.generates) {
    add(cost("input_tokens", "input tokens", 1_000_000), "per million input tokens");
    add(cost("output_tokens", "output tokens", 1_000_000), "per million output tokens");
  }
  if (use.diskBytes) add(cost("storage_gib_months", "GiB-months", use.diskBytes / GIB), "per month for storage", false);
  return { lines, notes };
}
