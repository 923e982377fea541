import type { Schemas } from "anser";
import { useParams } from "react-router";

import {
  type Column,
  ConfirmButton,
  DataTable,
  Details,
  Empty,
  formatBytes,
  messageOf,
  Notice,
  PageHeader,
  QueryState,
  Section,
  StatusBadge,
  Time,
  useClient,
  useGet,
} from "@/kit";

import { HostActions } from "./HostActions";
import { HostStatus } from "./HostStatus";

type Host = Schemas["Host"];

const gpuColumns: Column<Schemas["HostGpu"]>[] = [
  { header: "Address", cell: ({ address }) => <span className="mono">{address}</span> },
  { header: "Type", cell: ({ gpu_type }) => gpu_type },
  { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
  { header: "Reason", cell: ({ reason }) => reason },
  { header: "PCI id", cell: ({ model }) => <span className="mono">{model}</span>, secondary: true },
  { header: "NUMA node", cell: ({ numa_node }) => numa_node, align: "right", secondary: true },
  { header: "IOMMU group", cell: ({ iommu_group }) => iommu_group, align: "right", secondary: true },
];

function Gpus({ host: { name, gpus } }: { host: Host }) {
  const { api } = useClient();
  async function release(address: string) {
    const params = { path: { name, address } };
    const { data } = await api.POST("/api/v1/operator/hosts/{name}/gpus/{address}/release", { params });
    const gpu = data.gpus.find((it) => it.address === address);
    if (gpu?.state === "quarantined") throw new Error(`It is still in quarantine: ${gpu.reason}`);
  }
  return (
    <DataTable
      label="GPUs"
      rows={gpus}
      rowKey={({ address }) => address}
      columns={gpuColumns}
      empty={<Empty title="It has reported no GPUs" />}
      actions={({ address, state }) =>
        state === "quarantined" && (
          <ConfirmButton
            title={`Release ${address}?`}
            confirm="Release"
            danger={false}
            onConfirm={() => release(address)}
          >
            The GPU is reset again, and offered to tenants if that works. A reset can take minutes.
          </ConfirmButton>
        )
      }
    />
  );
}

function Facts({ host }: { host: Host }) {
  const hasReported = host.cpu > 0;
  return (
    <Details
      items={{
        Address: host.address,
        "Last seen": <Time value={host.last_seen_at} fallback="Not since the server started" />,
        Guests: host.guests,
        Processor: host.processor || null,
        "Cores offered": hasReported && host.cpu,
        "Memory offered": hasReported && formatBytes(host.memory_bytes),
        "NUMA nodes": hasReported && host.numa_nodes.length,
        Added: <Time value={host.created_at} absolute />,
      }}
    />
  );
}

export function HostPage() {
  const { name = "" } = useParams();
  const query = useGet("/api/v1/operator/hosts/{name}", { params: { path: { name } }, poll: 3000 });
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: "/operator/hosts", label: "Hosts" }}
        badge={query.data && <HostStatus host={query.data} />}
        actions={query.data && <HostActions host={query.data} />}
      />
      <QueryState query={query}>
        {(host) => (
          <>
            {host.state === "silent" && (
              <Notice tone="bad" title="It does not answer">
                {host.reason && messageOf(host.reason)}
              </Notice>
            )}
            {host.state === "joining" && (
              <Notice tone="busy">
                Its token has not been used. If that is lost or over a day old, remove the host and add it again.
              </Notice>
            )}
            <Section title="Details" panel>
              <Facts host={host} />
            </Section>
            <Section title="GPUs">
              <Gpus host={host} />
            </Section>
          </>
        )}
      </QueryState>
    </>
  );
}
