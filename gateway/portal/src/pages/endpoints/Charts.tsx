import { NativeSelect, SimpleGrid, Text, Title } from "@mantine/core";

import { type ChartProps, QueryState, Section, TimeSeriesChart, useGet, useUrlState } from "@/kit";

import { type Endpoint, formatMs, POLL_MS } from "./endpoint";
import { isServer } from "./engines";
import { timeline } from "./timeline";

const SPANS = ["5", "15", "60"];

export function Charts({ endpoint: { name, engine } }: { endpoint: Endpoint }) {
  const [wanted, setMinutes] = useUrlState("minutes", "5");
  const minutes = SPANS.includes(wanted) ? wanted : "5";
  const query = useGet("/api/v1/endpoints/{name}/metrics", { params: { path: { name } }, poll: POLL_MS });
  const { dataUpdatedAt } = query;
  return (
    <Section
      title="Traffic"
      description="Live. The newest point is still filling."
      actions={
        <NativeSelect
          aria-label="Period"
          value={minutes}
          data={SPANS.map((value) => ({ value, label: `Last ${value} minutes` }))}
          onChange={(event) => setMinutes(event.target.value)}
        />
      }
    >
      <QueryState query={query}>
        {(metrics) => {
          const { x, rate, latency, batchSize } = timeline(metrics, dataUpdatedAt, 60 * Number(minutes));
          return (
            <SimpleGrid cols={{ base: 1, lg: isServer(engine) ? 2 : 3 }}>
              <Panel label="Rate" unit="requests a second" x={x} series={rate} />
              <Panel label="Latency" unit="mean of queue and run" x={x} series={latency} formatValue={formatMs} />
              {!isServer(engine) && <Panel label="Batch size" unit="mean rows in a run" x={x} series={batchSize} />}
            </SimpleGrid>
          );
        }}
      </QueryState>
    </Section>
  );
}

function Panel({ unit, ...chart }: ChartProps<number> & { unit: string }) {
  return (
    <div className="panel">
      <Title order={3} mb="xs">
        {chart.label}{" "}
        <Text span size="xs" c="dimmed">
          {unit}
        </Text>
      </Title>
      <TimeSeriesChart {...chart} height={170} />
    </div>
  );
}
