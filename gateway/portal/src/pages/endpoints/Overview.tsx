import { SimpleGrid } from "@mantine/core";

import { Details, formatDuration, formatNumber, Section, Stat, Stats, Time } from "@/kit";

import { Charts } from "./Charts";
import {
  counted,
  type Endpoint,
  formatEngine,
  formatLabels,
  formatMeanLatency,
  formatMs,
  formatResources,
} from "./endpoint";
import { isServer } from "./engines";
import { VersionLink } from "./VersionLink";

const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function Overview({ endpoint }: { endpoint: Endpoint }) {
  const { metrics, min_replicas, max_replicas, labels } = endpoint;
  const hasBatches = !isServer(endpoint.engine);
  return (
    <>
      <Stats>
        <Stat label="Answered" value={formatNumber(metrics.requests)} hint="Since the last change or restart" />
        <Stat
          label="Failed"
          value={formatNumber(metrics.failures)}
          hint={`And ${formatNumber(metrics.refusals)} refused`}
        />
        <Stat
          label="Mean latency"
          value={formatMeanLatency(metrics)}
          hint={
            hasBatches &&
            `${formatNumber(metrics.missed_latency_target)} over the target of ${formatMs(endpoint.latency_target_ms)}`
          }
        />
        {hasBatches && (
          <Stat
            label="Mean batch"
            value={metrics.runs ? counted(metrics.rows / metrics.runs, "row") : "—"}
            hint={`The largest had ${formatNumber(metrics.largest_run_rows)}`}
          />
        )}
      </Stats>
      <Charts endpoint={endpoint} />
      <SimpleGrid cols={{ base: 1, lg: 2 }}>
        <Section title="Scaling" panel>
          <Details
            items={{
              "Ready replicas": endpoint.ready_replicas,
              "Last decision": endpoint.scaling_reason ? capitalised(endpoint.scaling_reason) : "None yet",
              "Fewest replicas": min_replicas,
              "Most replicas": max_replicas ?? (isServer(endpoint.engine) ? 1 : "The server's choice"),
              "Unloads after":
                min_replicas === 0 && `${formatDuration(endpoint.idle_timeout_seconds)} without a request`,
              Resources: formatResources(endpoint),
            }}
          />
        </Section>
        <Section title="Serving" panel>
          <Details
            items={{
              Model: <VersionLink model={endpoint.model} version={endpoint.version} />,
              Deployed: <Time value={endpoint.deployed_at} />,
              Engine: formatEngine(endpoint),
              Batching:
                hasBatches &&
                (endpoint.batched
                  ? `Up to ${counted(endpoint.batch_size, "row")} in a run just now`
                  : `Off: ${endpoint.unbatched_reason}`),
              "Request timeout": formatDuration(endpoint.timeout_ms / 1000),
              Queue: `Up to ${counted(endpoint.max_queue, "request")}, or a wait of ${formatDuration(endpoint.max_wait_ms / 1000)}`,
              Labels: formatLabels(labels),
            }}
          />
        </Section>
      </SimpleGrid>
    </>
  );
}
