import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { useState } from "react";

import {
  type Column,
  ConfirmButton,
  DataTable,
  Empty,
  PageHeader,
  QueryState,
  Time,
  useAll,
  useCan,
  useClient,
} from "@/kit";

import { named } from "../workloads/workload";
import { SetSecret } from "./SetSecret";

const columns: Column<Schemas["Secret"]>[] = [
  { header: "Name", cell: ({ name }) => name },
  { header: "Last set", cell: ({ updated_at }) => <Time value={updated_at} /> },
];

export default function Secrets() {
  const { api } = useClient();
  const mayRun = useCan()("run");
  const secrets = useAll("/api/v1/secrets");
  const [setting, setSetting] = useState<{ replaced?: string }>();
  const actions = ({ name }: Schemas["Secret"]) => (
    <>
      <Button variant="default" size="compact-sm" onClick={() => setSetting({ replaced: name })}>
        Replace
      </Button>
      <ConfirmButton
        title={`Delete ${name}?`}
        confirm="Delete"
        onConfirm={() => api.DELETE("/api/v1/secrets/{name}", named(name))}
      >
        A workload that names it can no longer start. This cannot be undone.
      </ConfirmButton>
    </>
  );
  return (
    <>
      <PageHeader
        title="Secrets"
        description="Workloads get them as variables. A value is never shown, but whoever may run a job can read it that way."
        actions={
          mayRun && (
            <Button leftSection={<Plus size={16} />} disabled={!secrets.data} onClick={() => setSetting({})}>
              Add secret
            </Button>
          )
        }
      />
      <QueryState
        query={secrets}
        empty={<Empty title="No secrets yet">They keep tokens and passwords out of your commands.</Empty>}
      >
        {(rows) => (
          <DataTable
            label="Secrets"
            rows={rows}
            columns={columns}
            rowKey={({ name }) => name}
            search={({ name }) => name}
            actions={mayRun && actions}
          />
        )}
      </QueryState>
      {setting && (
        <SetSecret
          {...setting}
          taken={secrets.data?.map(({ name }) => name) ?? []}
          onClose={() => setSetting(undefined)}
        />
      )}
    </>
  );
}
