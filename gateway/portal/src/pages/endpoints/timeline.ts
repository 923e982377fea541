// The API's sparse points, as the series of a chart.

import type { Schemas } from "anser";

import type { Series } from "@/kit";

type Point = Schemas["MetricPoint"];

/** Every interval of the last `seconds`, with a series for each version that was called in them. */
export function timeline({ interval_seconds, items }: Schemas["MetricSeries"], now: number, seconds: number) {
  const step = interval_seconds * 1000;
  const startOf = (point: Point) => Math.floor(Date.parse(point.time) / step) * step;
  // The server's clock may be ahead of this one.
  const end = Math.max(Math.floor(now / step) * step, ...items.map(startOf));
  const steps = Math.ceil(seconds / interval_seconds);
  const x = Array.from({ length: steps }, (_, index) => end - (steps - 1 - index) * step);
  const shown = items.filter((point) => startOf(point) > end - steps * step);
  const versions = [...new Set(shown.map(({ version }) => version))].sort((one, other) => one - other);
  const points = new Map(shown.map((point) => [`${point.version} ${startOf(point)}`, point]));

  const byVersion = (read: (point?: Point) => number | null): Series[] =>
    versions.map((version) => ({
      label: `Version ${version}`,
      values: x.map((time) => read(points.get(`${version} ${time}`))),
    }));

  const errors = byVersion((point) => point?.errors_per_second ?? 0)
    .filter(({ values }) => values.some(Boolean))
    .map(({ label, values }) => ({ label: `${label}, errors`, values }));

  return {
    x,
    rate: [...byVersion((point) => point?.requests_per_second ?? 0), ...errors],
    latency: byVersion((point) => (point?.mean_run_ms == null ? null : point.mean_run_ms + (point.mean_queue_ms ?? 0))),
    batchSize: byVersion((point) => point?.mean_batch_rows ?? null),
  };
}
