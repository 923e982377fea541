import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import {
  type Column,
  ConfirmButton,
  DataTable,
  formatNumber,
  formatWord,
  FormDialog,
  Notice,
  Reason,
  Section,
  StatusBadge,
  useCan,
  useClient,
  useForm,
} from "@/kit";

import { Charts } from "./Charts";
import { DeployDialog } from "./DeployDialog";
import { type Endpoint, formatMeanLatency, formatVersion } from "./endpoint";
import { type Traffic, TrafficFields, trafficOf } from "./TrafficFields";
import { VersionLink } from "./VersionLink";

type Candidate = Schemas["Candidate"];
type Serving = Omit<Candidate, "mode"> & { mode: Candidate["mode"] | "stable" };

const columns: Column<Serving>[] = [
  { header: "Version", cell: ({ model, version }) => <VersionLink model={model} version={version} /> },
  { header: "Role", cell: ({ mode }) => formatWord(mode) },
  { header: "State", cell: ({ state }) => <StatusBadge status={state} /> },
  {
    header: "Traffic",
    cell: ({ mode, percent }) => `${percent}%${mode === "shadow" ? ", copied" : ""}`,
    align: "right",
  },
  { header: "Answered", cell: ({ metrics }) => formatNumber(metrics.requests), align: "right" },
  { header: "Failed", cell: ({ metrics }) => formatNumber(metrics.failures), align: "right" },
  { header: "Mean latency", cell: ({ metrics }) => formatMeanLatency(metrics), align: "right" },
];

export function Rollout({ endpoint }: { endpoint: Endpoint }) {
  const { candidate, previous } = endpoint;
  const canDeploy = useCan()("deploy");
  const percent = candidate?.mode === "canary" ? 100 - candidate.percent : 100;
  const stable: Serving = { ...endpoint, mode: "stable", percent };
  const before = previous ? `The version before was ${formatVersion(previous)}. ` : "";
  return (
    <>
      <Section
        title="Versions"
        description={
          candidate
            ? "Compare the two, and then promote the candidate or roll it back."
            : `${before}Try a new one as a canary or a shadow before it takes all the traffic.`
        }
        actions={canDeploy && <Steps endpoint={endpoint} />}
      >
        {candidate?.failure && (
          <Notice tone="bad" title={`The ${candidate.mode} did not load.`}>
            <Reason text={candidate.failure} />
          </Notice>
        )}
        <DataTable
          label="Versions"
          rows={candidate ? [stable, candidate] : [stable]}
          columns={columns}
          rowKey={({ mode }) => mode}
        />
      </Section>
      <Charts endpoint={endpoint} />
    </>
  );
}

function Steps({ endpoint }: { endpoint: Endpoint }) {
  const { api } = useClient();
  const [dialog, setDialog] = useState<"try" | "traffic">();
  const { name, candidate, previous } = endpoint;
  const params = { path: { name } };
  const close = () => setDialog(undefined);
  const returnsTo = candidate ? endpoint : previous;
  // An open question is withdrawn if someone else changes what it would do.
  const versions = `${formatVersion(endpoint)} ${candidate ? formatVersion(candidate) : ""}`;
  return (
    <>
      {returnsTo && (
        <ConfirmButton
          key={`from ${versions}`}
          size="sm"
          title={`Roll back to ${formatVersion(returnsTo)}?`}
          confirm="Roll back"
          onConfirm={() => api.POST("/api/v1/endpoints/{name}/rollback", { params })}
        >
          It then answers every request, and {formatVersion(candidate ?? endpoint)} gets none.
        </ConfirmButton>
      )}
      <Button variant="default" onClick={() => setDialog(candidate ? "traffic" : "try")}>
        {candidate ? "Change traffic" : "Try a version"}
      </Button>
      {candidate && (
        <ConfirmButton
          key={`to ${versions}`}
          size="sm"
          danger={false}
          title={`Promote ${formatVersion(candidate)}?`}
          confirm="Promote"
          onConfirm={() => api.POST("/api/v1/endpoints/{name}/promote", { params })}
        >
          It then answers every request. You can roll back to {formatVersion(endpoint)}.
        </ConfirmButton>
      )}
      {dialog === "try" && <DeployDialog endpoint={endpoint} mode="canary" onClose={close} />}
      {dialog === "traffic" && candidate && <TrafficDialog name={name} candidate={candidate} onClose={close} />}
    </>
  );
}

function TrafficDialog({ name, candidate, onClose }: { name: string; candidate: Candidate; onClose: () => void }) {
  const { api } = useClient();
  const form = useForm<Traffic>({
    initial: { mode: candidate.mode, percent: String(candidate.percent) },
    submit: (traffic) => api.PUT("/api/v1/endpoints/{name}", { params: { path: { name } }, body: trafficOf(traffic) }),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Traffic of ${formatVersion(candidate)}`} submit="Save" onClose={onClose}>
      <TrafficFields form={form} modes={["canary", "shadow"]} />
    </FormDialog>
  );
}
