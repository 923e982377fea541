// What several pages say about an endpoint.

import type { Schemas } from "anser";

import { formatBytes, formatNumber } from "@/kit";

export type Endpoint = Schemas["Endpoint"];

export const POLL_MS = 3000;

export const PROVIDERS = { cpu: "CPU", openvino: "OpenVINO", cuda: "CUDA", tensorrt: "TensorRT" };

export const counted = (count: number, noun: string) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatMs = (milliseconds: number) => `${formatNumber(milliseconds, milliseconds < 100 ? 2 : 0)} ms`;

export const formatVersion = ({ model, version }: Schemas["VersionName"]) => `${model} v${version}`;

export function formatResources(resources: Endpoint["resources"]): string {
  if (!resources) return "Shared worker";
  const { cpu, memory_bytes, gpu, gpu_type, isolation } = resources;
  return [
    counted(cpu, "core"),
    formatBytes(memory_bytes),
    gpu > 0 && `${formatNumber(gpu)} × ${gpu_type ?? "GPU"}`,
    isolation === "vm" && "in a VM",
  ]
    .filter(Boolean)
    .join(", ");
}

export function formatExecution({ provider, precision, threads }: Schemas["Execution"]): string {
  return [PROVIDERS[provider], precision === "int8" && "INT8", threads && counted(threads, "thread")]
    .filter(Boolean)
    .join(", ");
}

/** The server gives every embedding model this signature. */
export function isEmbedding({ inputs, outputs }: Schemas["Signature"]): boolean {
  const tensors = [...inputs, ...outputs].map(({ name, datatype, shape }) => `${name} ${datatype} ${shape.length}`);
  return tensors.join() === "text BYTES 1,embedding FP32 2";
}

export function formatMeanLatency({ requests, queue_seconds, run_seconds }: Schemas["EndpointMetrics"]): string {
  return requests ? formatMs((1000 * (queue_seconds + run_seconds)) / requests) : "—";
}
