import { Button, Text } from "@mantine/core";
import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";

import { type Column, PagedTable, StatusBadge, TextLink, Time, useCan, useTenant } from "@/kit";

import { formatResources, NEW, POLL_MS, type Workload } from "./workload";

export type Area = "jobs" | "workspaces" | "vms";

export function NewButton({ area, children }: { area: Area; children: string }) {
  const { to } = useTenant();
  if (!useCan()("run")) return null;
  return (
    <Button component={Link} to={to(area, NEW)} leftSection={<Plus size={16} />}>
      {children}
    </Button>
  );
}

function State({ workload: { state, reason } }: { workload: Workload }) {
  return (
    <>
      <StatusBadge status={state} />
      {reason && ["queued", "unknown", "failed"].includes(state) && (
        <Text size="xs" c="dimmed" truncate maw={200} title={reason}>
          {reason}
        </Text>
      )}
    </>
  );
}

interface ListProps {
  area: Area;
  label: string;
  /** Beyond those that every workload has. */
  columns: Column<Workload>[];
  /** Wraps the link in a row's first cell. */
  around?: (name: string, link: ReactNode) => ReactNode;
  actions?: (workload: Workload) => ReactNode;
  empty: ReactNode;
}

export function WorkloadList({ area, label, columns, around = (_, link) => link, actions, empty }: ListProps) {
  const { to } = useTenant();
  const can = useCan();
  return (
    <PagedTable
      label={label}
      path={`/api/v1/${area}` as const}
      poll={POLL_MS}
      rowKey={({ id }) => id}
      columns={[
        { header: "Name", cell: ({ name }) => around(name, <TextLink to={to(area, name)}>{name}</TextLink>) },
        { header: "State", cell: (workload) => <State workload={workload} /> },
        { header: "Resources", cell: formatResources },
        ...columns,
        { header: "Created", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
      ]}
      actions={can("run") && actions}
      empty={empty}
    />
  );
}
