import type { Schemas } from "anser";

import { type Column, DataTable, PageHeader, QueryState, StatusBadge, Time, useGet } from "@/kit";

import { Keyring } from "./Keyring";

const columns: Column<Schemas["Gateway"]>[] = [
  { header: "Name", cell: ({ name }) => name },
  { header: "Address", cell: ({ address }) => address ?? "—" },
  { header: "Version", cell: ({ version }) => version },
  { header: "Role", cell: ({ is_leader }) => (is_leader ? <StatusBadge status="leader" tone="good" /> : "Follower") },
  { header: "Started", cell: ({ started_at }) => <Time value={started_at} /> },
  { header: "Last seen", cell: ({ seen_at }) => <Time value={seen_at} /> },
];

export default function Gateways() {
  const query = useGet("/api/v1/operator/gateways", { poll: 5000 });
  return (
    <>
      <PageHeader
        title="Gateways"
        description="The servers of this installation. One that has been silent for 30 seconds is struck off."
      />
      <QueryState query={query}>
        {({ items }) => <DataTable label="Gateways" rows={items} columns={columns} rowKey={({ id }) => id} />}
      </QueryState>
      <Keyring />
    </>
  );
}
