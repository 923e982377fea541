import type { Schemas } from "anser";

import { type Curve, formatMetric } from "@/kit";

export type Metric = Schemas["JobMetric"];

export const curveOf = (label: string, metric?: Metric): Curve => ({
  label,
  points: metric?.points.map(({ step, value }) => ({ x: step, y: value })) ?? [],
});

/** What was reported once, as a held-out score is, has nothing to plot. */
export const hasCurve = (metric?: Metric) => (metric?.points.length ?? 0) > 1;

export const formatLast = ({ last }: Metric) => (last == null ? "Not finite" : formatMetric(last));
