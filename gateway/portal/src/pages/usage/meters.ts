import { formatWord } from "@/kit";

interface Meter {
  name: string;
  /** What its quantities count. */
  units: string;
  /** A price is quoted for `count` units, where that of one would be mostly zeros. */
  per: string;
  count?: number;
}

export const METERS: Record<string, Meter> = {
  requests: { name: "Requests", units: "requests", per: "1,000 requests", count: 1000 },
  tokens: { name: "Tokens", units: "tokens", per: "million tokens", count: 1_000_000 },
  input_tokens: { name: "Input tokens", units: "tokens", per: "million tokens", count: 1_000_000 },
  output_tokens: { name: "Output tokens", units: "tokens", per: "million tokens", count: 1_000_000 },
  inference_seconds: { name: "Engine time", units: "seconds", per: "second" },
  gpu_hours: { name: "GPU", units: "GPU-hours", per: "GPU-hour" },
  cpu_hours: { name: "CPU", units: "core-hours", per: "core-hour" },
  memory_gib_hours: { name: "Memory", units: "GiB-hours", per: "GiB-hour" },
  storage_gib_months: { name: "Storage", units: "GiB-months", per: "GiB-month" },
};

export const meterOf = (meter: string): Meter => METERS[meter] ?? { name: formatWord(meter), units: "", per: "unit" };

/** Such as "GPU (h100, preemptible)". */
export function productName(product: { meter: string; gpu_type?: string | null; preemptible?: boolean }): string {
  const details = [product.gpu_type, product.preemptible && "preemptible"].filter(Boolean).join(", ");
  return meterOf(product.meter).name + (details && ` (${details})`);
}
