import { Group, Skeleton, Text } from "@mantine/core";
import { lazy, type ReactNode, Suspense } from "react";

const Plot = lazy(() => import("./Plot"));
const Curves = lazy(() => import("./Curves"));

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

export interface Curve {
  label: string;
  /** By rising `x`, which is a whole number. */
  points: { x: number; y: number }[];
}

export interface CurveProps {
  /** The accessible name. */
  label: string;
  /** What `x` counts, such as "Step". */
  unit: string;
  curves: Curve[];
  /** Leaves the points unjoined. */
  dots?: boolean;
  /** Every `y` must then be positive. */
  log?: boolean;
  height?: number;
}

export const seriesColor = (index: number) => `var(--chart-${index % 8})`;

interface FrameProps {
  label: string;
  legend: { label: string }[];
  isEmpty: boolean;
  height: number;
  children: ReactNode;
}

function Frame({ label, legend, isEmpty, height, children }: FrameProps) {
  if (isEmpty) {
    return (
      <Group role="img" aria-label={`${label}: no data`} h={height} justify="center" c="dimmed">
        No data yet
      </Group>
    );
  }
  return (
    <div>
      <div role="img" aria-label={label} style={{ height, overflow: "hidden" }}>
        <Suspense fallback={<Skeleton height={height} aria-busy />}>{children}</Suspense>
      </div>
      {legend.length > 1 && (
        <Group gap="2px 16px" mt={6}>
          {legend.map((one, index) => (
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

function Chart<X extends string | number>(props: ChartProps<X> & { kind: "lines" | "bars" }) {
  const { label, series, x, height = 220 } = props;
  return (
    <Frame label={label} legend={series} isEmpty={x.length === 0 || series.length === 0} height={height}>
      <Plot {...(props as unknown as ChartProps<string | number>)} kind={props.kind} height={height} />
    </Frame>
  );
}

/** Each curve has its own `x`, and neither axis need start at 0. */
export function CurveChart({ height = 220, ...props }: CurveProps) {
  const { label, curves } = props;
  return (
    <Frame label={label} legend={curves} isEmpty={curves.every(({ points }) => points.length === 0)} height={height}>
      <Curves {...props} height={height} />
    </Frame>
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
