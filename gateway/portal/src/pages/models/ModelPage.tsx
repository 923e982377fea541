import { Button } from "@mantine/core";
import { useState } from "react";
import { useNavigate, useParams } from "react-router";

import {
  ConfirmButton,
  formatBytes,
  formatNumber,
  PagedTable,
  PageHeader,
  QueryState,
  Section,
  TextLink,
  Time,
  useCan,
  useClient,
  useGet,
  useTenant,
} from "@/kit";

import { DeployDialog } from "../endpoints/DeployDialog";
import { ENGINES } from "../endpoints/engines";
import { DeleteVersion } from "./DeleteVersion";
import { ServedBy } from "./ServedBy";
import { Upload } from "./Upload";

export function ModelPage() {
  const { name = "" } = useParams();
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const canDeploy = useCan()("deploy");
  const params = { path: { name } };
  const model = useGet("/api/v1/models/{name}", { params });

  async function deleteModel() {
    await api.DELETE("/api/v1/models/{name}", { params });
    await navigate(to("models"));
  }

  return (
    <>
      <PageHeader
        title={name}
        back={{ to: to("models"), label: "Models" }}
        description={model.data && `It takes ${formatBytes(model.data.size_bytes)} of storage.`}
        actions={
          canDeploy &&
          model.data && (
            <ConfirmButton
              size="sm"
              title={`Delete ${name}?`}
              confirm="Delete model"
              typeToConfirm={name}
              onConfirm={deleteModel}
            >
              Every version and its files are deleted for good. A model that an endpoint serves cannot be deleted.
            </ConfirmButton>
          )
        }
      />
      <QueryState query={model}>
        {() => (
          <>
            {canDeploy && <Upload model={name} />}
            <Versions name={name} />
          </>
        )}
      </QueryState>
    </>
  );
}

function Versions({ name }: { name: string }) {
  const { to } = useTenant();
  const canDeploy = useCan()("deploy");
  const [deploying, setDeploying] = useState<number>();
  return (
    <Section title="Versions">
      <PagedTable
        label="Versions"
        path="/api/v1/models/{name}/versions"
        params={{ path: { name } }}
        rowKey={({ version }) => version}
        columns={[
          {
            header: "Version",
            cell: ({ version }) => <TextLink to={to("models", name, "versions", version)}>Version {version}</TextLink>,
          },
          { header: "Served by", cell: ({ version }) => <ServedBy model={name} version={version} /> },
          { header: "Engine", cell: ({ engine }) => ENGINES[engine], secondary: true },
          { header: "Files", cell: ({ files }) => formatNumber(files.length), align: "right", secondary: true },
          { header: "Size", cell: ({ size_bytes }) => formatBytes(size_bytes), align: "right" },
          { header: "Uploaded", cell: ({ created_at }) => <Time value={created_at} /> },
        ]}
        actions={
          canDeploy &&
          (({ version }) => (
            <>
              <Button variant="default" size="compact-sm" onClick={() => setDeploying(version)}>
                Deploy
              </Button>
              <DeleteVersion model={name} version={version} />
            </>
          ))
        }
      />
      {deploying !== undefined && (
        <DeployDialog model={name} version={deploying} onClose={() => setDeploying(undefined)} />
      )}
    </Section>
  );
}
