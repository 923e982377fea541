import { Text } from "@mantine/core";
import type { Client, Schemas } from "anser";

import {
  type Column,
  DataTable,
  Empty,
  formatBytes,
  QueryState,
  Section,
  StatusBadge,
  TextLink,
  Time,
  useLoad,
  useTenant,
} from "@/kit";

/** The API's largest page of workloads. It cannot list only those that have not ended. */
const LIMIT = 200;
const MOST_ROWS = 10;
const ENDED = ["succeeded", "failed", "cancelled", "stopped"];
const KINDS = { endpoints: "Endpoint", indexes: "Index", jobs: "Job", workspaces: "Workspace", vms: "Virtual machine" };
/** What needs attention, or costs money, comes before what only waits. */
const WAITING = ["queued", "idle"];

interface Row {
  area: keyof typeof KINDS;
  name: string;
  state: string;
  size: string;
  since: string;
}

function sizeOf({ cpu, memory_bytes, gpu, gpu_type }: Schemas["Setup"] | Schemas["Resources"]): string {
  const parts = [
    gpu && `${gpu} × ${gpu_type ?? "GPU"}`,
    cpu && `${cpu} CPU`,
    memory_bytes && formatBytes(memory_bytes),
  ];
  return parts.filter(Boolean).join(", ");
}

async function load({ api }: Client, signal: AbortSignal) {
  const init = { params: { query: { limit: LIMIT } }, signal };

  async function endpoints() {
    const { items, next } = (await api.GET("/api/v1/endpoints", init)).data;
    const rows = items.map(({ name, state, resources, deployed_at }): Row => {
      return { area: "endpoints", name, state, size: resources ? sizeOf(resources) : "Shared", since: deployed_at };
    });
    return { rows, next };
  }

  async function indexes() {
    const { items, next } = (await api.GET("/api/v1/indexes", init)).data;
    const rows = items.map(({ name, state, size_bytes, created_at }): Row => {
      return { area: "indexes", name, state, size: formatBytes(size_bytes), since: created_at };
    });
    return { rows, next };
  }

  async function workloads(area: "jobs" | "workspaces" | "vms") {
    const { items, next } = (await api.GET(`/api/v1/${area}`, init)).data;
    const rows = items
      .filter(({ state }) => !ENDED.includes(state))
      .map(({ name, state, setup, started_at, created_at }): Row => {
        return { area, name, state, size: sizeOf(setup), since: started_at ?? created_at };
      });
    return { rows, next };
  }

  const lists = await Promise.all([
    workloads("jobs"),
    workloads("workspaces"),
    workloads("vms"),
    endpoints(),
    indexes(),
  ]);
  const waits = (row: Row) => Number(WAITING.includes(row.state));
  const rows = lists.flatMap((list) => list.rows).sort((a, b) => waits(a) - waits(b));
  return { rows: rows.slice(0, MOST_ROWS), partial: rows.length > MOST_ROWS || lists.some((list) => list.next) };
}

export function Running() {
  const { to } = useTenant();
  const running = useLoad(["running"], load, { poll: 10_000 });
  const columns: Column<Row>[] = [
    { header: "Name", cell: ({ area, name }) => <TextLink to={to(area, name)}>{name}</TextLink> },
    { header: "Kind", cell: ({ area }) => KINDS[area] },
    { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
    { header: "Resources", cell: ({ size }) => size, secondary: true },
    { header: "Since", cell: ({ since }) => <Time value={since} />, secondary: true },
  ];
  return (
    <Section title="Running">
      <QueryState query={running}>
        {({ rows, partial }) => (
          <>
            <DataTable
              label="What is running"
              rows={rows}
              columns={columns}
              rowKey={({ area, name }) => `${area}/${name}`}
              empty={
                <Empty title={partial ? "Nothing recent is running" : "Nothing is running"}>
                  Endpoints, indexes, jobs, workspaces and virtual machines show here.
                </Empty>
              }
            />
            {partial && <Text c="dimmed">There may be more. Each kind's own page lists them all.</Text>}
          </>
        )}
      </QueryState>
    </Section>
  );
}
