import { Bar, CartesianGrid, ComposedChart, Line, ResponsiveContainer, Tooltip, XAxis, YAxis } from "recharts";

import { formatNumber } from "../format";
import { type ChartProps, seriesColor } from ".";

const AXIS = { tickLine: false, axisLine: false, tick: { fontSize: 11, fill: "var(--mantine-color-dimmed)" } };
const TOOLTIP = {
  background: "var(--mantine-color-body)",
  border: "1px solid var(--border)",
  borderRadius: 6,
  fontSize: 12,
};

/** A value between two gaps is on no line, and would not show. */
const loneDot =
  (values: (number | null)[], series: number) =>
  ({ cx, cy, index }: { cx?: number; cy?: number; index: number }) => {
    const isLone = values[index] != null && values[index - 1] == null && values[index + 1] == null;
    return isLone ? <circle key={index} cx={cx} cy={cy} r={2.5} fill={seriesColor(series)} /> : null;
  };

export default function Plot(props: ChartProps<string | number> & { kind: "lines" | "bars"; height: number }) {
  const { kind, x, series, height, formatX = String, formatValue = (value: number) => formatNumber(value) } = props;
  const rows = x.map((at, row) => ({
    at,
    ...Object.fromEntries(series.map(({ values }, index) => [`y${index}`, values[row]])),
  }));
  const scale = kind === "lines" ? { type: "number" as const, domain: ["dataMin", "dataMax"] } : {};
  return (
    <ResponsiveContainer width="100%" height={height}>
      <ComposedChart data={rows} margin={{ top: 8, right: 8, bottom: 0, left: 0 }} accessibilityLayer={false}>
        <CartesianGrid vertical={false} stroke="var(--border)" />
        <XAxis {...AXIS} {...scale} dataKey="at" minTickGap={32} tickFormatter={(at) => formatX(at)} />
        <YAxis {...AXIS} width={64} tickFormatter={(value) => formatValue(value)} />
        <Tooltip
          isAnimationActive={false}
          contentStyle={TOOLTIP}
          itemStyle={{ color: "var(--mantine-color-text)", padding: 0 }}
          cursor={{ stroke: "var(--border)" }}
          labelFormatter={(at) => formatX(at as string | number)}
          formatter={(value) => formatValue(Number(value))}
        />
        {series.map(({ label, values }, index) => {
          const shared = { name: label, dataKey: `y${index}`, isAnimationActive: false };
          return kind === "lines" ? (
            <Line key={label} {...shared} stroke={seriesColor(index)} strokeWidth={1.75} dot={loneDot(values, index)} />
          ) : (
            <Bar key={label} {...shared} fill={seriesColor(index)} stackId="all" maxBarSize={32} />
          );
        })}
      </ComposedChart>
    </ResponsiveContainer>
  );
}
