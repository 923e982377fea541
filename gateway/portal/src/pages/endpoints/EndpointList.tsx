import { Button, Text } from "@mantine/core";
import { Plus } from "lucide-react";

import {
  Empty,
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

import { DeployDialog } from "./DeployDialog";
import { formatResources, formatVersion, POLL_MS } from "./endpoint";
import { ENGINES } from "./engines";

export function EndpointList() {
  const { to } = useTenant();
  const canDeploy = useCan()("deploy");
  const [dialog, setDialog] = useUrlState("dialog");
  return (
    <>
      <PageHeader
        title="Endpoints"
        description="An endpoint serves one version of a model, and scales with its traffic."
        actions={
          canDeploy && (
            <Button leftSection={<Plus size={16} />} onClick={() => setDialog("deploy")}>
              Deploy a model
            </Button>
          )
        }
      />
      <PagedTable
        label="Endpoints"
        path="/api/v1/endpoints"
        poll={POLL_MS}
        rowKey={({ name }) => name}
        columns={[
          { header: "Name", cell: ({ name }) => <TextLink to={to("endpoints", name)}>{name}</TextLink> },
          { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
          {
            header: "Serves",
            cell: ({ candidate, ...stable }) => (
              <>
                {formatVersion(stable)}
                {candidate && (
                  <Text size="xs" c="dimmed">
                    {formatVersion(candidate)} as a {candidate.mode}, {candidate.percent}%
                  </Text>
                )}
              </>
            ),
          },
          { header: "Engine", cell: ({ engine }) => ENGINES[engine], secondary: true },
          { header: "Resources", cell: formatResources, secondary: true },
          { header: "Replicas", cell: ({ ready_replicas }) => ready_replicas, align: "right" },
          { header: "Answered", cell: ({ metrics }) => formatNumber(metrics.requests), align: "right" },
          { header: "Deployed", cell: ({ deployed_at }) => <Time value={deployed_at} />, secondary: true },
        ]}
        empty={
          <Empty title="No endpoints yet">
            Deploy one of the <TextLink to={to("models")}>models</TextLink>, and call it with the clients for Triton,
            TensorFlow Serving or OpenAI.
          </Empty>
        }
      />
      {canDeploy && dialog === "deploy" && <DeployDialog onClose={() => setDialog("")} />}
    </>
  );
}
