import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { useState } from "react";

import { type Column, ConfirmButton, Empty, PagedTable, Section, StatusBadge, Time, useCan, useClient } from "@/kit";

import { BuildDialog } from "../workloads/environments/BuildDialog";
import { CreateEnvironment } from "../workloads/environments/CreateEnvironment";
import { named, POLL_MS } from "../workloads/workload";

const columns: Column<Schemas["Environment"]>[] = [
  { header: "Name", cell: ({ name }) => name },
  { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
  { header: "Base image", cell: ({ image }) => image ?? "Default" },
  { header: "Offered to", cell: ({ shared }) => (shared ? "All tenants" : "This tenant"), secondary: true },
  { header: "Created", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
];

export function Environments() {
  const { api } = useClient();
  const mayRun = useCan()("run");
  const [creating, setCreating] = useState(false);
  const [shown, show] = useState<string>();
  return (
    <Section
      title="Environments"
      description="Images with Python packages, for workspaces and jobs."
      actions={
        mayRun && (
          <Button variant="default" leftSection={<Plus size={16} />} onClick={() => setCreating(true)}>
            New environment
          </Button>
        )
      }
    >
      <PagedTable
        label="Environments"
        path="/api/v1/environments"
        poll={POLL_MS}
        columns={columns}
        rowKey={({ name, shared }) => `${name} ${shared}`}
        empty={<Empty title="No environments yet">Packages are installed once, so that workloads start at once.</Empty>}
        actions={({ name, shared }) =>
          !shared && (
            <>
              <Button variant="default" size="compact-sm" onClick={() => show(name)}>
                Build log
              </Button>
              {mayRun && (
                <ConfirmButton
                  title={`Delete ${name}?`}
                  confirm="Delete"
                  onConfirm={() => api.DELETE("/api/v1/environments/{name}", named(name))}
                >
                  Its packages are discarded. It cannot be deleted while a workload needs it.
                </ConfirmButton>
              )}
            </>
          )
        }
      />
      {creating && (
        <CreateEnvironment
          onClose={() => setCreating(false)}
          onCreated={({ name }) => {
            setCreating(false);
            show(name);
          }}
        />
      )}
      {shown && <BuildDialog name={shown} onClose={() => show(undefined)} />}
    </Section>
  );
}
