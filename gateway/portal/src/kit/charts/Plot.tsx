import { Tooltip } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { AxisBottom, AxisLeft } from "@visx/axis";
import { scaleBand, scaleLinear } from "@visx/scale";
import { LinePath } from "@visx/shape";
import { useState } from "react";

import { formatNumber } from "../format";
import { type ChartProps, type Series, seriesColor } from ".";
import { LABEL, MARGIN } from "./axes";

const LABEL_WIDTH = 84;
const MAX_BAR_WIDTH = 32;

interface Marks {
  series: Series[];
  /** The middle of a row's column. */
  x: (row: number) => number;
  y: (value: number) => number;
}

/** The height of the first `count` series together. */
const stacked = (series: Series[], count: number, row: number) =>
  series.slice(0, count).reduce((sum, { values }) => sum + (values[row] ?? 0), 0);

function Lines({ series, x, y }: Marks) {
  return series.map(({ label, values }, index) => (
    <g key={label} fill={seriesColor(index)}>
      <LinePath
        data={values}
        defined={(value) => value !== null}
        x={(_, row) => x(row)}
        y={(value) => y(value ?? 0)}
        stroke={seriesColor(index)}
        strokeWidth={1.75}
      />
      {values.map((value, row) => {
        // A value between two gaps is on no line, and would not show.
        const isLone = value !== null && values[row - 1] == null && values[row + 1] == null;
        return isLone && <circle key={row} cx={x(row)} cy={y(value)} r={2.5} />;
      })}
    </g>
  ));
}

function Bars({ series, x, y, width }: Marks & { width: number }) {
  return series.map(({ label, values }, index) => (
    <g key={label} className="bars" fill={seriesColor(index)}>
      {values.map((value, row) => {
        const [from, to] = [y(stacked(series, index, row)), y(stacked(series, index + 1, row))];
        const box = { x: x(row) - width / 2, y: Math.min(from, to), width, height: Math.abs(from - to) };
        return value ? <rect key={row} {...box} /> : null;
      })}
    </g>
  ));
}

export default function Plot(props: ChartProps<string | number> & { kind: "lines" | "bars"; height: number }) {
  const { kind, series, height, formatX = String, formatValue = (value: number) => formatNumber(value) } = props;
  const { ref, width } = useElementSize<HTMLDivElement>();
  const [pointed, setPointed] = useState<number>();
  const [right, bottom] = [Math.max(width - MARGIN.right, MARGIN.left), height - MARGIN.bottom];
  const names = props.x.map((at) => formatX(at));
  const rows = [...names.keys()];
  const heights = series.flatMap(({ values }, index) =>
    values.map((value, row) => (kind === "bars" ? stacked(series, index + 1, row) : (value ?? 0))),
  );
  const domain = [Math.min(0, ...heights), Math.max(0, ...heights) || 1];
  const y = scaleLinear<number>({ domain, range: [bottom, MARGIN.top] }).nice(4);
  const columns = scaleBand({ domain: rows, range: [MARGIN.left, right] });
  const step = columns.bandwidth();
  const x = (row: number) => (columns(row) ?? 0) + step / 2;
  const labelled = rows.filter((row) => row % Math.ceil(LABEL_WIDTH / step) === 0 && x(row) < width - LABEL_WIDTH / 3);

  const readings = (row: number) => (
    <>
      {names[row]}
      {series.map(({ label, values: { [row]: value } }) => (
        <div key={label}>{value != null && `${label}: ${formatValue(value)}`}</div>
      ))}
    </>
  );
  return (
    <div ref={ref}>
      <Tooltip.Floating label={pointed !== undefined && readings(pointed)} disabled={pointed === undefined} fz="xs">
        <svg width="100%" height={height}>
          <AxisLeft
            hideAxisLine
            scale={y}
            left={MARGIN.left}
            numTicks={4}
            tickStroke="var(--border)"
            tickLineProps={{ x2: right - MARGIN.left }}
            tickFormat={(value) => formatValue(Number(value))}
            tickLabelProps={LABEL}
          />
          <AxisBottom
            hideAxisLine
            hideTicks
            scale={columns}
            top={bottom}
            tickValues={labelled}
            tickFormat={(row) => names[row]}
            tickLabelProps={LABEL}
          />
          {kind === "lines" ? (
            <Lines series={series} x={x} y={y} />
          ) : (
            <Bars series={series} x={x} y={y} width={Math.min(step * 0.8, MAX_BAR_WIDTH)} />
          )}
          <g fill="var(--mantine-color-dimmed)" onPointerLeave={() => setPointed(undefined)}>
            {rows.map((row) => (
              <rect
                key={row}
                x={columns(row)}
                width={step}
                height={bottom}
                opacity={row === pointed ? 0.15 : 0}
                onPointerEnter={() => setPointed(row)}
              />
            ))}
          </g>
        </svg>
      </Tooltip.Floating>
    </div>
  );
}
