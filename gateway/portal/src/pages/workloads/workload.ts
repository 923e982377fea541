import type { Schemas } from "anser";

import { formatBytes, formatNumber } from "@/kit";

export type Workload = Schemas["Workload"];

/** The last part of a form's address. No name starts with an underscore, so it hides no workload. */
export const NEW = "_new";
export const POLL_MS = 2000;

export const hasEnded = ({ state }: Workload) => ["succeeded", "failed", "cancelled", "stopped"].includes(state);
export const canBeStopped = (workload: Workload) => !hasEnded(workload) && workload.state !== "stopping";

/** The options of a call to a route that has `{name}`. */
export const named = (name: string) => ({ params: { path: { name } } });

export const formatCores = (cpu: number) => `${formatNumber(cpu, 3)} ${cpu === 1 ? "core" : "cores"}`;

export function formatResources({ setup, nodes }: Workload): string {
  const { cpu, memory_bytes, gpu, gpu_type } = setup;
  const parts = [cpu && formatCores(cpu), memory_bytes && formatBytes(memory_bytes), gpu && `${gpu} × ${gpu_type}`];
  // A line may break only between them.
  const each = parts.flatMap((part) => (part ? part.replaceAll(" ", "\u00a0") : [])).join(", ");
  return nodes && nodes > 1 ? `${nodes}\u00a0nodes, each ${each}` : each;
}

export const ISOLATIONS: Record<Schemas["Isolation"], string> = { container: "Container", vm: "Virtual machine" };
