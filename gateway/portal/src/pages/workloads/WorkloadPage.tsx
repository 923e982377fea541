import type { ReactNode } from "react";
import { useParams } from "react-router";

import { Notice, PageHeader, QueryState, StatusBadge, type Tone, useCan, useGet, useTenant } from "@/kit";

import { hasEnded, named, POLL_MS, type Workload } from "./workload";
import type { Area } from "./WorkloadList";

const EXPLANATIONS: Partial<Record<Workload["state"], { tone: Tone; title: string; advice?: string }>> = {
  queued: { tone: "warning", title: "Waiting in the queue", advice: "Waiting is free." },
  starting: { tone: "busy", title: "Starting" },
  unknown: { tone: "warning", title: "Its machine does not answer", advice: "It is billed until it was last seen." },
  stopping: { tone: "busy", title: "Stopping", advice: "It is no longer billed." },
  failed: { tone: "bad", title: "Failed" },
  cancelled: { tone: "neutral", title: "Cancelled" },
  stopped: { tone: "neutral", title: "Stopped", advice: "It pays only for its storage." },
};

const REMEDIES: Record<string, string> = {
  out_of_memory: "Give the next one more memory.",
  out_of_disk: "Give the next one a larger scratch disk or volume.",
  no_credit: "Add credit or raise the spend cap first.",
};

/** What it waits for, or why it ended. */
function Explanation({ workload }: { workload: Workload }) {
  const { state, reason, cause } = workload;
  const explanation = EXPLANATIONS[state];
  if (!explanation) return null;
  const { tone, title, advice } = explanation;
  const why = reason && `${reason.charAt(0).toUpperCase()}${reason.slice(1).replace(/\.$/, "")}.`;
  const remedy = hasEnded(workload) && cause && REMEDIES[cause];
  return (
    <Notice tone={tone} title={title}>
      {[why, remedy || advice].filter(Boolean).join(" ")}
    </Notice>
  );
}

interface PageProps {
  area: Area;
  /** Of the list that it is in. */
  label: string;
  /** Shown to those who may run workloads. */
  actions: (workload: Workload) => ReactNode;
  children: (workload: Workload) => ReactNode;
}

/** The page of the workload that the address names. */
export function WorkloadPage({ area, label, actions, children }: PageProps) {
  const { name = "" } = useParams();
  const { to } = useTenant();
  const can = useCan();
  const query = useGet(`/api/v1/${area}/{name}` as const, {
    ...named(name),
    // Only a job can never start again.
    poll: (workload) => (workload?.kind === "job" && hasEnded(workload) ? false : POLL_MS),
  });
  const current = query.error ? undefined : query.data;
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: to(area), label }}
        badge={current && <StatusBadge status={current.state} />}
        actions={current && can("run") && actions(current)}
      />
      <QueryState query={query}>
        {(workload) => (
          <>
            <Explanation workload={workload} />
            {children(workload)}
          </>
        )}
      </QueryState>
    </>
  );
}
