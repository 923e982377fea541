import { Button } from "@mantine/core";
import { useState } from "react";
import { Link, useNavigate, useParams } from "react-router";

import {
  ConfirmButton,
  Notice,
  PageHeader,
  PageTabs,
  QueryState,
  Reason,
  StatusBadge,
  useCan,
  useClient,
  useGet,
  useTenant,
} from "@/kit";

import { Log } from "../workloads/log/Log";
import { Chat } from "./chat/Chat";
import { Code } from "./Code";
import { DeployDialog } from "./DeployDialog";
import { type Endpoint, formatVersion, POLL_MS } from "./endpoint";
import { runsCode } from "./engines";
import { Overview } from "./Overview";
import { Playground } from "./playground/Playground";
import { Rollout } from "./Rollout";
import { SettingsDialog } from "./SettingsDialog";
import { Tuning } from "./tuning/Tuning";

function summary({ candidate, ...stable }: Endpoint) {
  const beside = candidate ? `, with ${formatVersion(candidate)} as a ${candidate.mode} at ${candidate.percent}%` : "";
  return `Serves ${formatVersion(stable)}${beside}.`;
}

const ABOUT_LOG = "The last 1 MiB that its replicas have printed. Each line starts with its version and its replica.";

/** It has one while either of its versions runs code. */
function useHasLog(endpoint?: Endpoint): boolean {
  const { model = "", version = 0 } = endpoint?.candidate ?? {};
  const params = { path: { name: model, version } };
  const candidate = useGet("/api/v1/models/{name}/versions/{version}", { params, enabled: model !== "" });
  return runsCode(endpoint?.engine) || runsCode(candidate.data?.engine);
}

export function EndpointPage() {
  const { name = "" } = useParams();
  const { to } = useTenant();
  const can = useCan();
  const query = useGet("/api/v1/endpoints/{name}", { params: { path: { name } }, poll: POLL_MS });
  const { data } = query;
  const hasLog = useHasLog(data);
  const canInfer = can(`infer:${name}`);
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: to("endpoints"), label: "Endpoints" }}
        badge={data && <StatusBadge status={data.state} />}
        description={data && summary(data)}
        actions={
          data && (
            <>
              {can("run") && canInfer && data.engine !== "server" && (
                <Button component={Link} to={to("endpoints", name, "batch")} variant="default">
                  Run a batch
                </Button>
              )}
              {can("deploy") && <Actions endpoint={data} />}
            </>
          )
        }
      />
      <QueryState query={query}>
        {(endpoint) => (
          <>
            {endpoint.failure && (
              <Notice tone="bad" title="The model did not load. A later request tries again.">
                <Reason text={endpoint.failure} />
              </Notice>
            )}
            <PageTabs
              key={name}
              tabs={[
                { id: "overview", label: "Overview", content: <Overview endpoint={endpoint} /> },
                // A server takes no sign-in from a browser.
                canInfer &&
                  endpoint.engine !== "server" && {
                    id: "playground",
                    label: "Playground",
                    content:
                      endpoint.engine === "openai" ? (
                        <Chat endpoint={endpoint} />
                      ) : (
                        <Playground key={JSON.stringify(endpoint.signature)} endpoint={endpoint} />
                      ),
                  },
                { id: "code", label: "Code", content: <Code endpoint={endpoint} /> },
                hasLog && {
                  id: "log",
                  label: "Log",
                  content: <Log kind="endpoint" name={name} description={ABOUT_LOG} />,
                },
                { id: "rollout", label: "Rollout", content: <Rollout endpoint={endpoint} /> },
                !runsCode(endpoint.engine) && {
                  id: "tuning",
                  label: "Tuning",
                  content: <Tuning endpoint={endpoint} />,
                },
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
