import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { useState } from "react";

import {
  CodeBlock,
  type Column,
  ConfirmButton,
  Empty,
  formatWord,
  PagedTable,
  PageHeader,
  SecretDialog,
  StatusBadge,
  Time,
  useClient,
  useServerInfo,
} from "@/kit";

import { CreateKey } from "./CreateKey";

const columns: Column<Schemas["Key"]>[] = [
  { header: "Name", cell: (key) => key.name },
  { header: "Key", cell: (key) => <span className="mono">{key.hint}…</span> },
  { header: "Role", cell: (key) => formatWord(key.role) },
  { header: "Scopes", cell: (key) => key.scopes.join(", ") },
  { header: "Created", cell: (key) => <Time value={key.created_at} />, secondary: true },
  {
    header: "Expires",
    cell: ({ expires_at }) =>
      expires_at && new Date(expires_at) < new Date() ? (
        <StatusBadge status="expired" />
      ) : (
        <Time value={expires_at} fallback="Never" />
      ),
  },
];

export default function Keys() {
  const { api } = useClient();
  const { url } = useServerInfo();
  const [creating, setCreating] = useState(false);
  const [created, setCreated] = useState<Schemas["CreatedKey"]>();
  return (
    <>
      <PageHeader
        title="API keys"
        description="Your programs call the API and your endpoints with these."
        actions={
          <Button leftSection={<Plus size={16} />} onClick={() => setCreating(true)}>
            Create key
          </Button>
        }
      />
      <PagedTable
        label="API keys"
        path="/api/v1/keys"
        columns={columns}
        rowKey={(key) => key.name}
        empty={<Empty title="No keys yet">Create one to call your endpoints from your own code.</Empty>}
        actions={({ name }) => (
          <ConfirmButton
            title={`Revoke ${name}?`}
            confirm="Revoke"
            onConfirm={() => api.DELETE("/api/v1/keys/{name}", { params: { path: { name } } })}
          >
            The key, and every token made from it, stops working at once. This cannot be undone.
          </ConfirmButton>
        )}
      />
      {creating && <CreateKey onClose={() => setCreating(false)} onCreated={setCreated} />}
      {created && (
        <SecretDialog title={`Your key ${created.name}`} secret={created.api_key} onClose={() => setCreated(undefined)}>
          The command line and the SDKs read it from the environment:
          <CodeBlock code={`export ANSER_URL=${url}\nexport ANSER_API_KEY=${created.api_key}`} wrap />
        </SecretDialog>
      )}
    </>
  );
}
