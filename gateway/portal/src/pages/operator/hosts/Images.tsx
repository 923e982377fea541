import type { Schemas } from "anser";

import { CodeBlock, type Column, ConfirmButton, Empty, formatBytes, PagedTable, Section, Time, useClient } from "@/kit";

/** Jobs, workspaces and endpoints in VMs boot from it. */
const RUNNER = "anser-runner";

const columns: Column<Schemas["Image"]>[] = [
  { header: "Name", cell: ({ name }) => name },
  { header: "Firmware", cell: ({ firmware }) => firmware.toUpperCase() },
  { header: "User", cell: ({ user }) => user },
  { header: "File", cell: ({ file_bytes }) => formatBytes(file_bytes), align: "right" },
  { header: "Least disk", cell: ({ disk_bytes }) => formatBytes(disk_bytes), align: "right" },
  {
    header: "SHA-256",
    cell: ({ sha256 }) => (
      <span className="mono" title={sha256}>
        {sha256.slice(0, 12)}…
      </span>
    ),
    secondary: true,
  },
  { header: "Added", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
];

export function Images() {
  const { api } = useClient();
  return (
    <Section
      title="Images"
      description="The disks that VMs boot from. Add a qcow2 file with cloud-init from the command line."
    >
      <PagedTable
        label="Images"
        path="/api/v1/operator/images"
        columns={columns}
        rowKey={({ name }) => name}
        empty={<Empty title="No images yet">Tenants cannot create a VM until there is one.</Empty>}
        actions={({ name }) => (
          <ConfirmButton
            title={`Delete ${name}?`}
            confirm="Delete"
            onConfirm={() => api.DELETE("/api/v1/operator/images/{name}", { params: { path: { name } } })}
          >
            {name === RUNNER
              ? "Without it, no job, workspace or endpoint can start in a VM."
              : "No new VM can be made from it. Those that were are not changed."}
          </ConfirmButton>
        )}
      />
      <CodeBlock code="anser images add debian debian-12-genericcloud-amd64.qcow2 --sha256 DIGEST" wrap />
    </Section>
  );
}
