import { Progress, SimpleGrid, Text } from "@mantine/core";
import { useNavigate, useParams } from "react-router";

import {
  CodeBlock,
  ConfirmButton,
  Details,
  messageOf,
  Money,
  Notice,
  PageHeader,
  QueryState,
  Section,
  Stat,
  Stats,
  StatusBadge,
  TextLink,
  Time,
  useCan,
  useClient,
  useGet,
  useMoney,
  useTenant,
} from "@/kit";

import { formatCommand } from "../jobs/command";
import { DeployOutput } from "../jobs/DeployOutput";
import { named, POLL_MS } from "../workloads/workload";
import { formatGoal, formatProgress, formatRange, formatScore, hasEnded, type Sweep } from "./sweep";
import { TrialOptions, Trials } from "./Trials";

const METHODS = { tpe: "TPE, which learns from the trials so far", random: "Random", grid: "Grid" };

function Actions({ sweep }: { sweep: Sweep }) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const { name } = sweep;
  async function remove() {
    await api.DELETE("/api/v1/sweeps/{name}", named(name));
    await navigate(to("sweeps"));
  }
  return (
    <>
      {sweep.state === "running" && (
        <ConfirmButton
          size="sm"
          title={`Cancel ${name}?`}
          confirm="Cancel sweep"
          onConfirm={() => api.POST("/api/v1/sweeps/{name}/cancel", named(name))}
        >
          Its running trials are stopped, and no more start. Those that have ended are kept.
        </ConfirmButton>
      )}
      {hasEnded(sweep) && (
        <ConfirmButton size="sm" title={`Delete ${name}?`} confirm="Delete" typeToConfirm={name} onConfirm={remove}>
          Its trials&apos; jobs go with it, with their logs and outputs. Models that were deployed stay. This cannot be
          undone.
        </ConfirmButton>
      )}
    </>
  );
}

function Figures({ sweep }: { sweep: Sweep }) {
  const money = useMoney();
  const { best, budget, spent, trials, ended_trials } = sweep;
  return (
    <Stats>
      <Stat
        label="Trials ended"
        value={formatProgress(sweep)}
        hint={<Progress value={(100 * ended_trials) / trials} size="sm" mt={6} aria-label="Progress" />}
      />
      <Stat
        label="Spent"
        value={<Money amount={spent} />}
        hint={budget ? `of a budget of ${money(budget)}` : "It has no budget"}
      />
      <Stat label="Best score" value={formatScore(best)} hint={formatGoal(sweep)} />
    </Stats>
  );
}

function Best({ sweep }: { sweep: Sweep }) {
  const { to } = useTenant();
  const { best, name } = sweep;
  return (
    <Section title="Best trial" panel actions={best && <DeployOutput job={best.job} name={name} />}>
      {best ? (
        <Details
          items={{
            Job: <TextLink to={to("jobs", best.job)}>{best.job}</TextLink>,
            Score: formatScore(best),
            Options: <TrialOptions trial={best} />,
          }}
        />
      ) : (
        <Text c="dimmed">No trial has succeeded{hasEnded(sweep) ? "." : " yet."}</Text>
      )}
    </Section>
  );
}

function Contents({ sweep }: { sweep: Sweep }) {
  const { state, reason, space, command, method, parallel, seed, created_at, ended_at } = sweep;
  return (
    <>
      {reason && (
        <Notice tone={state === "failed" ? "bad" : "neutral"}>{messageOf(reason).replace(/\.?$/, ".")}</Notice>
      )}
      <Figures sweep={sweep} />
      <SimpleGrid cols={{ base: 1, lg: 2 }}>
        <Best sweep={sweep} />
        <Section title="Space" panel>
          <Details items={Object.fromEntries(space.map((it) => [it.option, formatRange(it)]))} />
        </Section>
      </SimpleGrid>
      <Trials sweep={sweep} />
      <Section title="Setup" panel>
        <Details
          items={{
            Method: METHODS[method],
            "Trials at once": parallel,
            Seed: seed,
            Created: <Time value={created_at} absolute />,
            Ended: ended_at && <Time value={ended_at} absolute />,
          }}
        />
        <CodeBlock code={formatCommand(command)} wrap />
      </Section>
    </>
  );
}

export function SweepPage() {
  const { name = "" } = useParams();
  const { to } = useTenant();
  const can = useCan();
  const query = useGet("/api/v1/sweeps/{name}", {
    ...named(name),
    poll: (sweep) => (sweep && hasEnded(sweep) ? false : POLL_MS),
  });
  const current = query.error ? undefined : query.data;
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: to("sweeps"), label: "Sweeps" }}
        badge={current && <StatusBadge status={current.state} />}
        actions={current && can("run") && <Actions sweep={current} />}
      />
      <QueryState query={query}>{(sweep) => <Contents key={sweep.name} sweep={sweep} />}</QueryState>
    </>
  );
}
