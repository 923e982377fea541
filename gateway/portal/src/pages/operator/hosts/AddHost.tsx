import type { Schemas } from "anser";
import { useState } from "react";

import { CodeBlock, FormDialog, NameField, SecretDialog, useClient, useForm } from "@/kit";

export function AddHost({ onClose }: { onClose: () => void }) {
  const { api } = useClient();
  const [host, setHost] = useState<Schemas["CreatedHost"]>();
  const form = useForm({
    initial: { name: "" },
    submit: async (body) => (await api.POST("/api/v1/operator/hosts", { body })).data,
    onDone: setHost,
  });
  if (host) {
    const commands = [
      "anser-host check    # says what is lacking, and lists the GPUs",
      `anser-host join ${host.token}`,
      "anser-host serve    # with --gpu TYPE=PCI for each GPU to offer",
    ];
    return (
      <SecretDialog title={`The token of ${host.name}`} secret={host.token} onClose={onClose}>
        It works once, within a day. On the hypervisor, as root:
        <CodeBlock code={commands.join("\n")} />
      </SecretDialog>
    );
  }
  return (
    <FormDialog form={form} title="Add a host" submit="Add host" onClose={onClose}>
      <NameField
        form={form}
        name="name"
        label="Name"
        placeholder="gpu-1"
        description="You get a token with which it joins."
        autoFocus
      />
    </FormDialog>
  );
}
