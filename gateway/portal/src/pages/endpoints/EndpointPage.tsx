import { Button } from "@mantine/core";
import { useState } from "react";
import { useNavigate, useParams } from "react-router";

import {
  ConfirmButton,
  Notice,
  PageHeader,
  PageTabs,
  QueryState,
  StatusBadge,
  useCan,
  useClient,
  useGet,
  useTenant,
} from "@/kit";

import { Code } from "./Code";
import { DeployDialog } from "./DeployDialog";
import { type Endpoint, formatVersion, POLL_MS } from "./endpoint";
import { Overview } from "./Overview";
import { Playground } from "./playground/Playground";
import { Rollout } from "./Rollout";
import { SettingsDialog } from "./SettingsDialog";
import { Tuning } from "./tuning/Tuning";

function summary({ candidate, ...stable }: Endpoint) {
  const beside = candidate ? `, with ${formatVersion(candidate)} as a ${candidate.mode} at ${candidate.percent}%` : "";
  return `Serves ${formatVersion(stable)}${beside}.`;
}

export function EndpointPage() {
  const { name = "" } = useParams();
  const { to } = useTenant();
  const can = useCan();
  const query = useGet("/api/v1/endpoints/{name}", { params: { path: { name } }, poll: POLL_MS });
  const { data } = query;
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: to("endpoints"), label: "Endpoints" }}
        badge={data && <StatusBadge status={data.state} />}
        description={data && summary(data)}
        actions={data && can("deploy") && <Actions endpoint={data} />}
      />
      <QueryState query={query}>
        {(endpoint) => (
          <>
            {endpoint.failure && (
              <Notice tone="bad" title="The model did not load. A later request tries again.">
                {endpoint.failure}
              </Notice>
            )}
            <PageTabs
              key={name}
              tabs={[
                { id: "overview", label: "Overview", content: <Overview endpoint={endpoint} /> },
                can(`infer:${name}`) && {
                  id: "playground",
                  label: "Playground",
                  content: <Playground key={JSON.stringify(endpoint.signature)} endpoint={endpoint} />,
                },
                { id: "code", label: "Code", content: <Code endpoint={endpoint} /> },
                { id: "rollout", label: "Rollout", content: <Rollout endpoint={endpoint} /> },
                { id: "tuning", label: "Tuning", content: <Tuning endpoint={endpoint} /> },
              ]}
            />
          </>
        )}
      </QueryState>
    </>
  );
}

function Actions({ endpoint }: { endpoint: Endpoint }) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const [dialog, setDialog] = useState<"settings" | "deploy">();
  const { name } = endpoint;
  const close = () => setDialog(undefined);

  async function deleteEndpoint() {
    await api.DELETE("/api/v1/endpoints/{name}", { params: { path: { name } } });
    await navigate(to("endpoints"));
  }

  return (
    <>
      <ConfirmButton
        size="sm"
        label="Delete"
        title={`Delete ${name}?`}
        confirm="Delete endpoint"
        typeToConfirm={name}
        onConfirm={deleteEndpoint}
      >
        Requests that it has accepted are still answered, and later ones get 404. Its model stays.
      </ConfirmButton>
      <Button variant="default" onClick={() => setDialog("settings")}>
        Settings
      </Button>
      <Button onClick={() => setDialog("deploy")}>Deploy a version</Button>
      {dialog === "settings" && <SettingsDialog endpoint={endpoint} onClose={close} />}
      {dialog === "deploy" && <DeployDialog endpoint={endpoint} onClose={close} />}
    </>
  );
}
