import { ActionIcon, Button, Checkbox, Group, Input, NativeSelect, Stack, TextInput } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus, X } from "lucide-react";

import { type FieldProps, useField } from "@/kit";

export type Mounts = Schemas["Mount"][];

function checkMounts(mounts: Mounts) {
  if (mounts.some(({ path }) => path && !path.startsWith("/"))) return "Give an absolute path, such as /data.";
  return new Set(mounts.map(({ volume }) => volume)).size < mounts.length ? "A volume appears twice." : undefined;
}

export function MountsField<Values extends object>(
  props: FieldProps<Values, Mounts> & { volumes: Schemas["Volume"][] },
) {
  const { value: mounts, set, input } = useField(props, checkMounts);
  const names = props.volumes.map(({ name }) => name);
  const unused = names.find((name) => !mounts.some(({ volume }) => volume === name));
  const description = names.length
    ? input.description
    : "You have no volumes for it yet. Create them on the page Volumes.";
  return (
    <Input.Wrapper label={input.label} description={description} error={input.error} labelElement="div">
      <Stack gap={6} my={4} align="flex-start">
        {mounts.map((mount, index) => {
          const change = (fields: Partial<Schemas["Mount"]>) => set(mounts.with(index, { ...mount, ...fields }));
          return (
            <Group key={index} gap={8} w="100%">
              <NativeSelect
                aria-label={`Volume ${index + 1}`}
                flex="1 1 130px"
                data={[...new Set([...names, mount.volume])]}
                value={mount.volume}
                onChange={(event) => change({ volume: event.target.value })}
              />
              <TextInput
                aria-label={`Path of volume ${index + 1}`}
                flex="1 1 130px"
                placeholder={`/volumes/${mount.volume}`}
                value={mount.path ?? ""}
                onChange={(event) => change({ path: event.target.value || undefined })}
              />
              <Checkbox
                label="Read-only"
                checked={mount.read_only ?? false}
                onChange={(event) => change({ read_only: event.target.checked })}
              />
              <ActionIcon
                variant="subtle"
                color="gray"
                aria-label={`Remove volume ${index + 1}`}
                onClick={() => set(mounts.toSpliced(index, 1))}
              >
                <X size={14} />
              </ActionIcon>
            </Group>
          );
        })}
        <Button
          variant="default"
          size="xs"
          leftSection={<Plus size={14} />}
          disabled={!unused}
          onClick={() => unused && set([...mounts, { volume: unused }])}
        >
          Add volume
        </Button>
      </Stack>
    </Input.Wrapper>
  );
}
