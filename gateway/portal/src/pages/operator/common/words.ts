import type { Schemas } from "anser";

import { formatNumber, formatWord } from "@/kit";

export const METERS: Record<string, string> = {
  requests: "Requests",
  tokens: "Tokens",
  input_tokens: "Input tokens",
  output_tokens: "Output tokens",
  inference_seconds: "Inference seconds",
  gpu_hours: "GPU-hours",
  cpu_hours: "Core-hours",
  memory_gib_hours: "Memory, GiB-hours",
  storage_gib_months: "Storage, GiB-months",
};

const ITEMS: Record<string, string> = {
  ...METERS,
  reserved_qps: "Reserved QPS, hours",
  excess_requests: "Requests above reserved QPS",
  daily_peak_qps: "Daily peak QPS",
  percentile_qps: "95th percentile QPS",
};

export function meterName(meter: string, ...details: (string | false | null | undefined)[]): string {
  const [name, shown] = [ITEMS[meter] ?? formatWord(meter), details.filter(Boolean)];
  return shown.length ? `${name} (${shown.join(", ")})` : name;
}

/** Reads an invoice's item, such as `gpu_hours:h100/preemptible`. */
export function splitItem(item: string) {
  const [meter = item, ...details] = item.split(/[:/]/);
  return { meter, details };
}

export function itemName(item: string): string {
  const { meter, details } = splitItem(item);
  return meterName(meter, ...details);
}

export const KINDS: Record<Schemas["WorkloadKind"], string> = {
  job: "Job",
  workspace: "Workspace",
  build: "Build",
  vm: "VM",
};

export const ISOLATIONS: Record<Schemas["Isolation"], string> = { container: "Containers", vm: "Virtual machines" };

export const counted = (count: number, noun: string) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const optionsOf = (labels: Record<string, string>) =>
  Object.entries(labels).map(([value, label]) => ({ value, label }));
