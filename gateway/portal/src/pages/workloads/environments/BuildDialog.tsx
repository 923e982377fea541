import { Button, Group, Modal, Stack } from "@mantine/core";

import { Notice, QueryState, useGet } from "@/kit";

import { Log } from "../log/Log";
import { named, POLL_MS } from "../workload";

const STATES = {
  building: { tone: "busy", title: "Building. It goes on if you close this." },
  ready: { tone: "good", title: "Ready to use" },
  failed: { tone: "bad", title: "The build has failed" },
} as const;

export function BuildDialog({ name, onClose }: { name: string; onClose: () => void }) {
  const environment = useGet("/api/v1/environments/{name}", {
    ...named(name),
    poll: (it) => (it?.state === "building" ? POLL_MS : false),
  });
  return (
    <Modal opened title={`Environment ${name}`} size="xl" onClose={onClose}>
      <Stack>
        <QueryState query={environment}>
          {({ state, reason }) => <Notice {...STATES[state]}>{reason}</Notice>}
        </QueryState>
        <Log kind="build" name={name} title="Build log" />
        <Group justify="flex-end">
          <Button onClick={onClose}>Done</Button>
        </Group>
      </Stack>
    </Modal>
  );
}
