import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { useState } from "react";

import {
  CodeBlock,
  type Column,
  ConfirmButton,
  Empty,
  formatBytes,
  PagedTable,
  PageHeader,
  Section,
  Time,
  useCan,
  useClient,
  useTenant,
} from "@/kit";

import { ISOLATIONS, named } from "../workloads/workload";
import { CreateVolume } from "./CreateVolume";
import { DownloadVolume } from "./DownloadVolume";

const columns: Column<Schemas["Volume"]>[] = [
  { header: "Name", cell: ({ name }) => name },
  { header: "Size", cell: ({ size_bytes }) => formatBytes(size_bytes), align: "right" },
  { header: "Isolation", cell: ({ isolation }) => ISOLATIONS[isolation] },
  { header: "Created", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
];

export default function Volumes() {
  const { api } = useClient();
  const tenant = useTenant();
  const mayRun = useCan()("run");
  const [creating, setCreating] = useState(false);
  const [downloading, setDownloading] = useState<string>();
  const actions = ({ name }: Schemas["Volume"]) => (
    <>
      <Button variant="default" size="compact-sm" onClick={() => setDownloading(name)}>
        Download
      </Button>
      <ConfirmButton
        title={`Delete ${name}?`}
        confirm="Delete"
        typeToConfirm={name}
        onConfirm={() => api.DELETE("/api/v1/volumes/{name}", named(name))}
      >
        Every file in it is lost. This cannot be undone.
      </ConfirmButton>
    </>
  );
  return (
    <>
      <PageHeader
        title="Volumes"
        description="Disks that outlive the jobs, workspaces and VMs that use them."
        actions={
          mayRun && (
            <Button leftSection={<Plus size={16} />} onClick={() => setCreating(true)}>
              Create volume
            </Button>
          )
        }
      />
      <PagedTable
        label="Volumes"
        path="/api/v1/volumes"
        columns={columns}
        rowKey={({ name }) => name}
        actions={mayRun && actions}
        empty={<Empty title="No volumes yet">They hold data sets and checkpoints.</Empty>}
      />
      {mayRun && (
        <Section
          title="Fill a volume"
          description="Write to it from a workload, or send a folder from the command line."
        >
          <CodeBlock code={`ANSER_TENANT=${tenant.name} anser volumes upload NAME ./folder`} />
        </Section>
      )}
      {creating && <CreateVolume onClose={() => setCreating(false)} />}
      {downloading && <DownloadVolume name={downloading} onClose={() => setDownloading(undefined)} />}
    </>
  );
}
