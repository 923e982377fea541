import { formatNumber, QueryState, Stat, Stats, Time, useAll } from "@/kit";

/** Counting takes a call for each 200 workloads, so a long queue is counted less often. */
const poll = (workloads: unknown[] = []) => 5000 + 10 * workloads.length;

export function QueueLength() {
  const query = useAll("/api/v1/operator/workloads", { poll });
  return (
    <QueryState query={query}>
      {(workloads) => {
        const queued = workloads.filter(({ state }) => state === "queued");
        const oldest = queued.at(-1);
        const hint = oldest && (
          <>
            The oldest was created <Time value={oldest.created_at} />
          </>
        );
        return (
          <Stats>
            <Stat label="Queued" value={formatNumber(queued.length)} hint={hint} />
            <Stat label="Queued with GPUs" value={formatNumber(queued.filter(({ setup }) => setup.gpu).length)} />
            <Stat
              label="On machines"
              value={formatNumber(workloads.length - queued.length)}
              hint="Starting, running or stopping"
            />
          </Stats>
        );
      }}
    </QueryState>
  );
}
