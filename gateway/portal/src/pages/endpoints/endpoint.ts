// What several pages say about an endpoint.

import type { Schemas } from "anser";

import { formatBytes, formatNumber } from "@/kit";

import { ENGINES, runsCode } from "./engines";

export type Endpoint = Schemas["Endpoint"];

export const POLL_MS = 3000;

export const PROVIDERS = { cpu: "CPU", openvino: "OpenVINO", cuda: "CUDA", tensorrt: "TensorRT" };

export const counted = (count: number, noun: string) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatMs = (milliseconds: number) => `${formatNumber(milliseconds, milliseconds < 100 ? 2 : 0)} ms`;

export const formatVersion = ({ model, version }: Schemas["VersionName"]) => `${model} v${version}`;

export const formatLabels = (labels: Record<string, string>) =>
  Object.entries(labels)
    .map((label) => label.join("="))
    .join(", ") || undefined;

export function formatResources({ resources, engine }: Endpoint): string {
  if (!resources) return runsCode(engine) ? "Up to 1 core, 2 GiB" : "Shared worker";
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

/** Only ONNX Runtime has a choice of providers. */
export const formatEngine = ({ engine, execution }: Endpoint) =>
  engine === "onnx" ? `${ENGINES[engine]}: ${formatExecution(execution)}` : ENGINES[engine];

/** The server gives every embedding model this signature. */
export function isEmbedding({ inputs, outputs }: Schemas["Signature"]): boolean {
  const tensors = [...inputs, ...outputs].map(({ name, datatype, shape }) => `${name} ${datatype} ${shape.length}`);
  return tensors.join() === "text BYTES 1,embedding FP32 2";
}

/** A handler may declare the same tensors, but it counts no tokens, and its vectors can have any length. */
export const embeds = ({ engine, signature }: Endpoint) => !runsCode(engine) && isEmbedding(signature);

export function formatMeanLatency({ requests, queue_seconds, run_seconds }: Schemas["EndpointMetrics"]): string {
  return requests ? formatMs((1000 * (queue_seconds + run_seconds)) / requests) : "—";
}
