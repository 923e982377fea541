import { Group, Skeleton, Text } from "@mantine/core";
import { lazy, Suspense } from "react";

const Plot = lazy(() => import("./Plot"));

export interface Series {
  label: string;
  /** One for each `x`. A null is a gap. */
  values: (number | null)[];
}

export interface ChartProps<X> {
  /** The accessible name. */
  label: string;
  /** Evenly spaced. */
  x: X[];
  series: Series[];
  formatX?: (x: X) => string;
  formatValue?: (value: number) => string;
  height?: number;
}

export const seriesColor = (index: number) => `var(--chart-${index % 8})`;

function Chart<X extends string | number>(props: ChartProps<X> & { kind: "lines" | "bars" }) {
  const { label, series, x, height = 220 } = props;
  if (x.length === 0 || series.length === 0) {
    return (
      <Group role="img" aria-label={`${label}: no data`} h={height} justify="center" c="dimmed">
        No data yet
      </Group>
    );
  }
  return (
    <div>
      <div role="img" aria-label={label} style={{ height, overflow: "hidden" }}>
        <Suspense fallback={<Skeleton height={height} aria-busy />}>
          <Plot {...(props as unknown as ChartProps<string | number>)} kind={props.kind} height={height} />
        </Suspense>
      </div>
      {series.length > 1 && (
        <Group gap="2px 16px" mt={6}>
          {series.map((one, index) => (
            <Group key={one.label} gap={6} wrap="nowrap">
              <span className="swatch" style={{ background: seriesColor(index) }} />
              <Text size="xs" c="dimmed">
                {one.label}
              </Text>
            </Group>
          ))}
        </Group>
      )}
    </div>
  );
}

const clock = (time: number) => new Date(time).toLocaleTimeString("en-GB");

/** `x` is in milliseconds since 1970. */
export function TimeSeriesChart(props: ChartProps<number>) {
  return <Chart formatX={clock} {...props} kind="lines" />;
}

export function StackedBarChart(props: ChartProps<string>) {
  return <Chart {...props} kind="bars" />;
}
