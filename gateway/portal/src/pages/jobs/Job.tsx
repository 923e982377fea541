import { useNavigate } from "react-router";

import { CodeBlock, ConfirmButton, DownloadButton, Section, useClient, useLoad, useTenant } from "@/kit";

import { Log } from "../workloads/log/Log";
import { canBeStopped, hasEnded, named, POLL_MS, type Workload } from "../workloads/workload";
import { WorkloadDetails } from "../workloads/WorkloadDetails";
import { WorkloadPage } from "../workloads/WorkloadPage";
import { formatCommand } from "./command";
import { DeployOutput } from "./DeployOutput";
import { Metrics } from "./metrics/Metrics";
import { Values } from "./metrics/Values";

function Actions({ job }: { job: Workload }) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const { name } = job;
  async function remove() {
    await api.DELETE("/api/v1/jobs/{name}", named(name));
    await navigate(to("jobs"));
  }
  return (
    <>
      {canBeStopped(job) && (
        <ConfirmButton
          size="sm"
          title={`Cancel ${name}?`}
          confirm="Cancel job"
          onConfirm={() => api.POST("/api/v1/jobs/{name}/cancel", named(name))}
        >
          Its command gets SIGTERM and a short time to end, and is not tried again. Its log and its output are kept.
        </ConfirmButton>
      )}
      {hasEnded(job) && Boolean(job.output_bytes) && (
        <DownloadButton
          fileName={`${name}-output.tar`}
          load={() => api.GET("/api/v1/jobs/{name}/output", { ...named(name), parseAs: "blob" })}
        >
          Download output
        </DownloadButton>
      )}
      {hasEnded(job) && (
        <ConfirmButton size="sm" title={`Delete ${name}?`} confirm="Delete" onConfirm={remove}>
          Its log and its output go with it. This cannot be undone.
        </ConfirmButton>
      )}
      {hasEnded(job) && Boolean(job.output_bytes) && <DeployOutput job={name} name={name} />}
    </>
  );
}

function Contents({ job }: { job: Workload }) {
  const ended = hasEnded(job);
  // The key changes as the job ends, so that its last reports are read.
  const reports = useLoad(
    ["job's metrics", job.id, ended],
    async ({ api }, signal) => (await api.GET("/api/v1/jobs/{name}/metrics", { ...named(job.name), signal })).data,
    { poll: ended ? undefined : POLL_MS, keepPrevious: true },
  );
  return (
    <>
      <Metrics query={reports} />
      <Log kind="job" name={job.name} />
      <Section title="Command">
        <CodeBlock code={formatCommand(job.command)} wrap />
      </Section>
      <Values title="Parameters" values={reports.data?.parameters ?? {}} />
      <WorkloadDetails workload={job} />
    </>
  );
}

export function Job() {
  return (
    <WorkloadPage area="jobs" label="Jobs" actions={(job) => <Actions job={job} />}>
      {(job) => <Contents key={job.id} job={job} />}
    </WorkloadPage>
  );
}
