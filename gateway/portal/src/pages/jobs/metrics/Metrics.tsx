import { SimpleGrid } from "@mantine/core";
import type { UseQueryResult } from "@tanstack/react-query";
import type { Schemas } from "anser";

import { QueryState, Section, Stat, Stats } from "@/kit";

import { CurvePanel } from "./CurvePanel";
import { curveOf, formatLast, hasCurve } from "./reports";

/** Nothing for a job that reports none, as many do. */
export function Metrics({ query }: { query: UseQueryResult<Schemas["JobMetrics"]> }) {
  if (!query.error && !query.data?.metrics.length) return null;
  return (
    <Section title="Metrics">
      <QueryState query={query}>
        {({ metrics }) => {
          const [plotted, single] = [metrics.filter(hasCurve), metrics.filter((it) => !hasCurve(it))];
          return (
            <>
              {single.length > 0 && (
                <Stats>
                  {single.map((metric) => (
                    <Stat key={metric.name} label={metric.name} value={formatLast(metric)} />
                  ))}
                </Stats>
              )}
              {plotted.length > 0 && (
                <SimpleGrid cols={{ base: 1, md: Math.min(plotted.length, 2) }}>
                  {plotted.map((metric) => (
                    <CurvePanel
                      key={metric.name}
                      label={metric.name}
                      note={`last: ${formatLast(metric)}`}
                      unit="Step"
                      curves={[curveOf(metric.name, metric)]}
                      height={190}
                    />
                  ))}
                </SimpleGrid>
              )}
            </>
          );
        }}
      </QueryState>
    </Section>
  );
}
