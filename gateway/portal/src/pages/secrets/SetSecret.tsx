import { Text } from "@mantine/core";

import { FormDialog, NameField, TextAreaField, useClient, useForm } from "@/kit";

import { named } from "../workloads/workload";

const MAX_BYTES = 32 * 1024;

interface Props {
  /** The secret that gets a new value. Without it, one is added. */
  replaced?: string;
  /** The API would overwrite one of these without a word. */
  taken: string[];
  onClose: () => void;
}

export function SetSecret({ replaced, taken, onClose }: Props) {
  const { api } = useClient();
  const form = useForm({
    initial: { name: replaced ?? "", value: "" },
    submit: ({ name, value }) => api.PUT("/api/v1/secrets/{name}", { ...named(name), body: { value } }),
    onDone: onClose,
  });
  return (
    <FormDialog
      form={form}
      title={replaced ? `Replace ${replaced}` : "Add a secret"}
      submit={replaced ? "Replace" : "Add secret"}
      onClose={onClose}
    >
      {replaced ? (
        <Text>The old value is lost. A workload that is running keeps it until its next start.</Text>
      ) : (
        <NameField
          form={form}
          name="name"
          label="Name"
          placeholder="WANDB_API_KEY"
          autoFocus
          check={(name) =>
            taken.includes(name) ? "There is one of this name. Replace its value from the list." : undefined
          }
        />
      )}
      <TextAreaField
        form={form}
        name="value"
        label="Value"
        required
        mono
        description="It is stored encrypted, and never shown again."
        check={(value) => (new Blob([value]).size > MAX_BYTES ? "It can have up to 32 KiB." : undefined)}
      />
    </FormDialog>
  );
}
