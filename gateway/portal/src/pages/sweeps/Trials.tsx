import { Group, NativeSelect, Text } from "@mantine/core";

import {
  type Column,
  DataTable,
  Empty,
  Money,
  QueryState,
  Section,
  StatusBadge,
  TextLink,
  useLoad,
  useTenant,
  useUrlState,
} from "@/kit";

import { CompareButton, Pick, usePicked } from "../jobs/compare/picking";
import { CurvePanel } from "../jobs/metrics/CurvePanel";
import { named, POLL_MS } from "../workloads/workload";
import { formatGoal, formatScore, hasEnded, type Sweep, type Trial } from "./sweep";

/** The most that a sweep has, and that a page of the API holds. */
const MAX_TRIALS = 1000;
const ORDERS = [
  { value: "number", label: "In order" },
  { value: "score", label: "Best first" },
];

export function TrialOptions({ trial }: { trial: Trial }) {
  const pairs = Object.entries(trial.values);
  if (pairs.length === 0) return "The script's defaults";
  return (
    <Group gap="0 12px" className="mono" display="inline-flex">
      {pairs.map((pair) => (
        <span key={pair[0]}>{pair.join("=")}</span>
      ))}
    </Group>
  );
}

function State({ trial: { state, reason }, isBest }: { trial: Trial; isBest: boolean }) {
  return (
    <>
      <StatusBadge status={state === "pruned" ? "stopped_early" : state} />{" "}
      {isBest && <StatusBadge status="best" tone="busy" />}
      {reason && (
        <Text size="xs" c="dimmed" truncate maw={200} title={reason}>
          {reason}
        </Text>
      )}
    </>
  );
}

/** The score of a trial that has not succeeded is only as far as it came, so it is kept apart. */
function curvesOf(trials: Trial[]) {
  const pointsOf = (succeeded: boolean) =>
    trials.flatMap(({ number, state, score }) =>
      score != null && (state === "succeeded") === succeeded ? { x: number, y: score } : [],
    );
  const unfinished = pointsOf(false);
  return [
    { label: "Succeeded", points: pointsOf(true) },
    ...(unfinished.length ? [{ label: "Unfinished", points: unfinished }] : []),
  ];
}

function bestFirst(trials: Trial[], { goal }: Sweep) {
  const rank = ({ state, score }: Trial) => (score == null ? 2 : Number(state !== "succeeded"));
  const sign = goal === "minimize" ? 1 : -1;
  return trials.toSorted((one, other) => rank(one) - rank(other) || sign * ((one.score ?? 0) - (other.score ?? 0)));
}

export function Trials({ sweep }: { sweep: Sweep }) {
  const { to } = useTenant();
  const picked = usePicked();
  const [order, setOrder] = useUrlState("order", "number");
  const ended = hasEnded(sweep);
  const params = { ...named(sweep.name).params, query: { limit: MAX_TRIALS } };
  // The key changes as the sweep ends, so that its last trials are read.
  const query = useLoad(
    ["trials", sweep.name, sweep.created_at, ended],
    async ({ api }, signal) => (await api.GET("/api/v1/sweeps/{name}/trials", { params, signal })).data.items,
    { poll: ended ? undefined : POLL_MS, keepPrevious: true },
  );
  const columns: Column<Trial>[] = [
    {
      header: "Job",
      cell: ({ job }) => (
        <Pick picked={picked} job={job}>
          <TextLink to={to("jobs", job)}>{job}</TextLink>
        </Pick>
      ),
    },
    { header: "State", cell: (trial) => <State trial={trial} isBest={trial.number === sweep.best?.number} /> },
    { header: "Options", cell: (trial) => <TrialOptions trial={trial} /> },
    { header: "Score", cell: formatScore, align: "right" },
    { header: "Cost", cell: ({ cost }) => <Money amount={cost} />, align: "right" },
  ];
  const actions = (
    <>
      <NativeSelect aria-label="Order" data={ORDERS} value={order} onChange={(event) => setOrder(event.target.value)} />
      <CompareButton picked={picked} />
    </>
  );
  return (
    <QueryState query={query} empty={<Empty title="No trial has started" />}>
      {(trials) => (
        <>
          <CurvePanel label="Score by trial" note={formatGoal(sweep)} unit="Trial" dots curves={curvesOf(trials)} />
          <Section title="Trials" actions={actions}>
            <DataTable
              label="Trials"
              rows={order === "score" ? bestFirst(trials, sweep) : trials}
              columns={columns}
              rowKey={({ number }) => number}
            />
          </Section>
        </>
      )}
    </QueryState>
  );
}
