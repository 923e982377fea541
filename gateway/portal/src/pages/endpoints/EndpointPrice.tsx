import { Stack, Text } from "@mantine/core";

import { Price, useServerInfo } from "@/kit";

import { counted } from "./endpoint";
import { type Engine, runsCode } from "./engines";
import { DEFAULTS, resourcesOf, type Settings } from "./settings";

interface Props {
  settings: Settings;
  engine?: Engine;
  embedding?: boolean;
}

/** Whether it pays for its replicas' time, which a server can ask of all that run code. */
export function usePaysByTime({ home }: Settings, engine?: Engine): boolean {
  const info = useServerInfo();
  return home !== "shared" || (runsCode(engine) && info.bills_code_by_time);
}

/** The price of one version, with as many replicas as it has whenever it is loaded. */
export function EndpointPrice({ settings, engine, embedding }: Props) {
  const metered = { tokens: embedding, generates: engine === "openai" };
  if (!usePaysByTime(settings, engine)) return <Price requests="shared" {...metered} />;
  const { cpu, memory_bytes, gpu, gpu_type } = resourcesOf(
    settings.home === "shared" ? { ...DEFAULTS, home: "container" } : settings,
  );
  const [fewest, most] = [Number(settings.min_replicas) || 0, Number(settings.max_replicas) || 0];
  const replicas = Math.max(fewest, 1);
  return (
    <Stack gap={4}>
      <Price
        requests="dedicated"
        {...metered}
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
