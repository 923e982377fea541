import { SimpleGrid } from "@mantine/core";

import { Details, formatDuration, formatNumber, Section, TextLink, Time, useTenant } from "@/kit";

import { formatLabels } from "../endpoints/endpoint";
import { type Index, METRICS, STORAGES } from "./words";

export function IndexDetails({ index }: { index: Index }) {
  const { to } = useTenant();
  const { embeddings_endpoint: endpoint, min_replicas } = index;
  return (
    <SimpleGrid cols={{ base: 1, lg: 2 }}>
      <Section title="Definition" panel>
        <Details
          items={{
            Dimension: formatNumber(index.dimension),
            Metric: METRICS[index.metric].label,
            Storage: STORAGES[index.storage].label,
            "Embeddings endpoint": endpoint && <TextLink to={to("endpoints", endpoint)}>{endpoint}</TextLink>,
            Created: <Time value={index.created_at} />,
            Labels: formatLabels(index.labels),
          }}
        />
      </Section>
      <Section title="Scaling" panel>
        <Details
          items={{
            "Fewest replicas": min_replicas,
            "Most replicas": index.max_replicas,
            "Unloads after": min_replicas === 0 && `${formatDuration(index.idle_timeout_seconds)} without a call`,
          }}
        />
      </Section>
    </SimpleGrid>
  );
}
