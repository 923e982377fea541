import { Stack, Text } from "@mantine/core";

import { Price } from "@/kit";

import { counted } from "./endpoint";
import { resourcesOf, type Settings } from "./settings";

/** The price of one version, with as many replicas as it has whenever it is loaded. */
export function EndpointPrice({ settings, embedding }: { settings: Settings; embedding: boolean }) {
  if (settings.home === "shared") return <Price requests="shared" tokens={embedding} />;
  const { cpu, memory_bytes, gpu, gpu_type } = resourcesOf(settings);
  const [fewest, most] = [Number(settings.min_replicas) || 0, Number(settings.max_replicas) || 0];
  const replicas = Math.max(fewest, 1);
  return (
    <Stack gap={4}>
      <Price
        requests="dedicated"
        tokens={embedding}
        cpu={cpu * replicas}
        memoryBytes={memory_bytes * replicas}
        gpu={gpu * replicas}
        gpuType={gpu_type}
      />
      <Text size="xs" c="dimmed">
        The hourly price is for {counted(replicas, "replica")}, {fewest ? "around the clock" : "while it is loaded"}.
        {most > replicas && ` Under load it can grow to ${most}, and each is paid for.`}
      </Text>
    </Stack>
  );
}
