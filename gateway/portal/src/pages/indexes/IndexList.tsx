import { Button } from "@mantine/core";
import { Plus } from "lucide-react";

import {
  Empty,
  formatBytes,
  formatNumber,
  PagedTable,
  PageHeader,
  StatusBadge,
  TextLink,
  Time,
  useCan,
  useTenant,
  useUrlState,
} from "@/kit";

import { POLL_MS } from "../endpoints/endpoint";
import { CreateIndex } from "./CreateIndex";
import { METRICS } from "./words";

export function IndexList() {
  const { to } = useTenant();
  const canDeploy = useCan()("deploy");
  const [dialog, setDialog] = useUrlState("dialog");
  return (
    <>
      <PageHeader
        title="Indexes"
        description="An index stores vectors with their metadata, and finds those nearest to a query."
        actions={
          canDeploy && (
            <Button leftSection={<Plus size={16} />} onClick={() => setDialog("create")}>
              Create an index
            </Button>
          )
        }
      />
      <PagedTable
        label="Indexes"
        path="/api/v1/indexes"
        poll={POLL_MS}
        rowKey={({ name }) => name}
        columns={[
          { header: "Name", cell: ({ name }) => <TextLink to={to("indexes", name)}>{name}</TextLink> },
          { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
          { header: "Metric", cell: ({ metric }) => METRICS[metric].label, secondary: true },
          { header: "Embeddings", cell: ({ embeddings_endpoint }) => embeddings_endpoint, secondary: true },
          { header: "Dimension", cell: ({ dimension }) => formatNumber(dimension), align: "right" },
          { header: "Vectors", cell: ({ count }) => formatNumber(count), align: "right" },
          { header: "Size", cell: ({ size_bytes }) => formatBytes(size_bytes), align: "right" },
          { header: "Created", cell: ({ created_at }) => <Time value={created_at} />, secondary: true },
        ]}
        empty={
          <Empty title="No indexes yet">
            An index takes vectors of your own, or plain text if one of the{" "}
            <TextLink to={to("endpoints")}>endpoints</TextLink> serves an embedding model.
          </Empty>
        }
      />
      {canDeploy && dialog === "create" && <CreateIndex onClose={() => setDialog("")} />}
    </>
  );
}
