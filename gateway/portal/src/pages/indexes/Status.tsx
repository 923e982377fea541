import { Progress } from "@mantine/core";

import { formatBytes, formatNumber, Notice, Reason, Stat, Stats } from "@/kit";

import type { Index } from "./words";

const ABOUT_REPLICAS: Record<Index["state"], string> = {
  idle: "A search or a write starts one",
  loading: "Reading the vectors; searches wait",
  building: "Answering, though more slowly",
  ready: "The graph has every vector",
  failed: "None could start",
};

function Building({ index: { count, pending_count } }: { index: Index }) {
  // The two counts are not read at the same moment.
  const linked = Math.max(count - pending_count, 0);
  const percent = count ? Math.floor((100 * linked) / count) : 0;
  return (
    <Stat
      label="Graph"
      value={`${percent}%`}
      hint={
        <>
          <Progress value={percent} size="sm" my={6} aria-label="Progress of the graph" />
          {formatNumber(linked)} of {formatNumber(count)} are in it
        </>
      }
    />
  );
}

export function Status({ index }: { index: Index }) {
  const { state, failure, count, size_bytes, replicas } = index;
  const failed = state === "failed";
  return (
    <>
      {failure && (
        <Notice
          tone={failed ? "bad" : "warning"}
          title={failed ? "The index did not load. A later call tries again." : "A replica has lately failed."}
        >
          <Reason text={failure} />
        </Notice>
      )}
      <Stats>
        <Stat label="Vectors" value={formatNumber(count)} />
        <Stat label="Size" value={formatBytes(size_bytes)} hint="Shares the quota with your models" />
        <Stat label="Replicas" value={replicas} hint={ABOUT_REPLICAS[state]} />
        {state === "building" && <Building index={index} />}
      </Stats>
    </>
  );
}
