import type { Schemas } from "anser";
import { Plus } from "lucide-react";
import { Route, Routes } from "react-router";

import { type Column, DialogButton, Empty, formatBytes, NotFound, PagedTable, PageHeader, Time } from "@/kit";

import { HostLink } from "../common/links";
import { counted } from "../common/words";
import { AddHost } from "./AddHost";
import { HostPage } from "./HostPage";
import { HostStatus } from "./HostStatus";
import { Images } from "./Images";

function offerOf({ cpu, memory_bytes, gpus }: Schemas["Host"]): string {
  const byType = Map.groupBy(
    gpus.filter(({ state }) => state === "offered"),
    (gpu) => gpu.gpu_type,
  );
  const offered = [...byType].map(([type, alike]) => `${alike.length} × ${type}`);
  return cpu === 0 ? "—" : [...offered, counted(cpu, "core"), formatBytes(memory_bytes)].join(", ");
}

const columns: Column<Schemas["Host"]>[] = [
  { header: "Name", cell: ({ name }) => <HostLink name={name} /> },
  { header: "State", cell: (host) => <HostStatus host={host} /> },
  { header: "Offers", cell: offerOf },
  { header: "Guests", cell: ({ guests }) => guests, align: "right" },
  { header: "Last seen", cell: ({ last_seen_at }) => <Time value={last_seen_at} /> },
];

function HostList() {
  return (
    <>
      <PageHeader
        title="Hosts"
        description="The hypervisors that run virtual machines."
        actions={
          <DialogButton
            variant="filled"
            leftSection={<Plus size={16} />}
            dialog={(close) => <AddHost onClose={close} />}
          >
            Add host
          </DialogButton>
        }
      />
      <PagedTable
        label="Hosts"
        path="/api/v1/operator/hosts"
        poll={5000}
        columns={columns}
        rowKey={({ name }) => name}
        empty={<Empty title="No hosts yet">Add a machine with libvirt to sell whole GPUs in virtual machines.</Empty>}
      />
      <Images />
    </>
  );
}

export default function Hosts() {
  return (
    <Routes>
      <Route index element={<HostList />} />
      <Route path=":name" element={<HostPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
