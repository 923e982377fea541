// An endpoint's options, between the text of a form and the API's fields.

import type { Schemas } from "anser";

import { formatBytes, optional, type Pairs, parseBytes } from "@/kit";

import type { Endpoint } from "./endpoint";

export const DEFAULT_SCALING = { min_replicas: "0", max_replicas: "", idle_timeout_seconds: "300" };
export type Scaling = typeof DEFAULT_SCALING;

/** The server's own defaults. */
export const DEFAULTS = {
  home: "shared" as "shared" | Schemas["Isolation"],
  cpu: "1",
  memory_bytes: "2 GiB",
  gpu_type: "",
  gpu: "1",
  ...DEFAULT_SCALING,
  advanced: false,
  batching: "auto" as Schemas["Batching"],
  max_batch_rows: "1024",
  latency_target_ms: "100",
  timeout_ms: "60000",
  max_queue: "2048",
  max_wait_ms: "10000",
  labels: [] as Pairs,
};

export type Settings = typeof DEFAULTS;

const LIMITS = ["max_batch_rows", "latency_target_ms", "timeout_ms", "max_queue", "max_wait_ms"] as const;
const SCALING = ["min_replicas", "max_replicas", "idle_timeout_seconds"] as const;

/** It reads back as the same number. */
const exactSize = (bytes: number) => (parseBytes(formatBytes(bytes)) === bytes ? formatBytes(bytes) : `${bytes} B`);

export const scalingOf = (scaled: Pick<Endpoint, keyof Scaling>) =>
  Object.fromEntries(SCALING.map((name) => [name, String(scaled[name] ?? "")])) as Scaling;

export const scalingOptions = (scaling: Scaling) =>
  Object.fromEntries(SCALING.map((name) => [name, optional(scaling[name], Number)]));

export function settingsOf(endpoint: Endpoint): Settings {
  const { resources, batching, labels } = endpoint;
  return {
    ...DEFAULTS,
    ...scalingOf(endpoint),
    ...Object.fromEntries(LIMITS.map((name) => [name, String(endpoint[name] ?? "")])),
    ...(resources && {
      home: resources.isolation,
      cpu: String(resources.cpu),
      memory_bytes: exactSize(resources.memory_bytes),
      gpu_type: resources.gpu_type ?? "",
      gpu: String(resources.gpu || DEFAULTS.gpu),
    }),
    batching,
    labels: Object.entries(labels),
  };
}

/** A resource of 0 takes the request back. */
export function resourcesOf({ home, cpu, memory_bytes, gpu, gpu_type }: Settings) {
  if (home === "shared") return { isolation: "container" as const, cpu: 0, memory_bytes: 0, gpu: 0 };
  return {
    isolation: home,
    cpu: Number(cpu),
    memory_bytes: parseBytes(memory_bytes) ?? 0,
    gpu: gpu_type ? Number(gpu) : 0,
    gpu_type: optional(gpu_type),
  };
}

function optionsOf(settings: Settings): Record<string, unknown> {
  const limits = LIMITS.map((name) => [name, optional(settings[name], Number)]);
  return {
    ...resourcesOf(settings),
    ...scalingOptions(settings),
    ...Object.fromEntries(limits),
    batching: settings.batching,
  };
}

export const differing = <T>(before: Record<string, T>, after: Record<string, T>) =>
  Object.fromEntries(Object.entries(after).filter(([name, value]) => value !== before[name]));

export function labelChanges(before: Pairs, after: Pairs): Record<string, string> {
  // An empty value removes a label.
  const labels = Object.fromEntries([...before.map(([name]) => [name, ""]), ...after]);
  return differing<string>(Object.fromEntries(before), labels);
}

/** Only what differs, so that a change which someone else has made meanwhile stays. */
export function changes(before: Settings, after: Settings): Schemas["Deployment"] {
  return {
    ...differing(optionsOf(before), optionsOf(after)),
    labels: labelChanges(before.labels, after.labels),
  };
}
