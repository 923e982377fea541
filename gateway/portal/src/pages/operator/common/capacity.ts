// Sums over machines.

import type { Schemas } from "anser";

import { useAll } from "@/kit";

type Machine = Schemas["Machine"];

export interface Use {
  held: number;
  total: number;
}

export const useMachines = () => useAll("/api/v1/operator/machines", { poll: 5000 });

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

export const heldOf = (gpu: Schemas["MachineGpu"]) => sum(gpu.holders.map(({ share }) => share));

export function capacityOf(machines: Machine[]): Record<"gpus" | "cores" | "memory", Use> {
  const gpus = machines.flatMap((machine) => machine.gpus);
  const over = (amount: (machine: Machine) => number) => sum(machines.map(amount));
  return {
    gpus: { held: sum(gpus.map(heldOf)), total: gpus.length },
    cores: { held: over((it) => it.used_cpu), total: over((it) => it.cpu) },
    memory: { held: over((it) => it.used_memory_bytes), total: over((it) => it.memory_bytes) },
  };
}

export interface Pool {
  isolation: Schemas["Isolation"];
  /** Absent for the machines without GPUs. */
  gpuType?: string;
  /** Each with only its GPUs of this type. One with several types is in several pools. */
  machines: Machine[];
}

export function poolsOf(machines: Machine[]): Pool[] {
  const pools = new Map<string, Pool>();
  for (const machine of machines) {
    const types = new Set(machine.gpus.map((gpu) => gpu.gpu_type));
    for (const gpuType of types.size ? types : [undefined]) {
      const key = `${machine.isolation} ${gpuType ?? ""}`;
      const pool = pools.get(key) ?? { isolation: machine.isolation, gpuType, machines: [] };
      pool.machines.push({ ...machine, gpus: machine.gpus.filter((gpu) => gpu.gpu_type === gpuType) });
      pools.set(key, pool);
    }
  }
  return [...pools].sort(([one], [other]) => one.localeCompare(other)).map(([, pool]) => pool);
}
