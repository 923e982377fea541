import { Text } from "@mantine/core";
import type { Schemas } from "anser";

import {
  type Column,
  ConfirmButton,
  Empty,
  formatBytes,
  PagedTable,
  PageHeader,
  StatusBadge,
  Time,
  useClient,
} from "@/kit";

import { TenantLink } from "../common/links";
import { counted, KINDS } from "../common/words";

type Workload = Schemas["Workload"];

function resourcesOf({ cpu, memory_bytes, gpu, gpu_type }: Workload["setup"]): string {
  const parts = [
    gpu && `${gpu} × ${gpu_type ?? "GPU"}`,
    cpu && counted(cpu, "core"),
    memory_bytes && formatBytes(memory_bytes),
  ];
  return parts.filter(Boolean).join(", ");
}

function Name({ name, kind, preemptible, priority }: Workload) {
  const notes = [KINDS[kind], preemptible && "preemptible", priority !== 0 && `priority ${priority}`];
  return (
    <>
      {name}
      <Text size="xs" c="dimmed">
        {notes.filter(Boolean).join(", ")}
      </Text>
    </>
  );
}

const columns: Column<Workload>[] = [
  { header: "Workload", cell: (workload) => <Name {...workload} /> },
  { header: "Tenant", cell: ({ tenant }) => <TenantLink name={tenant} /> },
  { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
  { header: "Waits for", cell: ({ state, reason }) => (state === "queued" ? (reason ?? "Its turn") : reason) },
  { header: "Resources", cell: ({ setup }) => resourcesOf(setup) },
  { header: "Created", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
];

const AFTER_A_STOP: Record<Workload["kind"], string> = {
  job: "It ends for good, and is not tried again.",
  build: "Its environment is not built.",
  workspace: "What is not saved is lost. Its home folder is kept, and the tenant can start it again.",
  vm: "What is not saved is lost. Its disk is kept, and the tenant can start it again.",
};

export default function Queue() {
  const { api } = useClient();
  return (
    <>
      <PageHeader
        title="Queue"
        description="Workloads that have not ended, newest first. The next turn is that of the tenant with the smallest share."
      />
      <PagedTable
        label="Workloads"
        path="/api/v1/operator/workloads"
        poll={3000}
        columns={columns}
        rowKey={({ id }) => id}
        empty={<Empty title="Nothing runs or waits">Tenants' jobs, workspaces, builds and VMs appear here.</Empty>}
        actions={({ id, name, tenant, kind, state }) =>
          state !== "stopping" && (
            <ConfirmButton
              title={`Stop ${name} of ${tenant}?`}
              confirm="Stop"
              onConfirm={() => api.POST("/api/v1/operator/workloads/{id}/stop", { params: { path: { id } } })}
            >
              {AFTER_A_STOP[kind]} The tenant sees that the operator stopped it.
            </ConfirmButton>
          )
        }
      />
    </>
  );
}
