import { Button, Group, Progress, Stack, Text } from "@mantine/core";

import { formatBytes } from "@/kit";

import type { UploadProgress } from "./upload";

export function Uploading({ stage, sent, total, onStop }: UploadProgress & { onStop: () => void }) {
  return (
    <Stack className="panel" gap={6} p="sm" mt="sm">
      <Progress value={Math.floor((100 * sent) / total)} aria-label="Upload" />
      <Group justify="space-between">
        <Text c="dimmed">{`${stage}: ${formatBytes(sent)} of ${formatBytes(total)}`}</Text>
        <Button variant="default" size="compact-sm" onClick={onStop}>
          Stop
        </Button>
      </Group>
    </Stack>
  );
}
