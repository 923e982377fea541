import type { Client, Schemas } from "anser";

import { isMissing, useLoad } from "@/kit";

import { hasEnded, named, type Workload } from "../../workloads/workload";

/** Slower than one job's page, as each refresh reads several logs. */
const POLL_MS = 5000;

export type Run = Schemas["JobMetrics"] & { job: Workload };

async function load({ api }: Client, name: string, signal: AbortSignal): Promise<Run[]> {
  const call = { ...named(name), signal };
  try {
    // In this order, a job that has ended comes with its last reports.
    const job = (await api.GET("/api/v1/jobs/{name}", call)).data;
    return [{ job, ...(await api.GET("/api/v1/jobs/{name}/metrics", call)).data }];
  } catch (error) {
    if (isMissing(error)) return [];
    throw error;
  }
}

/** A link outlives its jobs, so those that are gone are left out. */
export const useRuns = (names: string[]) =>
  useLoad<Run[]>(
    ["runs", names],
    async (client, signal) => (await Promise.all(names.map((name) => load(client, name, signal)))).flat(),
    { poll: (runs) => (runs?.some(({ job }) => !hasEnded(job)) ? POLL_MS : false) },
  );

export const metricOf = ({ metrics }: Run, name: string) => metrics.find((it) => it.name === name);

/** Every name that any run has, in order. */
export const namesIn = (runs: Run[], of: (run: Run) => string[]) => [...new Set(runs.flatMap(of))].sort();

export const metricNames = (runs: Run[]) => namesIn(runs, ({ metrics }) => metrics.map(({ name }) => name));
