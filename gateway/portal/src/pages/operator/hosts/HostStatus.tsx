import { Group } from "@mantine/core";
import type { Schemas } from "anser";

import { StatusBadge } from "@/kit";

import { counted } from "../common/words";

export function HostStatus({ host }: { host: Schemas["Host"] }) {
  const quarantined = host.gpus.filter(({ state }) => state === "quarantined").length;
  return (
    <Group gap={6}>
      <StatusBadge status={host.state} />
      {host.scheduling !== "open" && <StatusBadge status={host.scheduling} tone="warning" />}
      {quarantined > 0 && <StatusBadge status={`${counted(quarantined, "GPU")} in quarantine`} tone="warning" />}
    </Group>
  );
}
