import { Tooltip } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { AxisBottom, AxisLeft } from "@visx/axis";
import { scaleLinear } from "@visx/scale";
import { LinePath } from "@visx/shape";
import { type PointerEvent, useState } from "react";

import { formatMetric, formatNumber } from "../format";
import { type Curve, type CurveProps, seriesColor } from ".";
import { LABEL, MARGIN } from "./axes";

/** The last step's label is centred on the end of its axis. */
const RIGHT = 28;
const LABEL_WIDTH = 84;

/** A scale needs some width, even for one value. */
function extent(values: number[]): [number, number] {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = low === high ? Math.abs(low) / 10 || 1 : 0;
  return [low - room, high + room];
}

const nearest = (points: Curve["points"], x: number) =>
  points.reduce((best, point) => (Math.abs(point.x - x) < Math.abs(best.x - x) ? point : best));

/** Curves are thinned apart from each other, so each gives its own nearest point, within its length. */
function Readings({ curves, unit, dots, at }: Pick<CurveProps, "curves" | "unit" | "dots"> & { at: number }) {
  const covers = ({ points }: Curve) =>
    dots ? points.some(({ x }) => x === at) : points.some(({ x }) => x <= at) && points.some(({ x }) => x >= at);
  return (
    <>
      {unit} {formatNumber(at)}
      {curves.filter(covers).map(({ label, points }) => {
        const { x, y } = nearest(points, at);
        return <div key={label}>{`${label}: ${formatMetric(y)}${x === at ? "" : ` at ${formatNumber(x)}`}`}</div>;
      })}
    </>
  );
}

export default function Curves(props: CurveProps & { height: number }) {
  const { curves, dots, log, height } = props;
  const { ref, width } = useElementSize<HTMLDivElement>();
  const [pointed, setPointed] = useState<number>();
  const [right, bottom] = [Math.max(width - RIGHT, MARGIN.left), height - MARGIN.bottom];
  const all = curves.flatMap(({ points }) => points);
  const level = (value: number) => (log ? Math.log10(value) : value);
  const x = scaleLinear<number>({ domain: extent(all.map((it) => it.x)), range: [MARGIN.left + 8, right] });
  const y = scaleLinear<number>({ domain: extent(all.map((it) => level(it.y))), range: [bottom, MARGIN.top] }).nice(4);

  function point({ clientX, currentTarget }: PointerEvent) {
    setPointed(nearest(all, x.invert(clientX - currentTarget.getBoundingClientRect().left)).x);
  }
  return (
    <div ref={ref}>
      <Tooltip.Floating
        label={pointed !== undefined && <Readings {...props} at={pointed} />}
        disabled={pointed === undefined}
        fz="xs"
      >
        <svg width="100%" height={height} onPointerMove={point} onPointerLeave={() => setPointed(undefined)}>
          <AxisLeft
            hideAxisLine
            scale={y}
            left={MARGIN.left}
            tickValues={y.ticks(4).filter((tick) => !log || Number.isInteger(tick))}
            tickStroke="var(--border)"
            tickLineProps={{ x2: right - MARGIN.left }}
            tickFormat={(tick) => formatMetric(log ? 10 ** Number(tick) : Number(tick))}
            tickLabelProps={LABEL}
          />
          <AxisBottom
            hideAxisLine
            hideTicks
            scale={x}
            top={bottom}
            tickValues={x
              .ticks(Math.max((right - MARGIN.left) / LABEL_WIDTH, 2))
              .filter((it) => it >= 0 && it % 1 === 0)}
            tickFormat={(tick) => formatNumber(Number(tick))}
            tickLabelProps={LABEL}
          />
          {pointed !== undefined && (
            <line x1={x(pointed)} x2={x(pointed)} y1={MARGIN.top} y2={bottom} stroke="var(--mantine-color-dimmed)" />
          )}
          {curves.map(({ label, points }, index) => (
            <g key={label} className="curve" fill={seriesColor(index)}>
              {dots || points.length < 2 ? (
                points.map((it) => <circle key={it.x} cx={x(it.x)} cy={y(level(it.y))} r={4} />)
              ) : (
                <LinePath
                  data={points}
                  x={(it) => x(it.x)}
                  y={(it) => y(level(it.y))}
                  stroke={seriesColor(index)}
                  strokeWidth={1.75}
                />
              )}
            </g>
          ))}
        </svg>
      </Tooltip.Floating>
    </div>
  );
}
