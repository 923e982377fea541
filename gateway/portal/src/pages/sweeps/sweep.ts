import type { Schemas } from "anser";

import { formatMetric } from "@/kit";

export type Sweep = Schemas["Sweep"];
export type Trial = Schemas["Trial"];

export const hasEnded = ({ state }: Sweep) => state !== "running" && state !== "stopping";

export const formatGoal = ({ goal, metric }: Sweep) => `${goal === "minimize" ? "Lowest" : "Highest"} ${metric}`;

export const formatProgress = ({ ended_trials, trials }: Sweep) => `${ended_trials} of ${trials}`;

export const formatScore = (trial?: Trial | null) => (trial?.score == null ? "—" : formatMetric(trial.score));

export function formatRange({ low, high, log, integer, values }: Schemas["SweepParameter"]): string {
  if (values) return values.join(", ");
  if (low == null || high == null) return "Given, or left out";
  return [`${low} to ${high}`, integer && "whole numbers", log && "on a log scale"].filter(Boolean).join(", ");
}
