import { Button, Stack, Text } from "@mantine/core";
import type { Schemas } from "anser";

import { ConfirmDialog, DialogButton, ExportDialog, saveLink, useClient } from "@/kit";

interface Props {
  tenant: Schemas["Tenant"];
}

export function ExportButton({ tenant: { name, deleted_at } }: Props) {
  // The cookie alone signs the operator's calls, so the browser can write this one straight to disk.
  const download = (volumes: boolean): void =>
    saveLink(`${name}.zip`, `/api/v1/operator/tenants/${encodeURIComponent(name)}/export?volumes=${volumes}`);
  if (deleted_at) {
    return (
      <Button variant="default" onClick={() => download(false)}>
        Export
      </Button>
    );
  }
  const dialog = (close: () => void) => (
    <ExportDialog tenant={name} download={({ volumes }) => download(volumes)} onClose={close}>
      <Text c="dimmed">
        The browser's downloads show whether it has arrived whole. It fails while another export of {name} is under way.
      </Text>
    </ExportDialog>
  );
  return <DialogButton dialog={dialog}>Export</DialogButton>;
}

export function DeleteButton({ tenant: { name, suspended } }: Props) {
  const { api } = useClient();
  const dialog = (close: () => void) => (
    <ConfirmDialog
      title={`Delete ${name}?`}
      confirm="Delete"
      typeToConfirm={name}
      onConfirm={() => api.DELETE("/api/v1/operator/tenants/{name}", { params: { path: { name } } })}
      onClose={close}
    >
      <Stack gap="sm">
        <Text>
          Its keys, memberships and charges end now. Its workloads are stopped, and its models, volumes, secrets and
          other files are removed. This cannot be undone, so let any export finish first.
        </Text>
        <Text>
          Its name, ledger, usage, invoices, payments and audit log are kept, and its last month is invoiced as usual.
          Its users keep their accounts, and backups keep what they have.
        </Text>
      </Stack>
    </ConfirmDialog>
  );
  return (
    <span title={suspended ? undefined : "Suspend it first"}>
      <DialogButton disabled={!suspended} dialog={dialog}>
        Delete
      </DialogButton>
    </span>
  );
}
