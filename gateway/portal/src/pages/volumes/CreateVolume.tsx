import { FormDialog, NameField, parseBytes, Price, useClient, useForm } from "@/kit";

import { DiskField, type IsolationChoice, IsolationField } from "../workloads/form/fields";

export function CreateVolume({ onClose }: { onClose: () => void }) {
  const { api } = useClient();
  const form = useForm({
    initial: { name: "", size: "10 GiB", isolation: "" as IsolationChoice },
    submit: ({ name, size, isolation }) =>
      api.POST("/api/v1/volumes", { body: { name, size_bytes: parseBytes(size), isolation: isolation || undefined } }),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title="Create a volume" submit="Create volume" onClose={onClose}>
      <NameField form={form} name="name" label="Name" placeholder="datasets" autoFocus />
      <DiskField
        form={form}
        name="size"
        path="size_bytes"
        label="Size"
        description="All of it is billed, used or not."
      />
      <IsolationField
        form={form}
        name="isolation"
        label="Isolation"
        description="Of the workloads that use it. A volume is for containers or for VMs."
      />
      <Price diskBytes={parseBytes(form.values.size)} />
    </FormDialog>
  );
}
