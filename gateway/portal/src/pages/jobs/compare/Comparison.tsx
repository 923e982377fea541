import { Group, SimpleGrid } from "@mantine/core";

import {
  Empty,
  Notice,
  PageHeader,
  QueryState,
  Section,
  seriesColor,
  StatusBadge,
  TextLink,
  useTenant,
  useUrlState,
} from "@/kit";

import { CurvePanel } from "../metrics/CurvePanel";
import { curveOf, formatLast, hasCurve } from "../metrics/reports";
import { Differences } from "./Differences";
import { MAX_COMPARED } from "./picking";
import { metricNames, metricOf, namesIn, type Run, useRuns } from "./runs";

function lastValue(run: Run, name: string) {
  const metric = metricOf(run, name);
  return metric && { text: formatLast(metric), exact: String(metric.last ?? NaN) };
}

function parameter({ parameters }: Run, name: string) {
  // A script may call one `constructor`.
  const text = Object.hasOwn(parameters, name) ? parameters[name] : undefined;
  return text === undefined ? undefined : { text, exact: text };
}

function Runs({ runs }: { runs: Run[] }) {
  const { to } = useTenant();
  const metrics = metricNames(runs);
  const parameters = namesIn(runs, (run) => Object.keys(run.parameters));
  const plotted = metrics.filter((name) => runs.some((run) => hasCurve(metricOf(run, name))));
  return (
    <>
      <Group gap="xs" role="group" aria-label="Jobs">
        {runs.map(({ job }, index) => (
          <Group key={job.id} className="panel" gap="xs" py={6} px="sm" style={{ overflowWrap: "anywhere" }}>
            <span className="swatch" style={{ background: seriesColor(index) }} />
            <TextLink to={to("jobs", job.name)}>{job.name}</TextLink>
            <StatusBadge status={job.state} />
          </Group>
        ))}
      </Group>
      {metrics.length === 0 && (
        <Empty title="None has reported a metric">
          A script reports one with <code>anser.log_metric</code>, or its job has a pattern that finds one in the log.
        </Empty>
      )}
      {plotted.length > 0 && (
        <Section title="Metrics">
          <SimpleGrid cols={{ base: 1, md: Math.min(plotted.length, 2) }}>
            {plotted.map((name) => (
              <CurvePanel
                key={name}
                label={name}
                unit="Step"
                curves={runs.map((run) => curveOf(run.job.name, metricOf(run, name)))}
              />
            ))}
          </SimpleGrid>
        </Section>
      )}
      <Differences title="Last values" noun="metric" runs={runs} names={metrics} read={lastValue} />
      <Differences title="Parameters" noun="parameter" runs={runs} names={parameters} read={parameter} />
    </>
  );
}

/** Of the jobs in `?jobs=A,B`. */
export function Comparison() {
  const { to } = useTenant();
  const [listed] = useUrlState("jobs");
  const wanted = [...new Set(listed.split(",").filter(Boolean))];
  const names = wanted.slice(0, MAX_COMPARED);
  const query = useRuns(names);
  const gone = names.filter((name) => query.data?.every(({ job }) => job.name !== name));
  return (
    <>
      <PageHeader title="Compare jobs" back={{ to: to("jobs"), label: "Jobs" }} />
      {wanted.length > names.length && <Notice tone="warning">Only the first {MAX_COMPARED} are compared.</Notice>}
      {gone.length > 0 && <Notice tone="warning">There is no job named {gone.join(" or ")}.</Notice>}
      <QueryState
        query={query}
        empty={<Empty title="Nothing to compare">Tick jobs in their list, or trials in a sweep.</Empty>}
      >
        {(runs) => <Runs runs={runs} />}
      </QueryState>
    </>
  );
}
