import { Text } from "@mantine/core";
import type { ReactNode } from "react";

import { CheckboxField } from "./form/fields";
import { FormDialog } from "./form/Form";
import { useForm } from "./form/useForm";

interface ExportProps {
  tenant: string;
  download: (query: { volumes: boolean }) => Promise<void> | void;
  children?: ReactNode;
  onClose: () => void;
}

/** For all that a tenant has, as its owner or the operator gets it. */
export function ExportDialog({ tenant, download, children, onClose }: ExportProps) {
  const form = useForm({ initial: { volumes: true }, submit: async (query) => download(query), onDone: onClose });
  return (
    <FormDialog form={form} title={`Export ${tenant}`} submit="Download" onClose={onClose}>
      <Text>
        One zip archive has its records, models, logs, outputs, invoices and usage. It lacks the values of secrets,
        workspaces' home folders and VMs' disks.
      </Text>
      <CheckboxField form={form} name="volumes" label="Include the files in volumes" />
      {children}
    </FormDialog>
  );
}
